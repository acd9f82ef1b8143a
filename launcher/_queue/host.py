"""The keeper's standing line to one candidate: it tells what the run holds and wants, and hears the offer."""

import logging
import threading
from collections.abc import Callable
from typing import NotRequired, TypedDict

from _tfherd_shared.records import SupervisorPlan
from launcher._keeper import loop
from launcher._keeper.machine import HOST_GONE, HOST_REFUSAL, HOST_SILENCE
from launcher._keeper.patience import REBOOT
from launcher._keeper.remote import NoAnswer, Refused, Slow, Supervisor

log = logging.getLogger("keeper")

SILENT = "it does not answer (is it down, or firewalled?)"
_SECONDS_BETWEEN_CALLS = 2.0
_SECONDS_WHEN_CHANGING = 0.5


class Wanted(TypedDict):
    most: int
    held: list[int]  # the numbers of the claims that stay
    latest: int  # claims with a later number are not spoken of


class Offer(TypedDict):
    free: list[int]
    ahead: list[str]  # the older runs that wait for the same
    obstacles: list[str]
    is_changing: bool
    why_unfit: NotRequired[str]


class Host:
    """It has a thread, so that a silent host holds up no other."""

    def __init__(
        self,
        name: str,
        endpoint: SupervisorPlan,
        secret: str,
        wanted: Callable[[], Wanted],
        tell: Callable[[], None],
        may_reboot: bool = False,
    ) -> None:
        self.name, self._endpoint, self._secret = name, endpoint, secret
        self._may_reboot = may_reboot
        self._wanted, self._tell = wanted, tell
        self.offer: Offer | None = None  # unless it does not answer
        self.why_unfit = ""  # for good; trials that it has may still finish
        self.why_absent = ""  # it is called all the same, and may come back
        self.is_gone = False  # so long absent that no run waits for it
        self.only_refused_for = 0.0  # seconds, if it has never answered this keeper
        self._has_answered = False
        self._complaint = ""  # its own `why_unfit`, which it may take back
        self._asked = self._answered = 0
        self._changed = threading.Condition()
        self._is_closed = False
        self._thread = threading.Thread(target=self._keep_calling, daemon=True)

    @property
    def why_left_out(self) -> str:
        return self.why_unfit or (self.why_absent if self.is_gone else "")

    def supervisor(self, run: str | None) -> Supervisor:
        """A new connection, for calls about that run or trial; or about none."""
        return Supervisor(self._endpoint if run is None else self._endpoint | {"run": run}, self._secret)

    def start(self) -> None:
        self._thread.start()

    def call_now(self) -> None:
        with self._changed:
            self._asked += 1
            self._changed.notify_all()

    def await_call(self, seconds: float) -> None:
        """The one that `call_now` has asked for."""
        with self._changed:
            asked = self._asked
            self._changed.wait_for(lambda: self._answered >= asked or self.why_absent, seconds)

    def close(self, shuts_down: bool) -> None:
        self._is_closed = True
        self.call_now()
        if shuts_down:
            loop.shut_down(Supervisor(self._endpoint, self._secret))

    def _judge(self, silence: float, refusal: float) -> None:
        """By the seconds for which it has not answered, and has refused."""
        refuses, why = refusal > HOST_REFUSAL, ""
        self.only_refused_for = 0 if self._has_answered else refusal
        self.is_gone = silence > REBOOT if self._may_reboot else refuses or silence > HOST_GONE
        if refuses:
            why = (
                "it no longer runs this run's supervisord (was it rebooted or wiped, or the process killed?)"
            )
        elif silence > HOST_SILENCE:
            why = SILENT
        if why != self.why_absent:
            log.info("%s is %s", self.name, f"absent: {why}" if why else "back")
        self.why_absent = why

    def _hear(self, offer: Offer) -> None:
        if (why := offer.get("why_unfit", "")) != self._complaint:
            log.info("%s is %s", self.name, f"left out: {why}" if why else "fit again")
            self.why_unfit = self._complaint = why
        self.offer, self._has_answered = offer, True

    def _keep_calling(self) -> None:
        supervisor, heard_at, refused_at = self.supervisor(""), loop._now(), None
        while not self._is_closed:
            asked, before = self._asked, (self.offer, self.why_absent)
            try:
                self._hear(supervisor.call("want", self._wanted()))
                heard_at, refused_at = loop._now(), None
            except Slow:
                self.offer, heard_at, refused_at = None, loop._now(), None
            except NoAnswer as error:
                self.offer = None
                refused_at = (refused_at or loop._now()) if isinstance(error, Refused) else None
            self._judge(loop._now() - heard_at, loop._now() - refused_at if refused_at else 0)
            if (self.offer, self.why_absent) != before:
                self._tell()
            is_changing = self.offer and self.offer["is_changing"]
            with self._changed:
                self._answered = asked
                self._changed.notify_all()
                if self._asked == asked:
                    self._changed.wait(_SECONDS_WHEN_CHANGING if is_changing else _SECONDS_BETWEEN_CALLS)
