"""Keep a spare on a second host, from a thread. Nothing that goes wrong here reaches the run."""

import base64
import json
import logging
import os
import stat
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from _tfherd_shared import spares
from _tfherd_shared.records import Document, RunRecord, SupervisorPlan
from _tfherd_shared.spares import GROWS, Spare, SpareFile
from launcher._keeper.remote import Failed, NoAnswer, Supervisor
from launcher._keeper.spare import pace
from launcher._keeper.spare.choice import Choice, Chooser
from launcher._keeper.spare.snapshot import Changed, Snapshot
from launcher._store import history, own_file
from launcher._store.run_folder import RunFolder

log = logging.getLogger("keeper")

_SECONDS_BETWEEN_LOOKS = (2.0, 15.0)  # more for folders that take long to list
_SHARE_FOR_LOOKS = 0.002  # of a core
_SECONDS_BETWEEN_LOGS = 30.0  # if no other file has changed
_SECONDS_TO_ANSWER = 10.0
_SECONDS_OF_REST = 20.0  # for a host that has failed
_SECONDS_FOR_THE_LAST = 60.0
_SECONDS_A_PIECE = 0.25
_SMALLEST_PIECE, _LARGEST_PIECE = 1 << 15, 1 << 20
_PACE = pace.Pace()


class _Superseded(Exception):
    """The run has ended, or its chief has left."""


def machine() -> str:
    """Several hosts of an inventory may be one."""
    return f"{Path('/proc/sys/kernel/random/boot_id').read_text().strip()} {os.uname().nodename}"


def ask(supervisor: Supervisor, run: str, method: str, *arguments: object, piece: str = "") -> Document:
    answer: Document = json.loads(supervisor.call("spare", json.dumps([run, method, arguments]), piece))
    if "error" in answer:
        raise Failed(answer["error"])
    return answer


