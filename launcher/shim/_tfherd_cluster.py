"""Fit a script that was written for a shared disk, and for starting by hand, to this run."""

import functools
import json
import os
import weakref
from typing import Any, Dict, List

from _tfherd_words import refuse, tell

# Left to itself, TensorFlow runs these beside the variables, on the disks of the ps.
_CHECKPOINT_OPS = {
    *("Save", "SaveSlices", "SaveV2", "MergeV2Checkpoints", "Restore", "RestoreSlice", "RestoreV2"),
    *("LoadAndRemapMatrix", "GenerateVocabRemapping"),
}
_SECONDS_BETWEEN_TRIES = 1  # of a worker that finds the variables unset; TensorFlow's 30 outlast short runs
_SECONDS_BETWEEN_FLUSHES = 5

_own_cpus: List[str] = []  # of the Servers in this process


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
            f"the script names its own cluster, {theirs}, and may wait for ever. "
            f"Give the inventory as many tasks ({counts[0]}), and this run's addresses take their place."
        )
        return
    tell(f"this run's addresses take the place of the script's own, {theirs}")
    for job in server_def.cluster.job:
        for index, address in zip(sorted(job.tasks), ours["cluster"].get(job.name, ())):
            job.tasks[index] = address


def _require_guard() -> None:
    import ctypes

    if "TFHERD_PEERS" in os.environ and not hasattr(ctypes.CDLL(None), "tfherd_guard"):
        refuse(
            "The port guard is not loaded, so anyone could reach this server. "
            "Let the script add to LD_PRELOAD and LD_LIBRARY_PATH, and not replace them.",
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
            _own_cpus.append(f"/job:{server_def.job_name}/task:{server_def.task_index}/device:CPU:0")
        return server_def

    module._make_server_def = make_server_def


def _patch_sessions(module: Any) -> None:
    extend = module.BaseSession._extend_graph
    looked_at: Any = weakref.WeakKeyDictionary()  # by graph: the id of its last operation

    # An operation can be moved until a session is first told of it, which is here.
    @functools.wraps(extend)
    def extend_graph(self: Any) -> None:
        graph, known = self.graph, looked_at.get(self.graph, 0)
        if _own_cpus and known != graph.version and self.sess_str[:7] in ("grpc://", b"grpc://"):
            for op in graph.get_operations():
                if op._id > known and op.type in _CHECKPOINT_OPS:
                    op._set_device(_own_cpus[-1])
                    if "_class" in op.node_def.attr:  # colocation would win over the device
                        op._clear_attr("_class")
            looked_at[graph] = graph.version
        extend(self)

    module.BaseSession._extend_graph = extend_graph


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
    "tensorflow.python.summary.writer.event_file_writer": _capping(
        "_EventLoggerThread", "_flush_secs", _SECONDS_BETWEEN_FLUSHES
    ),
    "tensorflow.python.training.server_lib": _patch_server,
    "tensorflow.python.training.session_manager": _capping(
        "SessionManager", "_recovery_wait_secs", _SECONDS_BETWEEN_TRIES
    ),
}
