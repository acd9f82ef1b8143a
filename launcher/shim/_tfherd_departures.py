"""Keep a session from waiting for ever for a task that has ended.

Without device_filters, opening or closing one calls every task, and gRPC tries until each answers.
"""

import functools
import os
import sys
import threading
from typing import Any, Dict, List, Set

import _tfherd_cluster as cluster
from _tfherd_words import tell

_SECONDS_TO_CLOSE = 3

# By a session's target: tasks that have answered, so that one which no longer listens has ended.
_started: Dict[bytes, Set[str]] = {}


def _filters(tasks: Set[str]) -> List[str]:
    """The tasks that are left, if any has gone. A ps is always needed."""
    gone = {
        task
        for task, address in cluster.addresses().items()
        if task in tasks and not task.startswith("/job:ps/") and cluster.listens(address) is False
    }
    if gone:
        tell(f"this session leaves out the tasks that have ended: {', '.join(sorted(gone))}")
    return sorted(tasks - gone) if gone else []


def _patch_opening(module: Any) -> None:
    start, extend = module.BaseSession.__init__, module.BaseSession._extend_graph
    proto = module.config_pb2.ConfigProto

    @functools.wraps(start)
    def session(self: Any, target: Any = "", graph: Any = None, config: Any = None) -> None:
        is_open_to_all = config is None or (isinstance(config, proto) and not config.device_filters)
        if is_open_to_all and cluster.is_remote(target):
            filters = _filters(_started.get(os.fsencode(target), set()))
            if filters:
                given, config = config or module.context.context().config, proto(device_filters=filters)
                config.MergeFrom(given)
        start(self, target, graph, config)

    @functools.wraps(extend)
    def extend_graph(self: Any) -> None:
        extend(self)
        target = self.sess_str
        if cluster.is_remote(target) and target not in _started and not self._config.device_filters:
            _started[target] = cluster.tasks_of(self)

    module.BaseSession.__init__, module.BaseSession._extend_graph = session, extend_graph


def _patch_closing(module: Any) -> None:
    close, delete = module.BaseSession.close, module.BaseSession.__del__
    is_finalizing = sys.is_finalizing  # at exit, this module's names may be gone

    # Closing only frees memory, so nothing is lost by leaving it to go on behind the script.
    @functools.wraps(close)
    def close_or_abandon(self: Any) -> None:
        if not (self._session and not self._closed and (self.sess_str or b"").startswith(b"grpc://")):
            close(self)
            return
        handle, self._closed, self._is_abandoned = self._session, True, True
        if is_finalizing():  # no thread can start any more
            return
        errors: List[Exception] = []

        def close_handle() -> None:
            try:
                module.tf_session.TF_CloseSession(handle)
            except Exception as error:
                errors.append(error)

        closing = threading.Thread(target=close_handle, daemon=True)
        closing.start()
        closing.join(_SECONDS_TO_CLOSE)
        self._is_abandoned = closing.is_alive()
        if self._is_abandoned or (errors and isinstance(errors[0], module.errors.UnavailableError)):
            tell("the session is closed without an answer from every task, as one may have ended")
        elif errors:
            raise errors[0]

    @functools.wraps(delete)
    def delete_unless_abandoned(self: Any) -> None:
        try:  # noqa: SIM105  (for the same reason)
            self.close()
        except Exception:
            pass
        if not getattr(self, "_is_abandoned", False):
            delete(self)

    module.BaseSession.close, module.BaseSession.__del__ = close_or_abandon, delete_unless_abandoned


def _patch_sessions(module: Any) -> None:
    _patch_opening(module)
    _patch_closing(module)


def _takes_gradients(thread: Any) -> bool:
    return "sync_token_q_EnqueueMany" in getattr(thread, "name", "")


def _patch_coordinator(module: Any) -> None:
    join, request_stop = module.Coordinator.join, module.Coordinator.request_stop

    # SyncReplicasOptimizer's thread waits for the gradients of workers that have ended, until the session
    # closes. TensorFlow would wait 120 s for it before that, and a Supervisor would then fail.
    @functools.wraps(join)
    def join_the_others(self: Any, threads: Any = None, *more: Any, **named: Any) -> Any:
        if self.should_stop():
            threads = threads and [each for each in threads if not _takes_gradients(each)]
            with self._lock:
                self._registered_threads = {
                    each for each in self._registered_threads if not _takes_gradients(each)
                }
        return join(self, threads, *more, **named)

    @functools.wraps(request_stop)
    def request_stop_in_time(self: Any, ex: Any = None) -> None:
        if not (self._joined and _takes_gradients(threading.current_thread())):  # or it prints a traceback
            request_stop(self, ex)

    module.Coordinator.join, module.Coordinator.request_stop = join_the_others, request_stop_in_time


PATCHES = {
    "tensorflow.python.client.session": _patch_sessions,
    "tensorflow.python.training.coordinator": _patch_coordinator,
}
