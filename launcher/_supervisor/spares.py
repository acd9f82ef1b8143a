"""Take spares from the chief's host: of this run, or of its sweep's trials.

One is offered, the files that are lacking are written, and only a commit puts it in the place of the last.
"""

import base64
import errno
import hashlib
import json
import os
import secrets
import shutil
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path

from _tfherd_shared import content, locks
from _tfherd_shared.files import link_or_copy
from _tfherd_shared.records import Document, trial_number
from _tfherd_shared.spares import Spare, SpareFile, is_weights
from launcher._keeper.spare import copier, pace
from launcher._store import history, own_file, spares
from launcher._store.run_folder import RunFolder

_MOST_ROOM_KEPT, _SHARE_KEPT = 1 << 30, 0.1  # of the disk, for the tasks on this host
_SECONDS_OF_WAITING = 0.1  # in supervisord's only loop


class Spares:
    def __init__(self, run: RunFolder) -> None:
        self._run = run
        self._arriving: dict[str, _Arriving] = {}  # by run
        self._thread = ThreadPoolExecutor(1)

    def answer(self, call: str, piece: str) -> str:
        name, method, arguments = json.loads(call)
        try:
            if name != self._run.root.name and trial_number(self._run.root.name, name) is None:
                raise OSError(f"{name} is not of this run")
            returned = self._answer(self._run.root.with_name(name), method, arguments, piece)
            return json.dumps({"returned": returned, "bytes_moved": pace.bytes_moved()})
        except OSError as error:
            self._drop(name)
            return json.dumps({"error": str(error)})

    def clear(self) -> None:
        """What has not arrived whole."""
        for name in list(self._arriving):
            self._drop(name)

    def _answer(self, run: Path, method: str, arguments: list[object], piece: str) -> object:
        if method == "about":
            return _about(run, *map(str, arguments))
        if method == "has_the_run":
            return (run / "run.json").exists() or any(run.glob("model/*"))
        if method == "held":
            return spares.held(run)
        if method == "offer":
            self._drop(run.name)
            self._arriving[run.name] = _Arriving(run, self._run.host, *arguments)  # type: ignore[arg-type]
            return self._arriving[run.name].lacking()
        if not (arriving := self._arriving.get(run.name)):
            raise OSError("its supervisord was started again during the copy")
        if method == "write":
            arriving.write(str(arguments[0]), base64.b64decode(piece))
            return None
        arriving.committing = arriving.committing or self._thread.submit(arriving.commit)
        if not wait([arriving.committing], _SECONDS_OF_WAITING).done:
            return False
        arriving.committing.result()
        del self._arriving[run.name]
        return True

    def _drop(self, name: str) -> None:
        if (arriving := self._arriving.pop(name, None)) and (
            not arriving.committing or arriving.committing.done()
        ):
            shutil.rmtree(arriving.folder, ignore_errors=True)


def _about(run: Path, chief: str, launch: str) -> Document:
    chiefs = history.document(RunFolder(run, chief).frozen / "launch.json")
    return {
        "shares_the_disk": chiefs.get("launch") == launch,
        "machine": copier.machine(),
        "has_one": any(spare["record"]["launch"] == launch for spare in spares.held(run)),
    }


