"""Have a session save and restore on this task's disk. TensorFlow would do so on each ps."""

import functools
import weakref
from typing import Any, Dict, Iterator, List, Optional, Tuple

import _tfherd_cluster as cluster
from _tfherd_words import refuse

_SAVES = {"Save", "SaveSlices", "SaveV2"}
_MERGE = "MergeV2Checkpoints"
_READS = {"Restore", "RestoreSlice", "RestoreV2", "LoadAndRemapMatrix", "GenerateVocabRemapping"}
_CHECKPOINT_OPS = {*_SAVES, _MERGE, *_READS}
_MOST_BYTES = (1 << 31) - 1024  # in one gRPC message, less room for the tensor's shape
_TOO_LARGE = "its checkpoint exceeds gRPC's limit of 2 GiB"


class _Graph:
    """What is known of a graph. It holds names, since operations would keep the graph alive."""

    def __init__(self) -> None:
        self.version = 0
        self.too_large: Dict[str, str] = {}  # by a pinned operation: the variable that it cannot carry
        self.has_unpinned = False
        self.needs: Dict[Tuple[str, ...], List[str]] = {}  # checkpoint operations, by what a run asks for


_graphs: Any = weakref.WeakKeyDictionary()


def _own_task(session: Any) -> Optional[str]:
    """That of the Server in this process, or in another process of this task."""
    if cluster.servers:
        return cluster.served_task()
    tasks, planned = cluster.tasks_of(session), cluster.planned_task()
    if len(tasks) == 1 and session.sess_str.startswith((b"grpc://localhost:", b"grpc://127.0.0.1:")):
        return tasks.pop()  # as from create_local_server
    return planned if planned in tasks else None


def _pin(session: Any) -> None:
    graph = session.graph
    known, version = _graphs.setdefault(graph, _Graph()), graph.version
    if known.version == version:
        return
    ops = [op for op in graph.get_operations() if op._id > known.version and op.type in _CHECKPOINT_OPS]
    task = _own_task(session) if ops else None
    for op in ops:
        if not task:
            known.has_unpinned = True
            continue
        for variable, size in _variables(op):
            if size > _MOST_BYTES and not _is_on(task, variable.device):
                known.too_large[op.name] = f"The variable {variable.name} has {size / (1 << 30):.1f} GiB"
        op._set_device(f"{task}/device:CPU:0")
        if "_class" in op.node_def.attr:  # colocation would win over the device
            op._clear_attr("_class")
    known.version = version


def _is_on(task: str, device: str) -> bool:
    from tensorflow.python.framework.device import DeviceSpec

    own, spec = DeviceSpec.from_string(task), DeviceSpec.from_string(device)
    return spec.job in (None, own.job) and spec.task in (None, own.task)


def _variables(op: Any) -> Iterator[Tuple[Any, int]]:
    """Those that `op` saves or restores, each with its size in bytes."""
    from tensorflow.python.framework.tensor_shape import TensorShape

    near = [tensor.op for tensor in op.inputs] + [user for each in op.outputs for user in each.consumers()]
    seen = set()
    while near:
        each = near.pop()
        if each in seen:
            continue
        seen.add(each)
        if each.type in ("Variable", "VariableV2", "VarHandleOp"):
            count = TensorShape(each.get_attr("shape")).num_elements() or 0
            yield each, count * each.get_attr("dtype").size
        elif each.type == "Identity" and op.type in _READS:
            near += each.outputs[0].consumers()
        elif each.type in ("Identity", "ReadVariableOp", "Assign", "AssignVariableOp"):
            near.append(each.inputs[0].op)


def _needed(graph: Any, wanted: List[Any]) -> List[Any]:
    """The checkpoint operations that running `wanted` would run."""
    needs, key = _graphs[graph].needs, tuple(op.name for op in wanted)
    if key not in needs:
        seen, waiting = set(wanted), list(wanted)
        while waiting:
            op = waiting.pop()
            new = {*(tensor.op for tensor in op.inputs), *op.control_inputs} - seen
            seen |= new
            waiting += new
        needs[key] = sorted(op.name for op in seen if op.type in _CHECKPOINT_OPS)
    return [graph.get_operation_by_name(name) for name in needs[key]]


def _run_here(like: Any, values: List[Any], types: List[Any], attributes: Dict[str, Any]) -> Any:
    """Run an operation of the type of `like` in this process."""
    from tensorflow.core.protobuf.config_pb2 import ConfigProto
    from tensorflow.python.client.session import Session
    from tensorflow.python.framework.ops import Graph
    from tensorflow.python.ops.array_ops import placeholder

    with Graph().as_default() as graph, Session(config=ConfigProto(device_count={"GPU": 0})) as session:
        inputs = [placeholder(each) for each in types]
        op = graph.create_op(like.type, inputs, [each.dtype for each in like.outputs], attrs=attributes)
        return session.run(op.outputs or op, dict(zip(inputs, values)))


