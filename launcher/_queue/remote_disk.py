"""The chief's disk, as its host's supervisord serves it."""

import time
from contextlib import suppress
from typing import Any, cast

from _tfherd_shared.records import Launch, RunRecord
from launcher._keeper.chief_disk import Sight
from launcher._keeper.remote import Failed, NoAnswer
from launcher._queue.host import Host

_SECONDS_OF_PATIENCE = 30.0
_SECONDS_OF_REST = 10.0


class RemoteDisk:
    """While there is no chief, or its host is silent, it fails as a disk does."""

    def __init__(self, run: str) -> None:
        self._run = run
        self.host: Host | None = None
        self._insists_until = self._rests_until = 0.0

    def move_to(self, host: Host | None) -> None:
        if self.host and self.host is not host:
            with suppress(OSError):
                self._call("give_up")
        self.host = host
        if host:
            self._rests_until = 0.0
            self._supervisor = host.supervisor(self._run)

    def insist(self) -> None:
        """From now on a call is repeated, since a moment's silence must not cost the last record."""
        self._insists_until = time.monotonic() + _SECONDS_OF_PATIENCE

    def look(self, scans: bool, is_last: bool, points_known: int) -> Sight:
        return cast(Sight, self._call("look", scans, is_last, points_known))

    def send_checkpoints_to(self, host: str) -> None:
        with suppress(NoAnswer):  # the request stays
            if self.host:  # by a connection of its own, since several threads may be here
                self.host.supervisor(self._run).call("disk", "send_checkpoints_to", host)

    def undo_cut_saves(self) -> None:
        with suppress(OSError):
            self._call("undo_cut_saves")

    def note_the_model(self) -> Launch:
        return cast(Launch, self._call("note_the_model"))

    def write(self, record: RunRecord) -> None:
        if self.host:
            self._call("write", record)

    def finish_the_spare(self, record: RunRecord) -> None:
        with suppress(OSError):
            self._call("finish_the_spare", record)

    def has_results(self) -> bool:
        """In doubt it has."""
        with suppress(OSError):
            return bool(self._call("has_results"))
        return True

    def close(self) -> None:
        with suppress(OSError):
            self._call("close")

    def _call(self, method: str, *arguments: object) -> Any:
        """A silent host is left alone for a while, so that it does not slow the keeper's every look."""
        while self.host and not self.host.why_absent:
            insists = time.monotonic() < self._insists_until
            if not insists and time.monotonic() < self._rests_until:
                break
            try:
                return self._supervisor.call("disk", method, *arguments)
            except Failed as error:
                raise OSError(f"{self.host.name}: {error}") from None
            except NoAnswer:
                self._rests_until = time.monotonic() + _SECONDS_OF_REST
                time.sleep(0.5 * insists)
        raise OSError("the chief's host is out of reach")
