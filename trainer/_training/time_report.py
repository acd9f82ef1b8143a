"""What the chief tells of all workers' time: the recent shares, their curves, and advice."""

from __future__ import annotations

import argparse
import logging
import time
from collections import deque
from typing import Mapping

from trainer._timing import advice, shares
from trainer._timing.shares import Seconds
from trainer._timing.timesheet import Timesheet
from trainer._training.report import Report

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_LOOKS = 1.0
_SECONDS_BETWEEN_POINTS = 10.0
_RECENT_POINTS = 30
_SECONDS_TO_JUDGE, _BATCHES_TO_JUDGE = 10.0, 5


class TimeReport:
    def __init__(
        self,
        timesheet: Timesheet,
        report: Report,
        flags: argparse.Namespace,
        in_step: bool,
        has_traffic: bool,
    ) -> None:
        self._timesheet, self._report, self._flags = timesheet, report, flags
        self._in_step, self._has_traffic = in_step, has_traffic
        self._points: deque[dict[int, Seconds]] = deque([{}], _RECENT_POINTS)  # the totals at each
        self._looked_at = self._charted_at = time.monotonic()
        self._has_advised = False

    def update(self, step: int, may_advise: bool = True, is_last: bool = False) -> None:
        now = time.monotonic()
        if now - self._looked_at < _SECONDS_BETWEEN_LOOKS and not is_last:
            return
        self._looked_at, totals = now, self._timesheet.totals()
        recent = _since(self._points[0], totals)
        self._report._note("time_shares", self._by_name(recent))
        if may_advise and not self._has_advised:
            self._advise(recent)
        if now - self._charted_at >= _SECONDS_BETWEEN_POINTS or is_last:
            for name, found in self._by_name(_since(self._points[-1], totals)).items():
                self._report._chart(step, {f"time_of_{name}/{use}": share for use, share in found.items()})
            self._points.append(totals)
            self._charted_at = now

    def _by_name(self, seconds: Mapping[int, Seconds]) -> dict[str, dict[str, float]]:
        return {
            f"worker-{index}": {use: round(share, 3) for use, share in found._asdict().items()}
            for index, found in sorted(shares.of(seconds, self._in_step, self._has_traffic).items())
        }

    def _advise(self, recent: Mapping[int, Seconds]) -> None:
        if len(recent) == self._timesheet.workers and all(
            each.all - each.saving >= _SECONDS_TO_JUDGE and each.batches >= _BATCHES_TO_JUDGE
            for each in recent.values()
        ):
            gain = shares.gain(recent, self._in_step) if self._has_traffic else 1.0
            said = advice.of(self._flags, shares.of(recent, self._in_step, self._has_traffic), gain)
            if said:
                self._has_advised = True
                self._report._note("advice", said)
                log.info("%s", said)


def _since(then: Mapping[int, Seconds], now: Mapping[int, Seconds]) -> dict[int, Seconds]:
    return {index: each.plus(then.get(index, Seconds()), -1) for index, each in now.items()}
