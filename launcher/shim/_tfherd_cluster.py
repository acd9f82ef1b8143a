"""Fit a script that was written for a shared disk, and for starting by hand, to this run."""

import functools
import json
import os
import socket
import time
from contextlib import suppress
from typing import Any, Dict, List, Optional, Set

import _tfherd_task_status as task_status
from _tfherd_words import refuse, tell

_SECONDS_BETWEEN_TRIES = 1  # of a worker that finds the variables unset; TensorFlow's 30 outlast short runs
_SECONDS_BETWEEN_FLUSHES = 5
_SECONDS_FOR_A_SERVER = 60  # to start in another process of this task

servers: List[Any] = []  # the ServerDef of each Server in this process that is part of a cluster
_replaced: Dict[str, str] = {}  # the run's addresses, by the script's


def task_name(job: str, index: int) -> str:
    return f"/job:{job}/replica:0/task:{index}"


def _planned() -> Any:
    return json.loads(os.environ.get("TFHERD_CLUSTER") or os.environ.get("TF_CONFIG") or "{}")


def planned_task() -> Optional[str]:
    """This task's place in the run's cluster."""
    task = _planned().get("task")
    return task_name(task.get("type"), task.get("index")) if task else None


def served_task() -> str:
    """That of the Server in this process, if there is one."""
    return task_name(servers[-1].job_name, servers[-1].task_index) if servers else ""


def tasks_of(session: Any) -> Set[str]:
    return {device.name.partition("/device:")[0] for device in session.list_devices()}


def addresses() -> Dict[str, str]:
    """By task, as this process's Server has them, or else as the run does."""
    jobs = {job: dict(enumerate(tasks)) for job, tasks in _planned().get("cluster", {}).items()}
    if servers:
        jobs = {job.name: job.tasks for job in servers[-1].cluster.job}
    return {task_name(job, index): tasks[index] for job, tasks in jobs.items() for index in tasks}


def listens(address: str) -> Optional[bool]:
    """None if its host does not say."""
    host, _, port = address.rpartition(":")
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=1).close()
    except (OSError, ValueError) as error:
        return False if isinstance(error, ConnectionRefusedError) else None
    return True


def is_remote(target: Any) -> bool:
    return (target or "")[:7] in ("grpc://", b"grpc://")


def _use_the_runs_addresses(server_def: Any) -> None:
    """Only if the script's cluster has the run's shape, so that each task still has its place in it."""
    ours = json.loads(os.environ.get("TFHERD_CLUSTER") or "{}")
    theirs: Dict[str, List[str]] = {
        job.name: [job.tasks[index] for index in sorted(job.tasks)]
        for job in server_def.cluster.job
        if job.tasks
    }
    own = {"type": server_def.job_name, "index": server_def.task_index}
    if not ours or own != ours["task"]:
        return
    # Of the whole cluster, so that every task comes to the same answer. A script may leave tasks out.
    if all(set(tasks) <= set(ours["cluster"].get(job, ())) for job, tasks in theirs.items()):
        return
    counts = [{job: len(tasks) for job, tasks in each.items()} for each in (theirs, ours["cluster"])]
    if counts[0] != counts[1]:
        tell(
            f"the script names its own cluster, {theirs}, and may wait for ever. Give the inventory as many "
            f"tasks ({counts[0]}), and tfherd will replace the script's addresses with the run's."
        )
        return
    tell(f"this run's addresses take the place of the script's own, {theirs}")
    for job in server_def.cluster.job:
        for index, address in zip(sorted(job.tasks), ours["cluster"].get(job.name, ())):
            _replaced[job.tasks[index]] = address
            job.tasks[index] = address


def _note_of_replaced() -> str:
    return f"{os.environ[task_status.VARIABLE]}.addresses"


def _tell_other_processes() -> None:
    with suppress(KeyError, OSError):
        with open(f"{_note_of_replaced()}.{os.getpid()}", "w") as file:
            json.dump(_replaced, file)
        os.replace(file.name, _note_of_replaced())


