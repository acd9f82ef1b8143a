"""A waiting run's agent on one host: it watches the GPUs and the other runs, makes offers, and claims."""

import math
import random
import subprocess
import time
from pathlib import Path

from _tfherd_shared import locks, nvidia, placement
from _tfherd_shared.claims import Claims, Wish
from _tfherd_shared.placement import Candidate, Demand, Idleness
from _tfherd_shared.sections import sections
from launcher._queue.host import Offer, Wanted
from launcher._store import claims
from launcher._store.run_folder import RunFolder
from launcher._supervisor import processes

_COMMON = Path(__file__).parents[1] / "scripts/common.sh"
_SECONDS_BETWEEN_LOOKS = 5.0  # nvidia-smi is slow, and runs may be many
_SECONDS_FAR_BACK = 30.0  # in the queue
_SECONDS_OF_FRESHNESS = 0.4
_SECONDS_OF_FULL_DISK = 60.0  # after which no run waits for this host


class Claimant:
    """For one thread."""

    def __init__(self, run: RunFolder) -> None:
        plan, launch = run.plan(), run.launch()
        demand, queue = Demand.of(plan["queue"]["demand"]), plan["queue"]
        self._run, self._launch, self._ticket = run, launch["launch"], launch["ticket"]
        self._first_port = queue["first_ports"][run.host]
        own = (each for each in demand.candidates if each.host == run.host)
        self._candidate = next(own, Candidate(run.host, "", []))
        self._most = placement.most_wanted(demand, self._candidate, queue["chief"])
        self._held = {0: Claims(ports=frozenset([plan["supervisors"][run.host]["port"]]))}  # by number
        self._published: Claims | None = None
        self._runs: dict[Path, Claims] = {}  # by `live` file, ours too
        self._gpus: dict[int, nvidia.Gpu] = {}
        self._idleness = Idleness(random.SystemRandom().uniform)
        self._looked_at = self._listed_at = -math.inf
        self._processes = ""
        self._failing_since: float | None = None

    def publish(self) -> None:
        wish = Wish(self._ticket, self._most, tuple(self._candidate.gpus), self._run.host)
        ours = sum(self._held.values(), Claims(wishes=(wish,) if self._most else ()))
        if ours != self._published:
            claims.publish(self._run, self._launch, ours)
            self._published = ours

    def offer(self, wanted: Wanted) -> Offer:
        gone = {number for number in self._held if 0 < number <= wanted["latest"]} - {*wanted["held"]}
        self._held = {number: each for number, each in self._held.items() if number not in gone}
        self._most = min(wanted["most"], len(placement.everything(self._candidate)))
        if why := self._why_unfit():
            return {"free": [], "ahead": [], "obstacles": [why], "is_changing": False, "why_unfit": why}
        if not self._most:
            self._looked_at = -math.inf
            free = self._candidate.gpus if self._candidate.shares_gpus and self._candidate.given else []
            return {"free": free, "ahead": [], "obstacles": [], "is_changing": False}
        was_released = self._read_claims()
        self._look(0 if was_released and self._is_near_its_turn() else self._seconds_between_looks())
        others = [each for live, each in self._runs.items() if live != self._run.live]
        return {
            "free": self._free(),
            "ahead": self._ahead(),
            "obstacles": self._obstacles(),
            "is_changing": self._idleness.is_changing(time.monotonic())
            or any(each.gpus or each.slots for each in others)
            or bool(self._ahead()),
        }

    def claim(self, number: int, gpus: list[int], slots: int, ports: int) -> list[int]:
        """Returns that many ports; or none, if the GPUs or slots are no longer to be had."""
        self._look(_SECONDS_OF_FRESHNESS if gpus else math.inf)  # which can be long, so not under the lock
        with locks.held(self._run.root.parents[1] / "claims.lock"):
            self._read_claims(of_all_runs=True)
            free = self._free()
            if not {*gpus} <= {*free} or slots > len(free):
                return []
            found = claims.free_ports(self._first_port, self._all_claims().ports, ports)
            self._held[number] = Claims(frozenset(found), frozenset(gpus), (self._run.host,) * slots)
            self.publish()
        self._read_claims()
        return found

    def holds(self, number: int) -> bool:
        return number in self._held

    def busy(self, gpus: list[int]) -> list[int]:
        """Those of our GPUs that are in use, though our tasks have ended."""
        self._ask_nvidia()
        found = [index for index in gpus if index in self._gpus and not self._gpus[index].idle]
        return [] if self._candidate.shares_gpus else found

    def intruded(self, gpus: list[int], mark: bytes, leaders: list[int]) -> list[int]:
        """Those of our GPUs that a stranger has reached before our tasks."""
        if time.monotonic() - self._listed_at > _SECONDS_BETWEEN_LOOKS / 2:
            self._processes = _ask("show_gpu_processes").get("gpu_processes", "")
            self._listed_at = time.monotonic()
        users = {
            index: nvidia.users(self._gpus[index], self._processes) for index in gpus if index in self._gpus
        }
        found = [
            index
            for index, pids in users.items()
            if pids and all(processes.is_a_strangers(pid, mark, leaders) for pid in pids)
        ]
        # In a container, nvidia-smi gives the ids of another namespace.
        return [] if self._candidate.shares_gpus or (found and processes.has_opened_a_gpu(mark)) else found

    def _why_unfit(self) -> str:
        """It publishes, too. While that fails, its own earlier claims stand in the run's way."""
        try:
            self.publish()
            self._failing_since, why = None, ""
        except OSError as error:
            self._failing_since = self._failing_since or time.monotonic()
            has_lasted = time.monotonic() - self._failing_since > _SECONDS_OF_FULL_DISK
            why = f"its disk is full or failing ({error.strerror})" * has_lasted
        return self._run.why_lost() or why

    def _seconds_between_looks(self) -> float:
        if not self._is_near_its_turn():
            return _SECONDS_FAR_BACK
        is_changing = self._idleness.is_changing(time.monotonic())
        return _SECONDS_OF_FRESHNESS if is_changing else _SECONDS_BETWEEN_LOOKS

    def _is_near_its_turn(self) -> bool:
        """Whether the older runs would leave it a GPU, if all were free."""
        rivals = placement.rivals(self._candidate, self._ticket, self._all_claims())
        return not self._candidate.gpus or bool(placement.uncalled(self._candidate.gpus, rivals))

    def _read_claims(self, of_all_runs: bool = False) -> bool:
        """Returns whether a GPU has been released. A run that is new here shows at the next look."""
        files = claims.live_files(self._run.root.parent) if of_all_runs else {*self._runs, self._run.live}
        self._runs = claims.read(files)
        return self._idleness.note_claims(time.monotonic(), self._all_claims().gpus)

    def _look(self, oldest: float) -> None:
        if time.monotonic() - self._looked_at < oldest:
            return
        self._read_claims(of_all_runs=True)
        if {*self._candidate.gpus} - self._all_claims().gpus:
            self._ask_nvidia()
            is_idle = {index: gpu.idle and not gpu.out_of_order for index, gpu in self._gpus.items()}
            self._idleness.note_look(time.monotonic(), is_idle)
        self._looked_at = time.monotonic()

    def _ask_nvidia(self) -> None:
        found = _ask("show_gpus")
        listed = nvidia.parse(*(found.get(name, "") for name in ("gpus", "computing", "gpu_modes")))
        self._gpus = {gpu.index: gpu for gpu in listed}

    def _all_claims(self) -> Claims:
        return sum(self._runs.values(), Claims())

    def _free(self) -> list[int]:
        idle, calming = self._idleness.idle, self._idleness.calming(time.monotonic())
        held = self._all_claims()
        if self._candidate.given:  # on purpose, another host of this run and machine may have the same
            others = (each for live, each in self._runs.items() if not live.is_relative_to(self._run.root))
            held = sum(others, Claims())
            idle = idle | (self._all_claims().gpus - held.gpus)
        return placement.offer(self._candidate, self._ticket, held, idle, calming)

    def _ahead(self) -> list[str]:
        return sorted(
            _name(live)
            for live, each in self._runs.items()
            if placement.rivals(self._candidate, self._ticket, each)
        )

    def _obstacles(self) -> list[str]:
        candidate, found = self._candidate, []
        if not candidate.gpus:
            holders = sorted(_name(live) for live, each in self._runs.items() if candidate.host in each.slots)
            return [f"its worker slots are held by {', '.join(holders)}"] if holders else []
        unclaimed = {*candidate.gpus} - self._all_claims().gpus
        by_cause = {f"held by {_name(live)}": {*each.gpus} for live, each in sorted(self._runs.items())}
        if not candidate.shares_gpus:
            by_cause["used by someone else"] = unclaimed & self._idleness.strangers
            by_cause["just left by someone else"] = self._idleness.calming(time.monotonic())
            by_cause["not shown by nvidia-smi"] = unclaimed - self._gpus.keys()
        for cause, gpus in by_cause.items():
            if ours := sorted(gpus & {*candidate.gpus}):
                found.append(f"GPU {','.join(map(str, ours))} {cause}")
        return found


def _name(live: Path) -> str:
    return live.parents[2].name


def _ask(function: str) -> dict[str, str]:
    """supervisord reaps every child, so the exit code is not to be had."""
    argv = ["/bin/sh", "-c", f'. "$0"; {function}', str(_COMMON)]
    done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", check=False)
    return sections(done.stdout)
