"""What the launcher gets in place of the real thing. No real process, file or socket is touched."""

import importlib
import json
import logging
import os
import pkgutil
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from types import SimpleNamespace
from typing import Any
from unittest import mock

from _tfherd_shared import files, locks
from _tfherd_shared.nvidia import Gpu
from _tfherd_shared.records import trial_name
from launcher import _keeper, _queue, _supervisor
from launcher._keeper import chief_disk, cut_saves, loop, patience, record_file, remote
from launcher._keeper.saves import Saves
from launcher._queue import host, sweep
from launcher._store import claims, history, placed
from launcher._store.run_folder import RunFolder, read_json
from launcher._supervisor import (
    claimant,
    crontab,
    diagnosis,
    parent,
    processes,
    start,
    supervision,
    tasks,
)
from tests.simulation import kernel, machines

# In place of an hour and a day, so that a wait in vain is played to its end.
CUT_OFF, REBOOT = 400.0, 600.0
_MODULES = [
    importlib.import_module(module.name)
    for package in (_keeper, _queue, _supervisor)
    for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}.")
]


def _process() -> Any:
    return kernel.current.process


def _world() -> Any:
    return _process().machine.world


class _Nothing:
    """Checkpoints are copied to no other host."""

    warnings = ()

    def __init__(self, *_: object) -> None:
        self.copied_at = 0

    def __getattr__(self, name: str) -> Any:
        return lambda *_: None


class Spares(_Nothing):
    """A host holds none."""

    def answer(self, call: str, piece: str) -> str:
        run, method, _ = json.loads(call)
        root = _process().machine.folder(run).root
        has_the_run = (root / "run.json").exists() or any(root.glob("model/*"))
        return json.dumps({"returned": has_the_run if method == "has_the_run" else []})


class _Os:
    devnull = os.devnull
    waitstatus_to_exitcode = staticmethod(os.waitstatus_to_exitcode)
    path = SimpleNamespace(exists=lambda text: (_process().machine.disk.root / text[1:]).exists())
    environ = property(lambda self: _process().environ)

    def getpid(self) -> int:
        return _process().pid

    def getppid(self) -> int:
        return _process().parent.pid

    def kill(self, pid: int, number: int) -> None:
        if pid not in _process().machine.processes:
            raise ProcessLookupError
        _process().machine.processes[pid].signal(number)

    killpg = kill

    def _exit(self, code: int) -> None:
        if not isinstance(error := sys.exception(), OSError):
            _world().checks.error(error)
        _process().exit(code)
        kernel.current.end_if_killed()

    def _ignore(self, *_: object, **__: object) -> None:
        pass

    dup2 = unlink = utime = umask = register_at_fork = _ignore


class _Signal:
    def __getattr__(self, name: str) -> Any:
        return getattr(signal, name)

    def signal(self, number: int, handler: Any) -> None:
        _process().handlers[number] = handler

    def alarm(self, seconds: float) -> None:
        kernel.current.after(seconds, _process().handlers[signal.SIGALRM], _process())


class ChiefDisk(chief_disk.ChiefDisk):
    """The model is one file, which holds its step."""

    def _open_the_model(self) -> None:
        (self._run.root / "model").mkdir(exist_ok=True)
        self._traces, self._saves = SimpleNamespace(progress=lambda is_last: {}, curve=[]), Saves()

    def look(self, scans: bool, is_last: bool, points_known: int) -> chief_disk.Sight:
        sight = super().look(scans, is_last, points_known)
        tells_steps = _job().tells_steps
        return sight if tells_steps else sight | {"progress": {}}

    def _write_times(self) -> Any:
        paths = (self._run.progress, self._run.root / "model" / "checkpoint")
        return {path: path.written_at if path.exists() else 0.0 for path in paths}

    def note_the_model(self) -> Any:
        return self._launch

    def has_results(self) -> bool:
        return (self._run.root / "model" / "checkpoint").exists()

    def close(self) -> None:
        pass


class Search:
    """So many trials, of which none is pruned. Like the real one, it changes its memory and then its file."""

    def __init__(self, folder: Any, name: str, *_: object, **__: object) -> None:
        self._path, self._name, self._planned = folder / "trials.json", name, _world().jobs[name].trials
        self.trials = read_json(self._path).get("trials", [])
        self._store(self.trials)

    def undrawn(self) -> int:
        return self._planned - len(self.trials)

    def draw(self) -> Any:
        number = len(self.trials) + 1
        trial = {"name": trial_name(self._name, number), "number": number, "state": "queued", "settings": {}}
        trial |= {"host": None, "step": 0, "score": None, "cause": None}
        self._store([*self.trials, trial])
        self.trials.append(trial)
        return trial

    def note(self, trial: Any, state: str, host: str | None) -> None:
        trial |= {"state": state, "host": host or trial["host"]}
        self._store(self.trials)

    def finish(self, trial: Any, state: str, cause: str | None, metrics: object) -> None:
        trial |= {"state": state, "cause": cause}
        self._store(self.trials)

    def record(self) -> Any:
        about = {"metric": "", "direction": "maximize", "planned": self._planned, "best": None}
        return about | {"trials": self.trials}

    def texts(self, trial: object) -> dict[str, str]:
        return {}

    def report(self, *_: object) -> bool:
        return False

    def hopeless(self, *_: object) -> None:
        return None

    why_no_score = hopeless

    def _store(self, trials: list[Any]) -> None:
        files.write_json(self._path, {"trials": trials})
        self._path.disk.flush()