@functools.lru_cache(maxsize=None)
def _hear_from_the_server(address: str) -> None:
    """Whether this task's Server, in another process, has put one of the run's addresses in place of this."""
    deadline = time.monotonic() + _SECONDS_FOR_A_SERVER
    while time.monotonic() < deadline:
        with suppress(OSError), open(_note_of_replaced()) as file:
            _replaced.update(json.load(file))
            return
        if listens(address):
            return
        time.sleep(0.2)


def _target_in_the_run(target: Any) -> Any:
    if not is_remote(target):
        return target
    address = os.fsdecode(target)[len("grpc://") :]
    own = addresses().get(served_task(), "")
    if address in (own, f"localhost:{own.rpartition(':')[2]}"):
        return target  # as Server.target, which may read like another task's old address
    is_in_a_run = "TFHERD_CLUSTER" in os.environ and task_status.VARIABLE in os.environ
    if is_in_a_run and not servers and address not in addresses().values():
        _hear_from_the_server(address)
    return f"grpc://{_replaced.get(address, address)}"


def _require_guard() -> None:
    import ctypes

    if "TFHERD_PEERS" in os.environ and not hasattr(ctypes.CDLL(None), "tfherd_guard"):
        refuse(
            "The port guard is not loaded, so anyone could reach this server. The guard is a library that "
            "tfherd preloads: make the script add to LD_PRELOAD and LD_LIBRARY_PATH, and not replace them.",
            "it has unloaded the port guard",
        )


def _patch_server(module: Any) -> None:
    make = module._make_server_def

    @functools.wraps(make)
    def make_server_def(*args: Any, **kwargs: Any) -> Any:
        server_def = make(*args, **kwargs)
        _require_guard()
        _use_the_runs_addresses(server_def)
        if sum(len(job.tasks) for job in server_def.cluster.job) > 1:
            servers.append(server_def)
            _tell_other_processes()
        return server_def

    module._make_server_def = make_server_def


def _patch_eager_context(module: Any) -> None:
    """In eager mode, MultiWorkerMirroredStrategy starts its server here."""
    enable = getattr(module.Context, "enable_collective_ops", None)
    if not enable:  # before 1.14
        return

    @functools.wraps(enable)
    def enable_collective_ops(self: Any, server_def: Any) -> Any:
        if server_def:
            _require_guard()
            _use_the_runs_addresses(server_def)
        return enable(self, server_def)

    module.Context.enable_collective_ops = enable_collective_ops


def _patch_sessions(module: Any) -> None:
    start = module.BaseSession.__init__

    @functools.wraps(start)
    def session(self: Any, target: Any = "", graph: Any = None, config: Any = None) -> None:
        start(self, _target_in_the_run(target), graph, config)

    module.BaseSession.__init__ = session


def _capping(class_name: str, attribute: str, most: float) -> Any:
    """A patch that lowers a setting of a class's instances once they are made."""

    def patch(module: Any) -> None:
        start = getattr(module, class_name).__init__

        @functools.wraps(start)
        def capped(self: Any, *args: Any, **kwargs: Any) -> None:
            start(self, *args, **kwargs)
            setattr(self, attribute, min(getattr(self, attribute), most))

        getattr(module, class_name).__init__ = capped

    return patch


PATCHES = {
    "tensorflow.python.client.session": _patch_sessions,
    "tensorflow.python.eager.context": _patch_eager_context,
    "tensorflow.python.summary.writer.event_file_writer": _capping(
        "_EventLoggerThread", "_flush_secs", _SECONDS_BETWEEN_FLUSHES
    ),
    "tensorflow.python.training.server_lib": _patch_server,
    "tensorflow.python.training.session_manager": _capping(
        "SessionManager", "_recovery_wait_secs", _SECONDS_BETWEEN_TRIES
    ),
}
