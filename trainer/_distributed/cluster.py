"""This process's place in the cluster, and how tasks meet and part."""

from __future__ import annotations

import argparse
import copy
import logging
import threading
import time
from contextlib import contextmanager, suppress
from typing import Any, Iterator

import tensorflow.compat.v1 as tf

from trainer._base.errors import CannotTrain, TrainerError
from trainer._distributed import devices

log = logging.getLogger(__name__)

GO, STOP = 1, 0  # the chief's word to another task
NEVER_STALE = tf.int64.max  # a worker offers again only after the last mean, so no offer may be dropped
_UNBOUNDED = -1
_SECONDS_BETWEEN_LOOKS = 0.05
_SECONDS_TO_ANSWER = 0.3
_SECONDS_TO_DISMISS = 10.0
_sessions: list[Any] = []


def _never_closed(session: Any) -> Any:
    """Python closes a session that nothing refers to, and that can wait for ever for a ps that has left."""
    _sessions.append(session)
    return session


def ps_device(index: int) -> str:
    return f"/job:ps/task:{index}"


def shared_queue(name: str, capacity: int, ps: int = 0) -> Any:
    """A queue of integers on a ps. Tasks that use the same name get the same queue."""
    with tf.device(ps_device(ps)):
        return tf.FIFOQueue(capacity, tf.int64, shapes=[[]], shared_name=name, name=name)


def word_queue(listener: int | str) -> Any:
    return shared_queue(f"word_{listener}", 2)


class Lights:
    """The chief's word to async workers. It is looked at and not taken, so one that restarts finds it too."""

    def __init__(self, phase: str = "") -> None:
        queues = {word: shared_queue(f"light_{word}{phase}", 1) for word in (GO, STOP)}
        self.show = {word: queue.enqueue(word) for word, queue in queues.items()}
        self.shown = {word: queue.size() > 0 for word, queue in queues.items()}

    def await_word(self, session: Any) -> int:
        while True:
            shown = session.run(self.shown)
            if shown[GO] or shown[STOP]:
                return STOP if shown[STOP] else GO
            time.sleep(_SECONDS_BETWEEN_LOOKS)


def start_server(jobs: dict[str, list[str]], job: str, index: int, config: Any) -> Any:
    try:
        return tf.train.Server(jobs, job, index, config=config)
    except tf.errors.UnknownError:
        raise cannot_listen(jobs[job][index]) from None


def cannot_listen(address: str) -> TrainerError:
    return TrainerError(f"Cannot listen at {address}. Is the port in use?")


def serve(session: Any, index: int) -> None:
    """Be a ps until the chief says that training is over."""
    log.info("ps %d is serving", index)
    session.run(shared_queue("dismiss", 1, index).dequeue())
    log.info("ps %d is done", index)
    time.sleep(_SECONDS_TO_ANSWER)  # the chief's call is still open


def _addresses(flag: str) -> list[str]:
    return [address.strip() for address in flag.split(",") if address.strip()]


