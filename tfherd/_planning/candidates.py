"""What a run that its keeper places may use, and needs. Pure."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from _tfherd_shared import placement
from _tfherd_shared.claims import Claims
from _tfherd_shared.placement import Candidate, Demand
from _tfherd_shared.records import CHIEF
from tfherd._base import wording
from tfherd._base.errors import UserError
from tfherd._hosts.facts import Facts, RunOnHost
from tfherd._hosts.inventory import Cluster, Host
from tfherd._hosts.problems import Problem
from tfherd._job.schema import Job
from tfherd._planning import gpus
from tfherd._planning.addresses import machine_of

_LAST_TICKET = "9"


def demand_of(job: Job, cluster: Cluster, facts: Mapping[str, Facts]) -> Demand:
    chosen = {} if job._takes_any_hosts else _given(job, cluster, facts)
    workers = (job.workers or 1) if job._takes_any_hosts else 0
    several = (workers or len(cluster.workers)) > 1
    needs_ps = bool(cluster.ps or cluster.has_lost_its_ps) or (job.built_in and several)
    return Demand(
        [
            _candidate(job, cluster.hosts[host], facts[host], chosen.get(host, []))
            for host in dict.fromkeys(cluster.workers)
        ],
        job.gpus_per_worker,
        workers,
        cluster.ps,
        needs_ps,
        has_evaluator=cluster.has_evaluator and job.cluster != "flags" and (needs_ps or not job.built_in),
        min_workers=job.min_workers or 0,
        spreads_ps=job.built_in,
    )


def problems(job: Job, cluster: Cluster, facts: Mapping[str, Facts]) -> list[Problem]:
    """Those that no waiting would mend."""
    emptied = {host: _emptied(found) for host, found in facts.items()}
    if not job._takes_any_hosts:
        return gpus.choose(job, cluster, emptied, may_wait=False)[1]
    return [
        problem
        for name in dict.fromkeys(cluster.workers)
        for problem in _problems_of_one(job, cluster.hosts[name], emptied[name])
    ]


def refuse_what_never_fits(job: Job, demand: Demand, chief: str | None, left_out: Sequence[str] = ()) -> None:
    """`left_out` tells why there are no more hosts."""
    hosts = [*(each.host for each in demand.candidates), *demand.ps]
    key, least = ("min_workers", demand.min_workers) if demand.min_workers else ("workers", demand.workers)
    room = {
        each.host: each.workers or len(placement.everything(each)) // demand.share(each)
        for each in demand.candidates
    }
    if sum(room.values()) < least or (demand.workers and not placement.could_fit(demand, hosts, chief)):
        listed = ", ".join(f"{host}: {count}" for host, count in room.items())
        raise UserError(
            "".join(f"{line}\n" for line in left_out)
            + f"{job.name} {'cannot' if left_out else 'could never'} start: it needs "
            f"{wording.counted(least, 'worker')}, and the hosts have room for {sum(room.values())} even "
            f"when idle ({listed}).\nLower {key}, or add hosts. A host with no GPU has room for as many "
            "workers as its tfherd_workers says."
        )


def refuse_what_must_wait(job: Job, demand: Demand, facts: Mapping[str, Facts], chief: str | None) -> None:
    offers = _offers(demand, facts)
    if not placement.place(demand, offers, chief):
        free = {each.host: len(offers[each.host]) // demand.share(each) for each in demand.candidates}
        listed = ", ".join(f"{host}: {count}" for host, count in free.items())
        raise UserError(
            f"{job.name} needs {demand.in_words(chief)}, and too few workers are free ({listed}).\n"
            "Deploy with --wait to queue it; tfherd gpus shows who is using the GPUs."
        )


def chief_now(demand: Demand, facts: Mapping[str, Facts], preferred: str) -> str | None:
    """The chief's host, if the run could be placed at once."""
    tasks = placement.place(demand, _offers(demand, facts), earlier=[preferred]) or ()
    return next((task.host for task in tasks if task.name == CHIEF), None)


def _offers(demand: Demand, facts: Mapping[str, Facts]) -> dict[str, list[int]]:
    offers = {host: list[int]() for host in demand.ps}
    return offers | {each.host: _offer(each, facts[each.host]) for each in demand.candidates}


def _offer(candidate: Candidate, found: Facts) -> list[int]:
    """What the run holds itself is given up by a restart."""
    idle = {gpu.index for gpu in found.gpus if gpu.idle} | found.run.claims.gpus
    return placement.offer(candidate, _LAST_TICKET, found.other_claims, idle)


def _candidate(job: Job, host: Host, found: Facts, given: list[int]) -> Candidate:
    allowed = [*dict.fromkeys(given)] or _allowed(job, host, _emptied(found))
    models = {gpu.index: gpu.name for gpu in found.gpus}
    return Candidate(
        host.name,
        machine_of(host, found),
        allowed,
        slots=0 if allowed else host.settings.workers,
        models=[models.get(index, "") for index in allowed],
        workers=0 if job._takes_any_hosts else host.settings.workers,
        given=given,
        shares_gpus=host.settings.share_gpus,
    )


def _given(job: Job, cluster: Cluster, facts: Mapping[str, Facts]) -> dict[str, list[int]]:
    """Workers that share GPUs get just those that a plain deploy would give them."""
    now = gpus.choose(job, cluster, facts)[0]
    if_idle = gpus.choose(job, cluster, {host: _emptied(found) for host, found in facts.items()})[0]
    uses = Counter(
        (machine_of(cluster.hosts[host], facts[host]), gpu) for host, ids in if_idle.items() for gpu in ids
    )
    return {
        host: now[host] if cluster.hosts[host].settings.share_gpus else ids
        for host, ids in if_idle.items()
        if cluster.hosts[host].settings.share_gpus
        or any(uses[machine_of(cluster.hosts[host], facts[host]), gpu] > 1 for gpu in ids)
    }


def _allowed(job: Job, host: Host, emptied: Facts) -> list[int]:
    return [index for index, obstacle in gpus.obstacles(job, host, emptied).items() if not obstacle]


def _problems_of_one(job: Job, host: Host, emptied: Facts) -> Iterator[Problem]:
    """It must have room for one worker."""
    if len(_allowed(job, host, emptied)) < job.gpus_per_worker:
        alone = replace(host, settings=host.settings.model_copy(update={"workers": 1, "share_gpus": False}))
        one = Cluster({host.name: alone}, [], [host.name], False)
        yield from gpus.choose(job, one, {host.name: emptied}, may_wait=False)[1]


def _emptied(found: Facts) -> Facts:
    idle = (replace(gpu, used_mebibytes=0, busy_percent=0, computing=False) for gpu in found.gpus)
    return replace(found, gpus=tuple(idle), other_claims=Claims(), run=RunOnHost())
