"""Tell the laptop of a run's results, note which it holds, and remove the run once all are held."""

import json
import os
import shutil
import subprocess
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from _tfherd_shared.checkpoints import LIST_BEGINS
from _tfherd_shared.content import FOLDER, LINK, UNREADABLE, key
from _tfherd_shared.files import write_json
from _tfherd_shared.records import FORMAT, Document
from launcher._store import claims, copies, history, lock, manifest, own_file, results, spares, versions
from launcher._store.manifest import Listing, Stamp

_LARGE_BYTES = 1_000_000  # of smaller files, no hash is remembered
_SETTLED_NANOSECONDS = (
    2_000_000_000  # a second write within one tick of the disk's clock leaves the same stamp
)


class Changed(OSError):
    pass


def look(run: Path, purpose: str) -> Document:
    """`purpose` is events, curves, fetch, all or clean. tfherd/_results/history/survey.py has the answer."""
    if not run.is_dir():
        return {"histories": [], "receipts": {}, "place": "", "has_unlisted_data": False}
    hashes, shipped = _Hashes(run), results.Shipped(run)
    folders = [run] if purpose == "events" else [run, *filter(Path.is_dir, sorted(run.glob("earlier/*")))]
    histories = [_history(run, folder, purpose, hashes, shipped) for folder in folders]
    if purpose != "events":
        hashes.remember()
    receipts = own_file(run, "receipts").glob("*.json")
    marker = (run / "id" if (run / "id").exists() else run).stat()
    return {
        "histories": histories,
        "receipts": {path.stem: history.document(path) for path in receipts},
        "spares": spares.held(run) if purpose == "clean" else [],
        "place": f"{marker.st_ino}-{marker.st_ctime_ns}",
        "has_unlisted_data": not all(versions.manifest_path(each).exists() for each in versions.in_run(run)),
    }


def acknowledge(run: Path, laptop: str, receipt: Document, collected: dict[str, str]) -> None:
    """`collected` has the launch of each history whose model and logs are home. A full disk is no failure."""
    with suppress(OSError):
        own_file(run, "receipts").mkdir(exist_ok=True)
        write_json(own_file(run, f"receipts/{laptop}.json"), {"format": FORMAT, **receipt})
    for folder, launch in collected.items():
        with suppress(OSError):
            if history.read(run / folder)["launch"] == launch:
                (run / folder / "collected").touch()


