"""A share of the schedules of `make schedules`, and the proof that each of their checks can fail."""

from collections import Counter
from dataclasses import replace

import pytest

from _tfherd_shared import placement
from launcher._keeper import machine
from tests.schedules import checks, keepers
from tests.schedules.world import World

OFFER, PLACE, ADVANCE = placement.offer, placement.place, machine.advance


def test_no_schedule_breaks_a_promise():
    happened = Counter()
    for seed in range(300):
        world = World(seed).play()
        assert not world.checks.broken, f'See it by: make schedules ARGS="--seed {seed}"'
        happened += world.counts
    rare = {"stale offers", "GPUs lost at the start", "keepers killed", "hosts lost", "sweeps", "stops"}
    assert rare | {"starts after a stranger", "claims beside an earlier run that waits"} <= {*happened}


def test_a_seed_gives_one_schedule():
    assert World(7).play().story == World(7).play().story != World(8).play().story


def ignoring(**what):
    return lambda host, ticket, claims, *more: OFFER(host, ticket, replace(claims, **what), *more)


def in_an_order_of_each_hosts_own(host, ticket, claims, *more):
    if host.machine not in "ac":
        return OFFER(host, ticket, claims, *more)
    later = tuple(replace(wish, ticket="") for wish in claims.wishes if wish.ticket > ticket)
    return OFFER(host, ticket, replace(claims, wishes=later), *more)


def with_a_worker_less(demand, *more):
    return PLACE(replace(demand, workers=demand.workers - (demand.workers > 1)), *more)


def charging_for_giving_way(rules, state, seen):
    after, commands = ADVANCE(rules, state, seen)
    return replace(after, restarts=after.restarts + after.requeues - state.requeues), commands


@pytest.mark.parametrize(
    ("promise", "module", "name", "faulty"),
    [
        (checks.ONCE, placement, "offer", ignoring(slots=())),
        (checks.ONCE, placement, "offer", lambda host, *more: host.gpus or OFFER(host, *more)),
        (checks.ORDER, placement, "offer", ignoring(wishes=())),
        (checks.ORDER, keepers, "next_ticket", lambda now, waiting, name: f"{int(now * 1000):015}-{name}"),
        (checks.STARVATION, placement, "offer", ignoring(wishes=())),
        (checks.DEADLOCK, placement, "offer", in_an_order_of_each_hosts_own),
        (checks.WHOLE, placement, "place", with_a_worker_less),
        (checks.CALM, placement, "CALM_SECONDS", (0, 0)),
        (checks.RESTARTS, machine, "advance", charging_for_giving_way),
    ],
)
def test_a_faulty_rule_is_caught(monkeypatch, promise, module, name, faulty):
    monkeypatch.setattr(module, name, faulty)
    assert any(promise in World(seed).play().checks.broken for seed in range(300))