def _connect(self: Any, endpoint: Any, secret: str, seconds: float = 0) -> None:
    self._run, self._where = endpoint.get("run"), (endpoint["address"], secret)


def _identity(pid: str) -> list[str]:
    machine = _process().machine
    return [f"{machine.name}-{machine.boots}", pid, "0"] if int(pid) in machine.processes else []


def _ask_nvidia(self: Any) -> None:
    machine = _process().machine
    if _world().random.random() < 0.1:
        kernel.current.wait(0.5)
    used = {gpu for task in machine.tasks() for gpu in task.gpus}
    self._gpus = {index: Gpu(index, computing=index in used) for index in range(machine.gpus)}


def _marked(mark: bytes) -> Iterator[Any]:
    for task in _process().machine.tasks():
        if mark in f"TFHERD_TASK={task.environ['TFHERD_TASK']}\0".encode():
            yield task


def _diagnose(code: int, log: object, status: object, pid: int) -> diagnosis.Diagnosis:
    return _world().tasks[pid].diagnosis if pid in _world().tasks else diagnosis.Diagnosis()


def _prepare(run: Any, plan: object, launch: Any, *_: object, **__: object) -> None:
    (run / "model").mkdir(parents=True)
    history.begin(run, launch)


def _spawn_supervisord(run: RunFolder, environ: dict[str, str], lock: object) -> list[str]:
    _process().machine.spawn_parent(run, environ)
    return []


def _job() -> Any:
    (job,) = (each for each in _world().jobs.values() if each.launch == _process().environ["TFHERD_LAUNCH"])
    return job


def _edit_the_crontab(*_: object, **__: object) -> None:
    _process().machine.crontab.discard(_job().name)


def _dumps(document: object, indent: int = 0) -> str:
    return json.dumps(document)  # with an indent it is much slower


@contextmanager
def in_place() -> Iterator[None]:
    system = _Os()
    for_all = {name: getattr(kernel, name) for name in ("time", "threading", "ThreadPoolExecutor", "wait")}
    for_all |= {"ChiefDisk": ChiefDisk, "Search": Search, "Spares": Spares}
    for_all |= dict.fromkeys(("Sender", "Receiver", "Copier"), _Nothing)
    changes = [
        (module, name, new) for module in _MODULES for name, new in for_all.items() if name in vars(module)
    ]
    changes += [
        (module, "os", system) for module in (claims, crontab, parent, start, supervision, sweep, tasks)
    ]
    changes += [(module, "signal", _Signal()) for module in (parent, supervision)]
    changes += [
        (loop, "_EPOCH", 0),
        (patience, "CUT_OFF", CUT_OFF),
        (patience, "REBOOT", REBOOT),
        (host, "REBOOT", REBOOT),
        (logging, "basicConfig", lambda **_: None),
        (files, "json", SimpleNamespace(dumps=_dumps)),
        (locks, "held", lambda *_, **__: nullcontext()),
        (placed, "link_files", _Nothing()),
        (placed, "run_lock", SimpleNamespace(exclusive=nullcontext)),
        (placed, "store", SimpleNamespace(prepare=_prepare)),
        (history, "model_is_lost", lambda run: False),
        (record_file, "_flush", lambda file: file.disk.flush()),
        (cut_saves, "undo", lambda folder: None),
        (remote.Supervisor, "__init__", _connect),
        (
            remote.Supervisor,
            "_call",
            lambda self, name, *more: machines.call(_world(), *self._where, name, more),
        ),
        (claims, "_identity", _identity),
        (claims, "_is_busy", lambda port: False),
        (claimant.Claimant, "_ask_nvidia", _ask_nvidia),
        (claimant, "_ask", lambda function: {}),
        (claimant, "random", SimpleNamespace(SystemRandom=lambda: _world().random)),
        (crontab, "subprocess", SimpleNamespace(run=_edit_the_crontab, DEVNULL=0, TimeoutExpired=OSError)),
        (parent, "Path", SimpleNamespace(cwd=lambda: _process().machine.folder(_job().name).root)),
        (diagnosis, "of_exit", _diagnose),
        (parent, "subprocess", SimpleNamespace(Popen=machines.Child, DEVNULL=0)),
        (processes, "kill", lambda mark: [task.exit(-signal.SIGKILL) for task in _marked(mark)]),
        (processes, "is_frozen", lambda mark: any(task.is_frozen for task in _marked(mark))),
        (processes, "is_stopped", lambda pid: getattr(_process().machine.processes.get(pid), "is_frozen", 0)),
        (processes, "signal_when_orphaned", lambda number: None),
        (start, "_spawn_supervisord", _spawn_supervisord),
        (supervision.events, "subscribe", lambda kind, act: _process().subscribers.update({kind: act})),
    ]
    with ExitStack() as stack:
        for change in changes:
            stack.enter_context(mock.patch.object(*change))
        yield
