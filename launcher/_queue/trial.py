"""The keeper's loop for one trial of a sweep. It runs in a thread of the sweep's keeper."""

import copy
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Literal

from _tfherd_shared.records import Document, HostPlan, RunRecord, Trial
from _tfherd_shared.spares import age_of
from launcher._keeper.machine import Fault, Seen, State
from launcher._keeper.remote import NoAnswer
from launcher._keeper.spare import copier
from launcher._queue.host import Host
from launcher._queue.queued import QueuedKeeper
from launcher._queue.scheduler import Scheduler
from launcher._store.run_folder import RunFolder
from launcher._sweep.search import Search

_OUTCOMES: dict[str | None, Literal["succeeded", "failed", "pruned"]] = {
    "succeeded": "succeeded",
    "failed": "failed",
    "stopped": "pruned",
}


class TrialKeeper(QueuedKeeper):
    _seconds_between_looks = 1.5  # many may run at once, but a freed GPU is to be in use within 3 s

    def __init__(
        self,
        sweep: RunFolder,
        scheduler: Scheduler,
        search: Search,
        searching: threading.RLock,
        trial: Trial,
        sweep_is_ending: Callable[[], bool],
    ) -> None:
        """`search` and `trial` are touched only under `searching`."""
        self._search, self._searching, self._trial = search, searching, trial
        self._sweep_is_ending, self._is_pruned = sweep_is_ending, False
        with searching:
            self._texts, about = search.texts(trial), search.record()
        self._judged_by = (about["metric"], about["direction"])
        launch = sweep.launch()
        self._sweep_id = launch["id"]
        plan, chief, self._spare = _of_a_trial(sweep.plan(), trial["name"], self._texts), trial["host"], ""
        if chief and not self._may_be_on(scheduler.hosts.get(chief)):
            chief, self._spare = self._newest_spare(scheduler) or (chief, "")
        super().__init__(sweep, plan, launch, scheduler, chief)

    def _may_be_on(self, host: Host | None) -> bool:
        """Not if its host is gone, or has come back with an empty disk."""
        with suppress(NoAnswer):
            return bool(
                host and copier.ask(host.supervisor(None), self._trial["name"], "has_the_run")["returned"]
            )
        return True

    def _newest_spare(self, scheduler: Scheduler) -> tuple[str, str] | None:
        """Its host and folder."""
        found = []
        for name, host in scheduler.hosts.items():
            with suppress(NoAnswer):
                spares = copier.ask(host.supervisor(None), self._trial["name"], "held")["returned"]
                own = (each for each in spares if each["record"]["trial"]["sweep_id"] == self._sweep_id)
                found += [(age_of(each), name, each["folder"]) for each in own]
        return max(found)[1:] if found else None

    def _placement(self) -> Document:
        return super()._placement() | {"is_pruned": self._is_pruned}

    def _take_over_placement(self, saved: Document) -> None:
        super()._take_over_placement(saved)
        self._is_pruned = saved["is_pruned"]

    def _opening(self) -> Document:
        first_id = f"{self._sweep_id}-{self._trial['number']}"
        return {"id": first_id, "settings": self._texts, "spare": self._spare}

    def _is_stopped(self) -> bool:
        return self._is_pruned or self._sweep_is_ending()

    def _look_at_the_disk(self, is_last: bool = False) -> None:
        super()._look_at_the_disk(is_last)
        if self._has_started:
            # On a full disk the search goes on in memory.
            with self._searching, suppress(OSError):
                is_poor = self._search.report(self._trial, self._progress.get("global_step", 0), self._curve)
                self._is_pruned |= is_poor and not is_last

    def _end(self, state: State, seen: Seen) -> None:
        super()._end(state, seen)
        state = self.last_state
        cause = state.fault.cause if state.fault and state.outcome == "failed" else None
        has_lost_a_host = bool(cause and state.fault and state.fault.is_a_hosts)
        is_cut_off = has_lost_a_host or (state.outcome == "stopped" and not self._is_pruned)
        with self._searching, suppress(OSError):
            if not self._has_started or is_cut_off:
                self._search.note(self._trial, "stopped", self._trial["host"])
            else:
                outcome = _OUTCOMES[state.outcome]
                self._search.finish(self._trial, outcome, cause, self._progress.get("metrics", {}))
        self._saved_state.remove()

    def _compose(self, state: State, seen: Seen) -> RunRecord:
        trial = self._trial
        if (state.phase, state.outcome) == ("ended", "succeeded"):
            with self._searching:
                why = self._search.why_no_score(trial, self._progress.get("metrics", {}))
            state = replace(state, outcome="failed", fault=fault_of(why)) if why else state
        document = super()._compose(state, seen)
        with self._searching:
            standing: Literal["queued", "running"] = "queued" if state.phase == "queued" else "running"
            host = document["chief"] or trial["host"]
            if state.phase != "ended" and (standing, host) != (trial["state"], trial["host"]):
                with suppress(OSError):
                    self._search.note(trial, standing, host)
            document["trial"] = {
                "sweep": self._run.root.name,
                "sweep_id": self._sweep_id,
                "number": trial["number"],
                "settings": trial["settings"],
                "metric": self._judged_by[0],
                "direction": self._judged_by[1],
                "score": None if document["state"] == "failed" else trial["score"],
                "pruned": self._is_pruned and state.outcome == "stopped",
            }
        return document


def fault_of(cause: str) -> Fault:
    """The search words a cause to follow a colon."""
    return Fault(cause[0].upper() + cause[1:].rstrip("."), 0)


def _of_a_trial(sweeps: HostPlan, name: str, settings: dict[str, str]) -> HostPlan:
    plan = copy.deepcopy(sweeps)
    job, inputs = plan["to_repeat"]["job"], plan["inputs"]
    job |= {"name": name, "sweep": None, "on_end": [], "workers": job["workers"] or 1}
    inputs.pop("sweep", None)
    for key, text in settings.items():
        section, _, inner = key.partition(".")
        job[section][inner] = text
        if section == "args":
            inputs["args"][inner] = text
    return plan | {"name": name}
