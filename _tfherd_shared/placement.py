"""Which hosts and GPUs a waiting run gets. Pure; docs/many-runs.md has the rules.

Each host works out its `offer` to a run, and the run's keeper calls `place` with all offers. Hosts agree on
which run is oldest, and that one is offered all that is free. So no two runs can wait for each other.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from _tfherd_shared.claims import Claims, Wish
from _tfherd_shared.records import Document

CALM_SECONDS = (3.0, 8.0)  # the range of the random wait for a GPU that a stranger has left
LAG_SECONDS = 3.0  # for which nvidia-smi may still show the load of a task that has ended

Offers = Mapping[str, Sequence[int]]  # by host: GPUs, the best first, or else the numbers of slots


@dataclass(frozen=True)
class Candidate:
    """A host that may get workers."""

    host: str
    machine: str  # several hosts of an inventory may be one
    gpus: list[int]  # that the run may use, the best first
    slots: int = 0  # in place of GPUs
    models: list[str] = field(default_factory=list)  # of those GPUs
    workers: int = 0  # if the inventory fixes their number
    given: list[int] = field(default_factory=list)  # if it fixes their GPUs too, which may then repeat
    shares_gpus: bool = False


@dataclass(frozen=True)
class Demand:
    candidates: list[Candidate]
    gpus_per_worker: int
    workers: int = 0  # on any of the candidates; 0 for those that the inventory fixes
    ps: list[str] = field(default_factory=list)
    needs_ps: bool = False  # so that the chief's host gets one if no other can
    has_evaluator: bool = False
    min_workers: int = 0  # 0 if it needs all
    spreads_ps: bool = False  # in place of that, as the built-in trainer can

    @classmethod
    def of(cls, document: Document) -> Self:
        return replace(cls(**document), candidates=[Candidate(**each) for each in document["candidates"]])

    @property
    def all_workers(self) -> int:
        return self.workers or sum(each.workers for each in self.candidates)

    def share(self, candidate: Candidate) -> int:
        """The GPUs, or the slots, that one worker takes there."""
        return self.gpus_per_worker if candidate.gpus else 1

    def in_words(self, chief: str | None = None) -> str:
        def devices(candidate: Candidate, workers: int) -> str:
            count = len(candidate.gpus) if candidate.given else workers * self.share(candidate)
            return f"{count} {'GPU' if candidate.gpus else 'slot'}{'s' * (count > 1)}"

        if 0 < self.min_workers < self.all_workers:
            whole = replace(self, min_workers=0).in_words(chief)
            return f"{whole} (or room for {self.min_workers} of its {self.all_workers} workers)"
        if not self.workers:
            return " and ".join(f"{devices(each, each.workers)} on {each.host}" for each in self.candidates)
        kinds = " or ".join(sorted({devices(each, self.workers) for each in self.candidates}))
        if chief:
            return f"{kinds}{', the first' * (self.workers > 1)} on {chief}, which has its results"
        hosts = len(self.candidates)
        return f"{kinds} on {f'any of {hosts} hosts' if hosts > 1 else self.candidates[0].host}"


@dataclass(frozen=True)
class Placed:
    name: str
    host: str
    gpus: list[int]


def most_wanted(demand: Demand, candidate: Candidate, chief: str | None = None) -> int:
    """Of that host's GPUs or slots, by one run whose chief may be bound to a host."""
    if candidate.given:
        return 0 if candidate.shares_gpus else len(candidate.gpus)
    workers = candidate.workers or demand.workers - (chief not in (None, candidate.host))
    return min(workers, len(everything(candidate)) // demand.share(candidate)) * demand.share(candidate)


def everything(candidate: Candidate) -> list[int]:
    return candidate.gpus or list(range(candidate.slots))


def rivals(candidate: Candidate, ticket: str, claims: Claims) -> list[Wish]:
    """The older runs that wait for the same."""
    return [
        wish
        for wish in claims.wishes
        if wish.ticket < ticket
        and wish.most
        and ({*wish.gpus} & {*candidate.gpus} if wish.gpus or candidate.gpus else wish.host == candidate.host)
    ]


def uncalled(free: Iterable[int], wishes: Iterable[Wish], calming: Collection[int] = ()) -> list[int]:
    """The GPUs that are left when each wish, the oldest first, has had as many as it can use."""
    left = list(free)
    for wish in sorted(wishes):
        called = sorted((gpu for gpu in wish.gpus if gpu in left), key=calming.__contains__)[: wish.most]
        left = [gpu for gpu in left if gpu not in called]
    return left


def offer(
    candidate: Candidate, ticket: str, claims: Claims, idle: Collection[int], calming: Collection[int] = ()
) -> list[int]:
    """`claims` are all on that machine, the run's own too. `calming` are among the `idle` GPUs."""
    if not candidate.gpus:
        # An older run's inventory may give the host fewer slots, so none is known to be spare.
        held = claims.slots.count(candidate.host)
        return [] if rivals(candidate, ticket, claims) else list(range(candidate.slots - held))
    if candidate.shares_gpus and candidate.given:
        return candidate.gpus
    older = [wish for wish in claims.wishes if wish.ticket < ticket]
    left = {*uncalled((gpu for gpu in idle if gpu not in claims.gpus), older, calming)}
    if not candidate.shares_gpus:
        return [gpu for gpu in candidate.gpus if gpu in left and gpu not in calming]
    # Any of the busy ones may be the next that an older run gets.
    awaited = {gpu for wish in older if wish.most for gpu in wish.gpus}
    busy = [gpu for gpu in candidate.gpus if gpu not in {*idle, *claims.gpus, *awaited}]
    return [*(gpu for gpu in candidate.gpus if gpu in left), *busy]


def place(
    demand: Demand, offers: Offers, chief: str | None = None, earlier: Collection[str] = ()
) -> list[Placed] | None:
    """All tasks in start order, or none. Hosts that make no offer, not even an empty one, are down.

    `chief` is the host that has the run's results. Of equal hosts, the `earlier` ones are taken.
    With `min_workers`, it has as many workers as there is room for.
    """
    workers = _the_most(demand, offers, chief, earlier) if demand.workers else _as_fixed(demand, offers)
    if len(workers) < (demand.min_workers or demand.all_workers):
        return None
    first, ps = workers[0][0], [host for host in demand.ps if host in offers]
    if demand.min_workers:
        ps = _with_lost_ps(demand.ps, ps, [host for host, _ in workers])
    elif ps != demand.ps and not demand.workers:
        return None
    ps = ps or (spread_ps([host for host, _ in workers]) if demand.spreads_ps else [first] * demand.needs_ps)
    evaluates = demand.has_evaluator and bool(ps or not demand.spreads_ps)
    return [
        *(Placed(f"ps-{index}", host, []) for index, host in enumerate(ps)),
        *(Placed(f"worker-{index}", host, gpus) for index, (host, gpus) in enumerate(workers)),
        *[Placed("evaluator-0", first, [])] * evaluates,
    ]


def spread_ps(hosts_of_workers: Sequence[str]) -> list[str]:
    """One on each worker's host, so that no link carries more than in a ring. One worker needs none."""
    return list(dict.fromkeys(hosts_of_workers)) if len(hosts_of_workers) > 1 else []


def could_fit(demand: Demand, hosts: Collection[str], chief: str | None = None) -> bool:
    return bool(if_idle(demand, hosts, chief))


def if_idle(demand: Demand, hosts: Collection[str], chief: str | None = None) -> list[Placed]:
    """On these hosts, if nobody else used them."""
    offers = {each.host: everything(each) for each in demand.candidates}
    return place(demand, {host: offers.get(host, []) for host in hosts}, chief) or []


def size(demand: Demand, tasks: Sequence[Placed]) -> tuple[int, int]:
    """Of two placements, the larger has more workers, or else more ps on their own hosts."""
    at_home = sum(task.host == host for task, host in zip(tasks, demand.ps, strict=False))
    return sum(task.name.startswith("worker") for task in tasks), at_home


def lacking(demand: Demand, candidate: Candidate, tasks: Sequence[Placed]) -> int:
    """Of that host's GPUs or slots, how many more a run could use that has these tasks."""
    own = sum(task.name.startswith("worker") and task.host == candidate.host for task in tasks)
    if candidate.given:
        return 0 if own else most_wanted(demand, candidate)
    share, missing = demand.share(candidate), demand.all_workers - size(demand, tasks)[0]
    return min(most_wanted(demand, candidate) - own * share, missing * share)


def with_those_of(offers: Offers, tasks: Iterable[Placed]) -> dict[str, list[int]]:
    """What the offers would be if these tasks gave up their share."""
    more = {host: list(free) for host, free in offers.items()}
    for task in (task for task in tasks if task.name.startswith("worker") and task.host in more):
        free = more[task.host]
        free += [gpu for gpu in task.gpus if gpu not in free] if task.gpus else [len(free)]
    return more


def without(demand: Demand, offers: Offers, tasks: Iterable[Placed]) -> dict[str, list[int]]:
    """What is left of the offers once these tasks have their share."""
    left = {host: list(free) for host, free in offers.items()}
    by_host = {each.host: each for each in demand.candidates}
    for task in (task for task in tasks if task.name.startswith("worker")):
        if not task.gpus:
            left[task.host].pop()
        for other in demand.candidates:
            if other.gpus and other.host in left and other.machine == by_host[task.host].machine:
                left[other.host] = [gpu for gpu in left[other.host] if gpu not in task.gpus]
    return left


class Idleness:
    """One machine's GPUs over time. Strangers may be queueing too, so what one has left must wait."""

    def __init__(self, uniform: Callable[[float, float], float]) -> None:
        self._uniform = uniform
        self._claimed: frozenset[int] = frozenset()
        self._noted_at = 0.0
        self._released_at: dict[int, float] = {}
        self._calm_at: dict[int, float] = {}
        self.strangers: set[int] = set()
        self.idle: set[int] = set()

    def note_claims(self, now: float, claimed: frozenset[int]) -> bool:
        """Returns whether a GPU has been released."""
        released, self._claimed = self._claimed - claimed, claimed
        # After a long time without news, the release may be long past, and the load a stranger's.
        self._released_at |= dict.fromkeys(released, min(now, self._noted_at + LAG_SECONDS))
        self._noted_at = now
        self.idle -= claimed
        self.strangers -= claimed  # whoever has claimed it has waited already
        return bool(released)

    def note_look(self, now: float, is_idle: Mapping[int, bool]) -> None:
        self.idle = {gpu for gpu in is_idle if is_idle[gpu]} - self._claimed
        for gpu in self.idle & self.strangers:
            self._calm_at[gpu] = now + self._uniform(*CALM_SECONDS)
        busy = is_idle.keys() - self.idle - self._claimed
        self.strangers = (busy - self._lagging(now)) | (self.strangers - self.idle)

    def calming(self, now: float) -> set[int]:
        return {gpu for gpu in self.idle if now < self._calm_at.get(gpu, now)}

    def is_changing(self, now: float) -> bool:
        """So that it is worth looking often."""
        return bool(self.calming(now) or self._lagging(now) - self.idle - self._claimed)

    def _lagging(self, now: float) -> set[int]:
        return {gpu for gpu, at in self._released_at.items() if now - at < LAG_SECONDS}


_Worker = tuple[str, list[int]]  # its host and GPUs


def _with_lost_ps(wanted: list[str], up: list[str], of_workers: list[str]) -> list[str]:
    """Each goes to the worker's host that has the fewest. Their number stays, and so a script's shards."""
    used = list(up)
    for index, host in enumerate(wanted):
        if host not in up:
            used.insert(index, min(of_workers, key=used.count))
    return used


def _as_fixed(demand: Demand, offers: Offers) -> list[_Worker]:
    """Those of the inventory's workers that there is room for; but none without the chief."""
    found: dict[str, list[_Worker]] = {}
    taken: set[tuple[str, int]] = set()
    # Those with the least choice first, since hosts may be one machine.
    for each in sorted(demand.candidates, key=lambda each: (not each.given, len(each.gpus))):
        free = list(offers.get(each.host, ()))
        if each.gpus and not each.given:
            free = [gpu for gpu in free if (each.machine, gpu) not in taken]
        if each.given:
            chosen = each.given if {*each.given} <= {*free} else []
        else:
            chosen = sorted(free[: min(each.workers, len(free) // demand.share(each)) * demand.share(each)])
        taken |= {(each.machine, gpu) for gpu in chosen if each.gpus}
        found[each.host] = _workers(demand, each, chosen)
    workers = [worker for each in demand.candidates for worker in found[each.host]]
    return workers if found[demand.candidates[0].host] else []


def _the_most(demand: Demand, offers: Offers, chief: str | None, earlier: Collection[str]) -> list[_Worker]:
    room = sum(len(offers.get(each.host, ())) // demand.share(each) for each in demand.candidates)
    counts = range(min(demand.workers, room), (demand.min_workers or demand.workers) - 1, -1)
    found = (_anywhere(replace(demand, workers=count), offers, chief, earlier) for count in counts)
    return next(filter(None, found), [])


def _anywhere(demand: Demand, offers: Offers, chief: str | None, earlier: Collection[str]) -> list[_Worker]:
    """With the fewest workers on a CPU, then on the fewest hosts, then on the fewest models of GPU."""
    candidates = sorted(demand.candidates, key=lambda each: (each.host != chief, each.host not in earlier))
    models = {
        (each.host, gpu): name
        for each in candidates
        for gpu, name in zip(each.gpus, each.models, strict=False)
    }
    free: dict[str, list[int]] = {}
    seen: set[tuple[str, int]] = set()
    for each in candidates:
        offered = offers.get(each.host, ())
        free[each.host] = [one for one in offered if not (each.gpus and (each.machine, one) in seen)]
        seen |= {(each.machine, gpu) for gpu in offered if each.gpus}

    def of_one_model(model: str) -> Offers:
        return {host: [gpu for gpu in free[host] if models.get((host, gpu)) == model] for host in free}

    def cost(workers: list[_Worker]) -> tuple[int, int, int, int]:
        hosts = {host for host, _ in workers}
        kinds = {models.get((host, gpu)) for host, gpus in workers for gpu in gpus}
        return sum(not gpus for _, gpus in workers), len(hosts), len(kinds), len(hosts - {*earlier})

    choices = [*map(of_one_model, dict.fromkeys(models.values())), free]
    found = (_on_few_hosts(demand, candidates, each, chief) for each in choices)
    return min(filter(None, found), key=cost, default=[])


def _on_few_hosts(
    demand: Demand, candidates: list[Candidate], free: Offers, chief: str | None
) -> list[_Worker]:
    room = {each.host: _workers(demand, each, free[each.host]) for each in candidates}
    workers = room.pop(chief, [])[: demand.workers] if chief else []
    if chief and not workers:
        return []
    while lacking := demand.workers - len(workers):
        hosts = [host for host in room if room[host]]
        if not hosts:
            return []
        best = max(hosts, key=lambda host: (bool(room[host][0][1]), min(len(room[host]), lacking)))
        workers += room.pop(best)[:lacking]
    return workers


def _workers(demand: Demand, candidate: Candidate, free: Sequence[int]) -> list[_Worker]:
    share = demand.share(candidate)
    return [
        (candidate.host, list(free[start : start + share]) if candidate.gpus else [])
        for start in range(0, len(free) - share + 1, share)
    ]