class _Arriving:
    def __init__(self, run: Path, host: str, spare: Spare, unfinished: list[str]) -> None:
        self._run, self._spare, self._unfinished = run, spare, unfinished
        if outside := [name for name in spare["files"] if name.startswith("/") or ".." in name.split("/")]:
            raise OSError(f"{outside[0]} is not in the run's folder")
        self._token = secrets.token_hex(4)
        self._arrivals = own_file(run, f"spare-arriving/{host}")
        self.folder = self._arrivals / self._token
        self.committing: Future[None] | None = None
        self._hashes: dict[str, hashlib._Hash] = {}
        self._written: dict[str, int] = {}
        self._reused: dict[str, Path] = {}
        record = spare["record"]
        # Only the same history, going on, may replace one.
        self._earlier = [
            each
            for each in spares.held(run)
            if each["record"]["id"] == record["id"] and each["record"]["launch"] in record["launches"]
        ]

    def lacking(self) -> list[str] | None:
        """None if the offer has lost the weights that the last one had, which then stays."""
        files = self._spare["files"]
        for last in self._earlier[-1:]:
            for name, file in last["files"].items():
                path = self._run / last["folder"] / name
                is_wanted = (
                    _is_same(file, files[name]) if name in files else file["series"] in self._unfinished
                )
                if is_wanted:
                    files[name], self._reused[name] = file, path
            if any(map(is_weights, last["files"])) and not any(map(is_weights, files)):
                return None
            if last["checkpoint"] and any(
                name.startswith(last["checkpoint"]) and files[name]["series"] in self._unfinished
                for name in self._reused
            ):
                self._spare["checkpoint"], self._spare["step"] = last["checkpoint"], last["step"]
        lacking = [name for name, file in files.items() if name not in self._reused and "link" not in file]
        shutil.rmtree(self._arrivals, ignore_errors=True)  # what a killed supervisord has left
        disk, needed = shutil.disk_usage(self._run.parent), sum(files[name]["size"] for name in lacking)
        if needed and disk.free - needed < min(_MOST_ROOM_KEPT, _SHARE_KEPT * disk.total):
            raise OSError(
                f"{self._run.parents[1]} has too little room. "
                "Free some space there, or set tfherd_home to a larger disk"
            )
        self.folder.mkdir(parents=True)
        for name in lacking:
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).touch()
            self._hashes[name], self._written[name] = hashlib.sha256(), 0
        return lacking

    def write(self, name: str, piece: bytes) -> None:
        if name not in self._hashes:
            raise OSError(f"{name} was not offered")
        self._hashes[name].update(piece)
        with (self.folder / name).open("ab") as file:
            self._written[name] += file.write(piece)

    def commit(self) -> None:
        for name, file in self._spare["files"].items():
            path = self.folder / name
            if "link" in file:
                file["key"] = str(content.key(name, content.LINK + file["link"]))
                path.parent.mkdir(parents=True, exist_ok=True)
                path.symlink_to(file["link"])
            elif name in self._reused:
                path.parent.mkdir(parents=True, exist_ok=True)
                link_or_copy(self._reused[name], path)
            elif self._written[name] != file["size"]:
                raise OSError(f"{name} did not arrive whole")
            else:
                file["key"] = str(content.key(name, self._hashes[name].hexdigest()))
            if "link" not in file:
                os.utime(path, ns=(file["mtime_ns"], file["mtime_ns"]))
                _sync(path)
        self._spare["folder"] = f"{spares.FOLDER}/{self._token}"
        (self.folder / spares.ABOUT).write_text(json.dumps(self._spare) + "\n")
        _sync(self.folder / spares.ABOUT)
        (self._run / spares.FOLDER).mkdir(exist_ok=True)
        self.folder.rename(self._run / self._spare["folder"])
        _sync(self._run / spares.FOLDER)
        # While a fetch reads them, they are left for the next commit.
        with suppress(BlockingIOError), locks.held(own_file(self._run, "lock"), at_once=True):
            for each in self._earlier:
                (self._run / each["folder"] / spares.ABOUT).unlink(missing_ok=True)
                shutil.rmtree(self._run / each["folder"], ignore_errors=True)


def _is_same(held: SpareFile, offered: SpareFile) -> bool:
    return all(held.get(key) == offered.get(key) for key in ("size", "mtime_ns", "link", "checkpoint_list"))


def _sync(path: Path) -> None:
    """The power cut that takes the chief's host may take this one too."""
    file = os.open(path, os.O_RDONLY)
    try:
        os.fsync(file)
    except OSError as error:
        if error.errno != errno.EINVAL:  # as some disks answer for a folder
            raise
    finally:
        os.close(file)