def _attributes(op: Any) -> Dict[str, Any]:
    return {name: value for name, value in op.node_def.attr.items() if not name.startswith("_")}


def _read_here(session: Any, op: Any, feeds: Dict[Any, Any]) -> Iterator[Tuple[Any, Any]]:
    """Feeds that take the place of `op`."""
    import numpy

    values = _run_here(
        op, session.run(list(op.inputs), feeds), [each.dtype for each in op.inputs], _attributes(op)
    )
    for tensor, value in zip(op.outputs, values):
        key = tensor.ref() if hasattr(tensor, "ref") else tensor
        yield key, numpy.asarray(value, tensor.dtype.as_numpy_dtype)


def _save_here(session: Any, ops: List[Any], feeds: Dict[Any, Any]) -> Any:
    """All shards in one file. Returns its prefix, as a session would."""
    import numpy
    from tensorflow.python.util.compat import as_bytes

    saves = [op for op in ops if op.type in _SAVES]
    prefix = next((op.inputs[1] for op in ops if op.type == _MERGE), saves[0].inputs[0])
    path, shards = session.run([prefix, [list(op.inputs)[1:] for op in saves]], feeds)
    names, slices = ([each for shard in shards for each in shard[part]] for part in (0, 1))
    types = [each.dtype.base_dtype for op in saves for each in list(op.inputs)[3:]]
    attributes = _attributes(saves[0])
    attributes["dtypes"].list.type[:] = [each.as_datatype_enum for each in types]
    values = [path, names, slices, *(value for shard in shards for value in shard[2:])]
    _run_here(saves[0], values, [prefix.dtype] * 3 + types, attributes)
    return as_bytes(numpy.asarray(path).item())


def _refuse_what_cannot_pass(graph: Any, ops: List[Any], fetches: List[Any]) -> None:
    known = _graphs[graph]
    for finding in filter(None, (known.too_large.get(op.name) for op in ops)):
        refuse(
            f"{finding}, and gRPC carries at most 2 GiB in one tensor, so it cannot pass between its ps and "
            "a checkpoint on this host. Split it, as with partitioner=tf.fixed_size_partitioner(N). If all "
            "hosts share tfherd_home, you can instead set shim: false in the job, so that each ps saves "
            "its own variables.",
            _TOO_LARGE,
        )
    if not known.has_unpinned:
        return
    cure = "Start a tf.train.Server for this task, and put it in the session's cluster."
    if sum(size for op in ops for _, size in _variables(op)) > _MOST_BYTES:
        refuse(
            f"This task has no Server, so a checkpoint must pass in one gRPC call, of at most 2 GiB. {cure}",
            _TOO_LARGE,
        )
    saves = {op.type for op in ops} & _SAVES
    if saves and (saves != {"SaveV2"} or [each.dtype.name for each in fetches] not in ([], ["string"])):
        refuse(
            f"This task has no Server, so saving in this way would leave the weights on another host. {cure}",
            "it cannot save on its own host",
        )


def _patch_sessions(module: Any) -> None:
    extend, run = module.BaseSession._extend_graph, module.BaseSession._do_run

    # An operation can be moved until a session is first told of it, which is here.
    @functools.wraps(extend)
    def extend_graph(self: Any) -> None:
        if cluster.is_remote(self.sess_str):
            _pin(self)
        extend(self)

    @functools.wraps(run)
    def do_run(self: Any, handle: Any, targets: Any, fetches: Any, feeds: Any, *more: Any) -> Any:
        if handle is not None or not cluster.is_remote(self.sess_str):
            return run(self, handle, targets, fetches, feeds, *more)
        self._do_call(_pin, self)
        known = _graphs[self.graph]
        if known.too_large or known.has_unpinned:
            ops = _needed(self.graph, [*targets, *(each.op for each in fetches)])
            _refuse_what_cannot_pass(self.graph, ops, fetches)
            if ops and known.has_unpinned:  # no Server is on this disk, so the values pass through Python
                # TensorFlow 2 has references to tensors as keys.
                given = {key.deref() if hasattr(key, "deref") else key: feeds[key] for key in feeds}
                if any(op.type in _SAVES for op in ops):
                    return [_save_here(self, ops, given)] * len(fetches)
                read = [each for op in ops if op.type in _READS for each in _read_here(self, op, given)]
                feeds = {**feeds, **dict(read)}
        return run(self, handle, targets, fetches, feeds, *more)

    module.BaseSession._extend_graph, module.BaseSession._do_run = extend_graph, do_run


PATCHES = {"tensorflow.python.client.session": _patch_sessions}
