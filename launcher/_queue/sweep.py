"""The keeper of a sweep. A trial is drawn when there is room for it, so those that wait cost nothing."""

import logging
import math
import os
import threading
from contextlib import suppress

from _tfherd_shared.records import Progress, RunRecord, Trial
from launcher._keeper import loop, record, saved_state
from launcher._keeper.chief_disk import ChiefDisk
from launcher._keeper.machine import Fault, Seen, State
from launcher._queue.scheduler import Scheduler
from launcher._queue.trial import TrialKeeper, fault_of
from launcher._store import history
from launcher._store.run_folder import RunFolder
from launcher._sweep.search import Search

log = logging.getLogger("keeper")

_SECONDS_BETWEEN_LOOKS = 1.0
_SECONDS_BETWEEN_TRIALS = 3.0  # for which the sweep still counts as running
_UNFINISHED = ("queued", "running", "stopped")


class SweepKeeper:
    def __init__(self, run: RunFolder) -> None:
        self._run, self._plan, self._launch = run, run.plan(), run.launch()
        earlier_keepers = saved_state.starts(run) - 1
        self._scheduler = Scheduler(self._plan, run.host, self._launch["secret"], earlier_keepers)
        self._search = Search(
            run.root / "model",
            self._plan["name"],
            self._plan["queue"]["sweep"] or {},
            self._launch["first_trial"],
            self._plan["rules"]["built_in"],
            takes_over=earlier_keepers > 0,
        )
        self._searching = threading.RLock()
        self._disk = ChiefDisk(run, self._plan["supervisors"])
        self._threads: list[threading.Thread] = []
        self._began_at, self._ran_at = history.own_record(run).get("started_at", loop._now()), -math.inf
        self._saved_state = saved_state.SavedState(run, self._plan["name"])
        self._ending = saved.state if (saved := self._saved_state.read()) else None
        self._recorded: RunRecord = {}
        self._recorded_at = -math.inf

    def keep(self) -> None:
        resumed = [self._queue(trial) for trial in self._search.trials if trial["state"] in _UNFINISHED]
        self._scheduler.expect(self._undrawn())
        self._scheduler.start()
        for keeper in resumed:
            self._start(keeper)
        while True:
            self._threads = [thread for thread in self._threads if thread.is_alive()]
            self._ending = self._ending or self._reason_to_end()
            with suppress(OSError):  # on a full disk, no trial begins until there is room
                self._draw_what_fits()
            self._scheduler.place()
            if not (self._threads or self._undrawn()):
                break
            if loop._now() - self._recorded_at >= _SECONDS_BETWEEN_LOOKS / 2:
                with suppress(OSError):  # a full disk must not end the supervision
                    self._record(self._state())
            self._scheduler.await_news(_SECONDS_BETWEEN_LOOKS)
        ending = self._ending or self._reason_to_end() or State("halting", 0, outcome="succeeded")
        # Or the next keeper would blame the hosts that this one has let go.
        self._saved_state.write(saved_state.Saved(ending, self._began_at, {}, {}, {}))
        log.info("ended%s", f": {ending.fault.cause}" if ending.fault else "")
        document = self._compose(State("ended", loop._now(), outcome=ending.outcome, fault=ending.fault))
        self._disk.finish_the_spare(document)
        self._scheduler.close()
        self._disk.write(document)

    def _reason_to_end(self) -> State | None:
        if self._run.stop_request.exists():
            return State("halting", 0, outcome="stopped")
        if why := self._run.why_lost():  # no trial could be drawn any more
            return State("halting", 0, outcome="failed", fault=Fault(why, 0, host=self._run.host))
        with self._searching:
            cause = self._search.hopeless()
        if cause:
            return State("halting", 0, outcome="failed", fault=fault_of(cause))
        if self._undrawn() and (blame := self._scheduler.why_it_cannot_fit(None)):
            return State("halting", 0, outcome="failed", fault=Fault(blame[1], 0, host=blame[0]))
        return None

    def _undrawn(self) -> int:
        with self._searching:
            return 0 if self._ending else self._search.undrawn()

    def _draw_what_fits(self) -> None:
        while self._undrawn() and self._scheduler.place():
            with self._searching:
                if not self._undrawn():
                    break
                trial = self._search.draw()
            self._start(self._queue(trial))
            self._scheduler.expect(self._undrawn())
        self._scheduler.expect(self._undrawn())

    def _queue(self, trial: Trial) -> TrialKeeper:
        def is_ending() -> bool:
            return self._ending is not None

        return TrialKeeper(self._run, self._scheduler, self._search, self._searching, trial, is_ending)

    def _start(self, keeper: TrialKeeper) -> None:
        def keep() -> None:
            try:
                keeper.keep()
            except Exception:  # its GPUs would be held for ever; the next keeper takes over
                log.exception("the keeper gives up")
                os._exit(1)
            self._scheduler.wake()

        thread = threading.Thread(target=keep, daemon=True)
        self._threads.append(thread)
        thread.start()

    def _state(self) -> State:
        if self._scheduler.holds_any:
            self._ran_at = loop._now()
        if self._ending:
            return self._ending
        return State("running" if loop._now() - self._ran_at < _SECONDS_BETWEEN_TRIALS else "queued", 0)

    def _record(self, state: State) -> None:
        document, self._recorded_at = self._compose(state), loop._now()
        if document != self._recorded:
            self._disk.write(document)
            self._recorded = document

    def _compose(self, state: State) -> RunRecord:
        with self._searching:
            sweep = self._search.record()
            sweep["trials"] = [trial.copy() for trial in sweep["trials"]]
        progress: Progress = {}
        for trial in sweep["trials"]:
            if trial["name"] == sweep["best"] and trial["score"] is not None:
                progress = {"global_step": trial["step"], "metrics": {sweep["metric"]: trial["score"]}}
        hosts = self._scheduler.hosts
        if gone := [
            f"{name} was left out: {host.why_left_out}." for name, host in hosts.items() if host.why_left_out
        ]:
            progress["warnings"] = gone
        left = [
            trial["name"] + (f" (which needs {trial['host']})" if trial["host"] else "")
            for trial in sweep["trials"]
            if trial["state"] == "stopped"
        ]
        if state.outcome == "succeeded" and left:
            progress["warnings"] = [*gone, f"Not finished: {', '.join(left)}. Deploy again to resume."]
        waits = self._scheduler.wants_any and state.phase in ("queued", "running")
        document = record.compose(self._plan, self._launch, self._began_at, state, Seen(0, {}), {}, progress)
        return document | {
            "keeper": self._run.host,
            "chief": self._run.host,
            "queued_at": document["started_at"],
            "waiting": self._scheduler.waiting() if waits else None,
            "absent_hosts": self._scheduler.absent_hosts(),
            "sweep": sweep,
        }
