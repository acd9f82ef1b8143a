"""The single-device model that callbacks see. Weights are copied to it only when a callback uses them."""

from __future__ import annotations

import sys
from contextlib import contextmanager
from typing import Any, Callable, Iterator
from unittest import mock

import numpy as np
import tensorflow.compat.v1 as tf

from trainer._distributed import parts
from trainer._model import weights
from trainer._timing.stopwatch import _needed_by
from trainer.keras.single import Single


class Mirror:
    def __init__(self, single: Single, read_weights: Callable[[], dict[str, Any]]) -> None:
        self._single, self._read_weights = single, read_weights
        self._variables = {weight.op for weight in single.weights}
        self._uses_weights: dict[Any, bool] = {}  # by operation
        self._is_current = False
        self._given: dict[str, Any] | None = None  # the weights that callbacks have had

    def note(self, is_current: bool) -> None:
        """Training has made its weights stale, or a validation has brought them up to date."""
        self._is_current, self._given = is_current, None

    def changed_weights(self) -> dict[str, Any] | None:
        """All weights, if a callback has set any."""
        if self._given is None:
            return None
        now = parts.read(self._single.session, self._single.weights)
        return None if all(np.array_equal(now[name], value) for name, value in self._given.items()) else now

    @contextmanager
    def shown(self) -> Iterator[None]:
        session = self._single.session
        functions = sys.modules[tf.keras.backend.function.__module__].GraphExecutionFunction
        usual_run, usual_call = session.run, functions.__call__

        def run(fetches: Any, *others: Any, **named: Any) -> Any:
            if any(map(self._needs_weights, tf.nest.flatten(fetches))):
                self._refresh()
            return usual_run(fetches, *others, **named)

        def call(function: Any, inputs: Any) -> Any:
            self._refresh()
            return usual_call(function, inputs)

        with self._single.current(), mock.patch.object(session, "run", run), mock.patch.object(
            functions, "__call__", call
        ):
            yield

    def _refresh(self) -> None:
        if self._given is None:
            self._given = {}  # since copying uses the weights too
            if not self._is_current:
                weights.assign(self._single.session, self._single.weights, self._read_weights())
            self._given = parts.read(self._single.session, self._single.weights)

    def _needs_weights(self, fetch: Any) -> bool:
        op = getattr(fetch, "op", fetch)
        if not isinstance(op, tf.Operation):
            return True
        if op not in self._uses_weights:
            self._uses_weights[op] = not self._variables.isdisjoint(_needed_by(op))
        return self._uses_weights[op]