def remove(run: Path, held: list[str] | None, removal: str, trash: str = "") -> str:
    """Run the script `removal` on it, unless a result or spare has appeared that is not `held`.

    None is --force.
    """
    with ExitStack() as stack:
        with suppress(OSError):  # a full disk is the usual reason to clean
            if run.is_dir():
                stack.enter_context(lock.exclusive(run))
        if held is not None and run.is_dir():
            files = [file for each in look(run, "clean")["histories"] for file in each["files"].values()]
            keys = {file["key"] for file in files if not file.get("is_shipped")}
            keys |= {spare["folder"] for spare in spares.held(run)}
            if claims.is_running(run) or not keys <= {*held, FOLDER}:
                raise Changed(
                    "the run has changed while it was being cleaned, so it is kept. Run clean again."
                )
        done = subprocess.run(
            ["sh", "-c", removal, "sh", run], stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
    shutil.rmtree(trash, ignore_errors=True)  # NFS has kept the lock's file there, while it was open
    if done.returncode:
        raise OSError(done.stderr)
    return done.stdout


class _Hashes:
    def __init__(self, run: Path) -> None:
        self._path = own_file(run, "hashes.json")
        self._before: dict[str, str] = history.document(self._path).get("hashes", {})
        self._now: dict[str, str] = {}
        self._settled = time.time_ns() - _SETTLED_NANOSECONDS

    def content_of(self, path: str, stamp: Stamp) -> str:
        if stamp[0] < _LARGE_BYTES:
            return manifest.content_of(path, stamp)
        mark = json.dumps([os.path.basename(path), *stamp])
        with suppress(OSError):
            mark += str(os.lstat(path).st_ino)
        content = self._before.get(mark) or manifest.content_of(path, stamp)
        if stamp[3] < self._settled and content != UNREADABLE:
            self._now[mark] = content
        return content

    def remember(self) -> None:
        if self._now.keys() - self._before.keys():
            with suppress(OSError):
                write_json(self._path, {"format": FORMAT, "hashes": self._now})


def _history(run: Path, folder: Path, purpose: str, hashes: _Hashes, shipped: results.Shipped) -> Document:
    about, record = history.read(folder), history.document(folder / "run.json")
    has_ended = record.get("ended_at") and record.get("launch") == about["launch"]
    comes_back = record.get("job", {}).get("resume_after_reboot") and any(
        run.glob("hosts/*/frozen/come-back")
    )
    is_live = folder == run and bool(claims.is_running(run) or comes_back) and not has_ended
    end = history.ended_at(folder)
    if purpose == "events":
        found = _event_files(folder)
    else:  # tasks that have a copy of the data never see the shipped one, which can be long to list
        found = results.in_folder(
            run, folder, in_versions=purpose not in ("curves", "fetch") or not (run / copies.DATA).is_dir()
        )
    reads = purpose == "clean" or not (is_live or purpose == "events")  # the stamps will do while tasks write
    was_collected, files = (folder / "collected").exists(), {}
    generations, newest = history.generations(folder)
    for name, stamp in found.items():
        path = f"{folder}/{name}"
        file: Document = {"size": stamp[0], "mtime_ns": stamp[1], "key": ""}
        if is_put_off := purpose == "curves" and not (name.startswith("logs/") or _is_a_curve(name)):
            file["is_put_off"] = True
        # Weights that came home earlier are read, so that the laptop's receipt still has them.
        is_read = reads and (was_collected or not is_put_off)
        if is_read or name.endswith("/") or os.path.islink(path) or not os.access(path, os.R_OK):
            content = hashes.content_of(path, stamp)
            file["key"] = key(name, content)
            file |= {"link": content.removeprefix(LINK)} if content.startswith(LINK) else {}
        if file["key"] is None and not os.path.lexists(path):
            continue
        if file["key"] and not name.startswith("logs/") and not (record and name.startswith("model/")):
            file["is_shipped"] = file["key"] in shipped
        if end and stamp[3] > end:
            file["changed_after_the_end"] = True
        if name.startswith("model/"):
            file["generation"] = generations.get(name.removeprefix("model/"), newest)
        if os.path.basename(name) == "checkpoint" and (text := _checkpoint_list(path, stamp)):
            file["checkpoint_list"] = text
        files[name] = file
    return {
        "folder": "" if folder == run else str(folder.relative_to(run)),
        "id": about["id"],
        "launch": about["launch"],
        "record": record,
        "tasks": about.get("tasks") or tasks_of(folder),
        "is_live": is_live,
        "was_collected": was_collected,
        "files": files,
        "hosts": [host.name for host in history.own_launches(folder)],
    }


def tasks_of(run: Path) -> list[str]:
    """Whose logs here are those of the last launch."""
    programs = (path.stem for host in history.own_launches(run) for path in host.glob("frozen/*.sh"))
    return sorted(name for name in programs if name != "tunnel")  # whose log is no result


def _event_files(folder: Path) -> Listing:
    found = {f"model/{name}": stamp for name, stamp in manifest.listing(folder / "model").items()}
    return {name: stamp for name, stamp in found.items() if _is_a_curve(name)}


def _is_a_curve(name: str) -> bool:
    last = os.path.basename(name)
    return name.startswith("model/") and ("tfevents" in last or last == "metrics.jsonl")


def _checkpoint_list(path: str, stamp: Stamp) -> str:
    """The laptop rewrites such a list, so its hash cannot tell whether it is held."""
    with suppress(OSError):
        text = Path(path).read_bytes() if stamp[0] < _LARGE_BYTES else b""
        return text.decode(errors="surrogateescape") if text.startswith(LIST_BEGINS) else ""
    return ""