class Member:
    def __init__(self, flags: argparse.Namespace) -> None:
        jobs = {"ps": _addresses(flags.ps_hosts), "worker": _addresses(flags.worker_hosts)}
        self.index: int = flags.task_index
        self.is_ps: bool = flags.job_name == "ps"
        self.is_chief = not self.is_ps and self.index == 0
        self.ps_count = len(jobs["ps"])
        self.worker_count = max(1, len(jobs["worker"]))
        self.alone = self.ps_count == 0
        # Of the variables, which are otherwise on the ps.
        self._has_own_copy = self.alone or getattr(flags, "local_steps", "0") != "0"
        self._check(jobs)

        self.device = "" if self.alone else f"/job:{flags.job_name}/task:{self.index}"
        self.cpu = f"{self.device}/device:CPU:0"
        self.local_config = devices.session_config(flags.towers)
        self.towers = [] if self.is_ps else devices.of_towers(flags, self.local_config)
        # The Server gets this too: it claims the GPU's memory, before any session exists.
        self._config = devices.session_config(flags.towers)
        self._config.log_device_placement = flags.log_device_placement
        self._target = ""
        if not self.alone:
            # Without filters, a task would wait for ever on one that has left.
            self._config.device_filters.extend([self.device] if self.is_ps else [self.device, "/job:ps"])
            self.server = start_server(jobs, flags.job_name, self.index, self._config)
            self._target = self.server.target

    def _check(self, jobs: dict[str, list[str]]) -> None:
        for job, addresses in jobs.items():
            for address in addresses:
                host, _, port = address.rpartition(":")
                if not (host and port.isdecimal() and 0 < int(port) < 65536):
                    raise CannotTrain(f"--{job}_hosts lists {address!r}. Write each task as ADDRESS:PORT.")
        if self.alone and self.worker_count > 1:
            raise CannotTrain("Several workers need a ps. Give --ps_hosts too.")
        if self.ps_count and not jobs["worker"]:
            raise CannotTrain("--ps_hosts is given, but --worker_hosts is empty.")
        job, count = ("ps", self.ps_count) if self.is_ps else ("worker", self.worker_count)
        if self.index >= count:
            raise CannotTrain(f"--task_index is {self.index}, but --{job}_hosts lists {count}.")

    def on_its_own(self) -> Member:
        alone = copy.copy(self)
        alone.alone, alone.ps_count, alone.worker_count = True, 0, 1
        alone.device, alone.cpu, alone._has_own_copy = "", "/device:CPU:0", True
        return alone

    @property
    def _averages_copies(self) -> bool:
        return self._has_own_copy and self.worker_count > 1

    @property
    def _home(self) -> str:
        """Of what this worker keeps for itself: its only tower's device, or the CPU if there are several."""
        return self.cpu if len(self.towers) > 1 else f"{self.device}{self.towers[0]}"

    def placement(self) -> Any:
        """A scope that computes here and puts each variable on the ps that holds the fewest bytes."""
        if self._has_own_copy:
            return self._all_here()
        loads = [0] * self.ps_count

        def lightest_ps(variable_op: Any) -> int:
            ps = loads.index(min(loads))
            loads[ps] += tf.TensorShape(variable_op.get_attr("shape")).num_elements() or 0
            return ps

        setter = tf.train.replica_device_setter(
            self.ps_count,
            worker_device=self.device,
            ps_ops=devices.VARIABLE_OPS,
            ps_strategy=lightest_ps,
        )
        return tf.device(setter)

    @contextmanager
    def _all_here(self) -> Iterator[None]:
        with tf.device(self.device), tf.device(
            lambda op: self._home if op.type in devices.VARIABLE_OPS else op.device
        ):
            yield

    def session(self) -> Any:
        return _never_closed(tf.Session(self._target, config=self._config))


class Roll:
    """The chief counts the other workers in before the first step and out after the last."""

    def __init__(self, index: int, workers: int, ps_count: int) -> None:
        others = workers - 1
        self._join = self._leave = tf.no_op()
        if others:
            # A worker that restarts alone comes again.
            joined, left = shared_queue("joined", _UNBOUNDED), shared_queue("left", _UNBOUNDED)
            if index == 0:
                self._join, self._leave = joined.dequeue_many(others), left.dequeue_many(others)
            else:
                self._join, self._leave = joined.enqueue(index), left.enqueue(index)
        self._dismissals = [shared_queue("dismiss", 1, ps).enqueue(0) for ps in range(ps_count)]

    def join(self, session: Any) -> None:
        session.run(self._join)

    def leave(self, session: Any) -> None:
        session.run(self._leave)

    def dismiss_ps(self, session: Any) -> None:
        dismiss(session, self._dismissals)


def dismiss(session: Any, dismissals: list[Any]) -> None:
    """A ps may be gone before its answer is sent. TensorFlow then fails, or waits for it for ever."""

    def run(dismissal: Any) -> None:
        with suppress(tf.errors.OpError):
            session.run(dismissal)

    calls = [threading.Thread(target=run, args=[each], daemon=True) for each in dismissals]
    for call in calls:
        call.start()
    deadline = time.monotonic() + _SECONDS_TO_DISMISS
    for call in calls:
        call.join(max(0, deadline - time.monotonic()))