class Copier:
    def __init__(self, run: RunFolder, supervisors: dict[str, SupervisorPlan], secret: str) -> None:
        self._run, self._secret = run, secret
        self._endpoints = {host: each.copy() for host, each in supervisors.items()}
        for endpoint in self._endpoints.values():
            endpoint.pop("run", None)  # the host need have no task of the run
        hosts = [*supervisors]
        after = hosts.index(run.host) + 1 if run.host in hosts else 0
        self._hosts = [host for host in hosts[after:] + hosts[:after] if host != run.host]
        self._note = own_file(run.root, "spare-host")  # so that a new keeper goes on with the same
        self._on_this_machine: set[str] = set()
        self._failed_at: dict[str, float] = {}
        self._supervisors: dict[str, Supervisor] = {}
        self._record: RunRecord = {}
        self._sent: tuple[object, object, str] = (None, None, "")  # the saves, the logs, and to which host
        self._sent_at = self._cpu_seconds = 0.0
        self._ending, self._is_closed = threading.Event(), False
        self._thread = threading.Thread(target=self._keep_copying, daemon=True)
        self.warnings: list[str] = []

    def follow(self, record: RunRecord) -> None:
        """The run's record, whenever it changes."""
        self._record = record
        if self._hosts and not (self._thread.ident or self._is_closed):
            self._thread.start()

    def finish(self, record: RunRecord) -> None:
        """Copy the last save at full speed, since no task runs any more."""
        self._record = record
        self._ending.set()
        self.follow(record)
        if self._thread.ident:
            self._thread.join(_SECONDS_FOR_THE_LAST)
            if self._thread.is_alive() and not self._is_closed:
                log.info(
                    "the last save got no spare (a copy on another host) within %g s", _SECONDS_FOR_THE_LAST
                )
        self.close()

    def close(self) -> None:
        self._is_closed = True
        self._ending.set()

    def _keep_copying(self) -> None:
        job = self._record.get("job", {})
        chooser, is_last = Chooser(self._run.root, with_work=bool(job.get("command"))), False
        while not (is_last or self._is_closed):
            self._is_last = is_last = self._ending.is_set()
            began, looking = time.thread_time(), 0.0
            try:
                _PACE.note_traffic(self._run.host, pace.bytes_moved(), time.monotonic())
                choice = chooser.choose(is_last)
                looking = time.thread_time() - began
                self._copy_what_holds_still(choice)
            except _Superseded:
                pass
            except (OSError, ValueError) as error:
                self._warn(
                    f"No spare of the checkpoint (a copy on another host) was made: on {self._run.host}, "
                    f"{error}."
                )
            least, most = _SECONDS_BETWEEN_LOOKS
            self._rest(min(most, max(least, looking / _SHARE_FOR_LOOKS)))

    def _copy_what_holds_still(self, choice: Choice) -> None:
        """One file that is written all the time must not keep the others from their spare."""
        while True:
            try:
                return self._copy_if_new(choice)
            except Changed as changed:
                choice.put_off(*changed.args)

    def _copy_if_new(self, choice: Choice) -> None:
        record = self._record
        is_built_in = not (record["job"]["command"] or "sweep" in record)
        if not choice.files or (is_built_in and not choice.newest()[0]):
            return
        logs = {name: stamp[:2] for name, stamp in choice.files.items() if GROWS.search(name)}
        rest = {name: stamp[:2] for name, stamp in choice.files.items() if name not in logs}
        saved = (
            rest,
            record["id"],
            record["ended_at"],
            record["sweep"]["best"] if "sweep" in record else None,
        )
        has_same_saves = saved == self._sent[0]
        is_due = time.monotonic() - self._sent_at > _SECONDS_BETWEEN_LOGS
        if has_same_saves and not is_due:
            return
        # Even with nothing new, the host is asked now and then: it may be gone, or have lost its disk.
        if has_same_saves and logs == self._sent[1] and self._still_has_it(self._sent[2]):
            self._sent_at = time.monotonic()
            return
        refusals, waiting = [], self._candidates()
        while waiting:
            host = waiting.pop(0)
            try:
                if self._is_fit(host, waiting):
                    self._copy(host, choice, record)
                    self._sent, self._sent_at, self.warnings = (saved, logs, host), time.monotonic(), []
                    return
            except NoAnswer as error:
                if host not in self._failed_at:
                    log.info("%s did not take the spare (%s)", host, error)
                self._failed_at[host] = time.monotonic()
                refusals += [f"on {host}, {error}"] * isinstance(error, Failed)
        if refusals:
            self._warn(f"The newest checkpoint has no spare copy on another host: {'; '.join(refusals)}.")

    def _candidates(self) -> list[str]:
        last = ""
        with suppress(OSError, ValueError):
            last = self._note.read_text()
        now = time.monotonic()
        resting = {host for host, at in self._failed_at.items() if now - at < _SECONDS_OF_REST}
        hosts = [host for host in self._hosts if self._is_last or host not in resting]
        return sorted(hosts, key=lambda host: (host in self._on_this_machine, host in resting, host != last))

    def _is_fit(self, host: str, waiting: list[str]) -> bool:
        """One on this machine goes to the end of those `waiting`. One that shares this disk is of no use."""
        about = self._call(host, "about", self._run.host, self._record["launch"])
        if about["shares_the_disk"]:
            self._hosts.remove(host)
        elif about["machine"] == machine() and host not in self._on_this_machine:
            self._on_this_machine.add(host)
            waiting.append(host)
        else:
            return True
        return False

    def _still_has_it(self, host: str) -> bool:
        try:
            return bool(self._call(host, "about", self._run.host, self._record["launch"])["has_one"])
        except NoAnswer:
            self._failed_at[host] = time.monotonic()
            return False

    def _copy(self, host: str, choice: Choice, record: RunRecord) -> None:
        spare = self._described(choice, record)
        with Snapshot(self._run.root) as snapshot:
            lacking = self._call(host, "offer", spare, sorted(choice.unfinished))
            if lacking is None:
                return
            for name in sorted(lacking, key=lambda name: ".data-" not in name):
                if name in choice.lists:
                    snapshot.add_text(name, choice.lists[name])
                else:
                    snapshot.add(name, choice.files[name], bool(GROWS.search(name)))
            self._piece_size = _SMALLEST_PIECE
            for name in lacking:
                self._send(host, snapshot, name, spare["files"][name]["size"])
        while not self._call(host, "commit"):
            self._stop_if_closed()
            time.sleep(0.01)
        self._failed_at.pop(host, None)
        if host != self._sent[2]:
            log.info("the spare is on %s", host)
            with suppress(OSError):
                self._note.write_text(host)

    def _described(self, choice: Choice, record: RunRecord) -> Spare:
        generations, newest = history.generations(self._run.root)
        files: dict[str, SpareFile] = {}
        for name, stamp in choice.files.items():
            file = files[name] = SpareFile(size=stamp[0], mtime_ns=stamp[1], series=choice.series[name])
            file["generation"] = generations.get(name.removeprefix("model/"), newest)
            if name in choice.lists:
                file["size"] = len(choice.lists[name])
                file["checkpoint_list"] = choice.lists[name].decode(errors="surrogateescape")
            elif stat.S_ISLNK(stamp[2]):
                file["link"] = os.readlink(self._run.root / name)
        return {
            "format": spares.FORMAT,
            "folder": "",
            "chief": self._run.host,
            "taken_at": round(time.time(), 3),
            "checkpoint": choice.newest()[0],
            "step": choice.step(record["global_step"]),
            "record": record,
            "files": files,
        }

    def _send(self, host: str, snapshot: Snapshot, name: str, size: int) -> None:
        offset = 0
        while offset < size:
            piece = snapshot.read(name, offset, min(self._piece_size, size - offset))
            began = time.monotonic()
            self._call(host, "write", name, piece=base64.b64encode(piece).decode())
            took, offset = time.monotonic() - began, offset + len(piece)
            fitting = int(self._piece_size * min(2, _SECONDS_A_PIECE / took))
            self._piece_size = max(_SMALLEST_PIECE, min(_LARGEST_PIECE, fitting))
            if not self._is_last:
                _PACE.note_piece((self._run.host, host), len(piece), took)
                self._rest(0)
            self._stop_if_closed()
            if self._ending.is_set() and not self._is_last:
                raise _Superseded

    def _rest(self, at_least: float) -> None:
        if not self._ending.is_set():
            _PACE.note_work(time.thread_time() - self._cpu_seconds, pace.busy_seconds(), time.monotonic())
            self._cpu_seconds = time.thread_time()
            self._ending.wait(max(at_least, _PACE.rest(time.monotonic())))

    def _stop_if_closed(self) -> None:
        if self._is_closed:
            raise _Superseded

    def _call(self, host: str, method: str, *arguments: object, piece: str = "") -> Any:
        if host not in self._supervisors:
            self._supervisors[host] = Supervisor(self._endpoints[host], self._secret, _SECONDS_TO_ANSWER)
        answer = ask(self._supervisors[host], self._run.root.name, method, *arguments, piece=piece)
        _PACE.note_traffic(host, answer["bytes_moved"], time.monotonic())
        return answer["returned"]

    def _warn(self, warning: str) -> None:
        if self.warnings != [warning]:
            log.info("%s", warning)
        self.warnings = [warning]
