"""Random machines, and random jobs for them."""

from dataclasses import replace
from random import Random

from _tfherd_shared.placement import Candidate, Demand


def hosts(random: Random) -> list[Candidate]:
    found = []
    for name in "abcd"[: random.randint(1, 4)]:
        count = random.choice([0, 1, 2, 2, 3, 4])
        models = random.choices(["T4", "V100"], [3, 1], k=count)
        found.append(Candidate(name, name, list(range(count)), 0 if count else random.randint(1, 4), models))
        if count > 1 and random.random() < 0.1:  # one machine under two names
            found.append(replace(found[-1], host=f"{name}2"))
    return found


def demand(random: Random, hosts: list[Candidate], is_fixed: bool) -> Demand:
    """From an inventory of its own, so that two runs may differ in what they may use of one host."""
    chosen = [_as_listed(random, host) for host in random.sample(hosts, random.randint(1, len(hosts)))]
    share = random.choice([1, 1, 1, 2])
    ps = [host.host for host in random.sample(chosen, random.randint(0, 1))]
    if is_fixed:
        return Demand([_with_workers(random, host, share) for host in chosen], share, ps=ps)
    workers = random.choice([1, 1, 2, 2, 3, 4])
    return Demand(chosen, share, workers, ps * (workers > 1), needs_ps=workers > 1)


def _as_listed(random: Random, host: Candidate) -> Candidate:
    if not host.gpus:
        return replace(host, slots=random.randint(1, 4)) if random.random() < 0.3 else host
    count = random.randint(1, len(host.gpus)) if random.random() < 0.3 else len(host.gpus)
    gpus = random.sample(host.gpus, count)
    models = [host.models[gpu] for gpu in gpus]
    return replace(host, gpus=gpus, models=models, shares_gpus=random.random() < 0.05)


def _with_workers(random: Random, host: Candidate, share: int) -> Candidate:
    if not host.gpus:
        return replace(host, workers=host.slots)
    workers = random.randint(1, max(1, len(host.gpus) // share))
    # Two names of one machine that name one GPU would share it on purpose.
    if len(host.gpus) < share or host.host != host.machine or random.random() < 0.7:
        return replace(host, workers=workers)
    named = host.gpus[: workers * share]
    return replace(host, workers=workers, gpus=named, given=named, shares_gpus=False)
