"""This task's place by TF_CONFIG, and how the tasks meet and part."""

from __future__ import annotations

import json
import os
from typing import Any

import tensorflow.compat.v1 as tf

from trainer._base.errors import CannotTrain
from trainer._distributed.cluster import (
    GO,
    STOP,
    Lights,
    Roll,
    _never_closed,
    dismiss,
    ps_device,
    shared_queue,
    word_queue,
)
from trainer._timing.timesheet import Timesheet


class Place:
    def __init__(self) -> None:
        try:
            given = json.loads(os.environ.get("TF_CONFIG") or "{}")
            self.jobs: dict[str, list[str]] = {
                job: list(tasks) for job, tasks in given.get("cluster", {}).items()
            }
            task: Any = given["task"] if self.jobs else {"type": "chief", "index": 0}
            self.job: str = task["type"]
            self.index = int(task["index"])
            if self.jobs and not (self.jobs[self.job][self.index] and len(self.jobs["chief"]) == 1):
                raise ValueError
        except (ValueError, LookupError, TypeError, AttributeError):
            raise CannotTrain(
                "TF_CONFIG will not do. It needs a cluster with one chief, and a task that the cluster lists."
            ) from None
        self.ps_count, self.workers = len(self.jobs.get("ps", [])), 1 + len(self.jobs.get("worker", []))
        self.has_evaluator = "evaluator" in self.jobs
        self.alone = not self.ps_count
        if self.alone and (self.workers > 1 or self.has_evaluator):
            raise CannotTrain("Workers and an evaluator need a ps. Add one to TF_CONFIG.")
        if self.alone:
            os.environ.pop("TF_CONFIG", None)  # with it, train_and_evaluate would not evaluate
        self.worker = self.index + 1 if self.job == "worker" else 0  # the chief is worker 0
        self.device = "" if self.alone else f"/job:{self.job}/task:{self.index}"

    def session_at(self, ps: int, graph: Any) -> Any:
        """It needs no server of this task's own, and waits for no task but that ps."""
        config = tf.ConfigProto(device_filters=[ps_device(ps)])
        return _never_closed(tf.Session(f"grpc://{self.jobs['ps'][ps]}", graph, config))


class Gate:
    """In a graph and session of its own, so that it serves before the Estimator has any, and after."""

    def __init__(self, place: Place) -> None:
        self._place = place
        if place.alone:
            self._timesheet = Timesheet(0, 1)
            return
        with tf.Graph().as_default() as graph:
            self._timesheet = Timesheet(place.worker, place.workers)
            self._roll = Roll(place.worker, place.workers, 0)
            self._lights, self._evaluators_word = Lights(), word_queue("evaluator").dequeue()
            self._tell_evaluator = {word: word_queue("evaluator").enqueue(word) for word in (GO, STOP)}
            evaluated = shared_queue("evaluated", 1)
            self._evaluator_leaves = evaluated.enqueue(0) if place.job == "evaluator" else evaluated.dequeue()
        self._session = place.session_at(0, graph)

    def join(self) -> None:
        if not self._place.alone:
            self._roll.join(self._session)
            self._timesheet.open(self._session)

    def leave(self) -> None:
        if self._place.job == "evaluator":
            self._session.run(self._evaluator_leaves)
        elif self._place.worker:
            self._timesheet.close()
            self._roll.leave(self._session)
        elif not self._place.alone:
            self._roll.leave(self._session)
            self._timesheet.close()

    def await_word(self) -> int:
        if self._place.job == "evaluator":
            return int(self._session.run(self._evaluators_word))
        return self._lights.await_word(self._session)

    def tell_workers(self, word: int) -> None:
        if not self._place.alone:
            self._session.run(self._lights.show[word])

    def dismiss_evaluator(self, word: int) -> None:
        """With GO, it validates the last checkpoint first."""
        if self._place.has_evaluator:
            self._session.run((self._tell_evaluator[word], self._evaluator_leaves))

    def dismiss_ps(self) -> None:
        for ps in range(self._place.ps_count):
            with tf.Graph().as_default() as graph:
                dismissal = shared_queue("dismiss", 1, ps).enqueue(0)
            dismiss(self._place.session_at(ps, graph), [dismissal])
