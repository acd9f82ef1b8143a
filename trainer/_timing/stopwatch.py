"""Clock readings within a training step, which part its time into input, computing and the rest.

A trace would say more, but in a cluster it also starts NVIDIA's profiler, which often needs root.
"""

from __future__ import annotations

from typing import Any, Iterator

import tensorflow.compat.v1 as tf

_GIVE_BATCHES = ("IteratorGetNext", "QueueDequeue")
_READ_NO_VALUES = ("Shape", "ShapeN", "Size", "Rank", "ZerosLike")
_ALL_TO_BACKWARD = 1.5  # as a rule, the backward pass takes twice as long as the forward one


class Stopwatch:
    """Make it last: TensorFlow 1.14 seeds an operation by the number of those before it."""

    def __init__(self, cpu: str, loss: Any, results: list[Any]) -> None:
        """`results` are the gradients, or what applies them. Run `fetches` along with them."""
        self._kept: list[Any] = []  # or TensorFlow would optimise them away
        forward = [op for op in _needed_by(loss.op) if not _is_on_a_ps(op)]
        batches = [op for op in forward if op.type.startswith(_GIVE_BATCHES) and _always_runs(op)]
        with tf.name_scope("stopwatch"), tf.device(None), tf.device(cpu):
            times = {"start": tf.timestamp(), "batch": self._time_after(batches)}
            weights = self._arrivals(forward)
            if weights:
                times["weights"] = self._time_after(weights)
                times["loss"] = self._time_after([loss.op])
                times["gradients"] = self._time_after([loss.op, *_last_on_the_worker(results)])
        self.fetches = (times, self._kept)

    @staticmethod
    def read(fetched: Any, seconds: float) -> tuple[float, float]:
        """The seconds of input and of computing, in a step that took `seconds`."""
        at = fetched[0]
        for_input = min(seconds, max(0.0, at["batch"] - at["start"]))
        if "weights" not in at:
            return for_input, seconds - for_input
        # The first layers compute while the later ones' weights are on their way.
        after_all_arrived = at["gradients"] - max(at["batch"], at["weights"])
        by_the_rule = min(_ALL_TO_BACKWARD * (at["gradients"] - at["loss"]), at["gradients"] - at["batch"])
        return for_input, min(seconds - for_input, max(0.0, after_all_arrived, by_the_rule))

    def _arrivals(self, forward: list[Any]) -> list[Any]:
        """On the devices that read them anyway, so that nothing travels twice."""
        by_device: dict[str, dict[Any, None]] = {}
        for op in (op for op in forward if op.type not in _READ_NO_VALUES):
            for given in op.inputs:
                if given.dtype.is_floating and _is_on_a_ps(given.op) and _always_runs(given.op):
                    by_device.setdefault(op.device, {})[given] = None
        arrivals = []
        for device, tensors in by_device.items():
            with tf.device(None), tf.device(device):
                arrivals.append(tf.identity_n(list(tensors))[0].op)
        self._kept += arrivals
        return arrivals

    def _time_after(self, ops: list[Any]) -> Any:
        """A GPU runs behind its operations, so a number is fetched from the end of its queue."""
        signs = []
        for device in {op.device for op in ops if "CPU" not in op.device.upper()}:
            with tf.device(None), tf.device(device), tf.control_dependencies(ops):
                number = tf.random.uniform([], seed=0)
            signs.append(tf.identity(number).op)
        self._kept += signs
        with tf.control_dependencies([*ops, *signs]):
            return tf.timestamp()


def _needed_by(last: Any) -> list[Any]:
    found, left = {last: None}, [last]
    while left:
        for op in _before(left.pop()):
            if op not in found:
                found[op] = None
                left.append(op)
    return list(found)


def _last_on_the_worker(results: list[Any]) -> list[Any]:
    """The operations whose tensors leave for the ps. Scalars, such as the rate, are of no account."""
    left = [getattr(result, "op", result) for result in results]
    seen, last = set(left), []
    while left:
        op = left.pop()
        gives_a_tensor = any(each.dtype.is_floating and each.shape.ndims != 0 for each in op.outputs)
        if gives_a_tensor and _always_runs(op) and not _is_on_a_ps(op):
            last.append(op)
        else:
            left += [each for each in dict.fromkeys(_before(op)) if each not in seen]
            seen.update(_before(op))
    return last


def _before(op: Any) -> Iterator[Any]:
    yield from (given.op for given in op.inputs)
    yield from op.control_inputs


def _is_on_a_ps(op: Any) -> bool:
    """What takes a variable itself runs beside it, whatever device it asks for."""
    variables = [each.op for each in op.inputs if each.dtype == tf.resource or each.dtype._is_ref_dtype]
    return any("/job:ps" in each.device for each in [op, *variables])


def _always_runs(op: Any) -> bool:
    return op._control_flow_context is None and op.type not in ("Switch", "RefSwitch")
