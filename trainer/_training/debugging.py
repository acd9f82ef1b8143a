"""tfdbg: the interactive debugger in a terminal, and otherwise dumps for the offline analyser."""

from __future__ import annotations

import logging
import os
import shutil
import sys
from collections import deque
from pathlib import Path
from typing import Any, Callable

import tensorflow.compat.v1 as tf
from tensorflow.python import debug as tfdbg

from trainer._distributed import parts
from trainer._distributed.cluster import Member
from trainer._model import weights
from trainer._model.interface import Feed, Model
from trainer._training import towers

log = logging.getLogger(__name__)


class Debugger:
    """Does nothing. The chief trains through `session`, and tells of each step and of the end."""

    def __init__(self, session: Any) -> None:
        self.session = session

    def before(self, step: int) -> None:
        pass

    def finish(self, diverged: bool) -> None:
        pass


class Interactive(Debugger):
    def __init__(self, session: Any) -> None:
        # The runtime's curses looks for descriptions of terminals where it was built.
        os.environ.setdefault("TERMINFO", f"{sys.prefix}/share/terminfo")
        super().__init__(tfdbg.LocalCLIDebugWrapperSession(session, thread_name_filter="MainThread$"))
        self.session.add_tensor_filter("has_inf_or_nan", tfdbg.has_inf_or_nan)


class Dumps(Debugger):
    """Dumps the first step and the last; after NaN the last two, as the cause is often in the one before.

    A step is done again in a local graph, from the same weights and examples. tfdbg on the cluster's own
    session would have each ps write to the chief's path, on its own disk.
    """

    def __init__(
        self,
        session: Any,
        folder: Path,
        member: Member,
        new_model: Callable[[], Model],
        feed: Feed,
        model: Model,
    ) -> None:
        super().__init__(session)
        self._folder = folder
        self._start, self._weights = feed.start, model.weights
        self._recent: deque[tuple[int, Any]] = deque(maxlen=2)
        self._dumped: set[int] = set()
        with tf.Graph().as_default():
            self._copy = new_model()
            self._position = tf.placeholder(tf.int64, [], "position")
            feed = feed._replace(start=self._position)
            with tf.device("/device:CPU:0"), tf.name_scope("input"):
                self._start_input, batch = self._copy.build_input(feed)
            own = towers.build(self._copy, feed, batch, member.towers)
            self._work = (own.scores, [gradient for gradient, _ in own.gradients])
            self._local = tf.Session(config=member.local_config)

    def before(self, step: int) -> None:
        self._recent.append((step, (self.session.run(self._start), parts.read(self.session, self._weights))))
        if not self._dumped:
            self._dump(*self._recent[-1])

    def finish(self, diverged: bool) -> None:
        for step, state in list(self._recent)[-2 if diverged else -1 :]:
            if step not in self._dumped:
                self._dump(step, state)

    def _dump(self, step: int, state: Any) -> None:
        position, values = state
        folder = self._folder / f"step-{step}"
        shutil.rmtree(folder, ignore_errors=True)  # of an earlier attempt
        weights.assign(self._local, self._copy.weights, values)
        self._local.run(self._start_input, {self._position: position})
        options = tf.RunOptions()
        tfdbg.watch_graph(options, self._local.graph, debug_urls=[f"file://{folder}"])
        self._local.run(self._work, options=options)
        self._dumped.add(step)
        log.info("step %d: dumped every tensor to debug/%s", step, folder.name)


def in_a_terminal() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()
