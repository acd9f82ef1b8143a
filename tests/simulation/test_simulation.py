"""A share of the faults of `make simulation`, and the proof that each of its checks can fail."""

from collections import Counter
from dataclasses import replace

import pytest

from _tfherd_shared import placement
from launcher._keeper import machine, patience
from launcher._keeper.loop import Keeper
from launcher._keeper.saved_state import SavedState
from launcher._queue.remote_disk import RemoteDisk
from launcher._supervisor import crontab, tasks
from tests.simulation import checks
from tests.simulation.world import outcomes

TAKE_OVER = Keeper._take_over


def test_no_fault_breaks_a_promise():
    happened = Counter()
    for seed, outcome in enumerate(outcomes(range(50))):
        assert not outcome.broken, f'See it by: make simulation ARGS="--seed {seed}"'
        happened += outcome.counts
    wanted = {"plain runs", "queued runs", "sweeps", "faults during recovery", "runs that succeeded"}
    assert wanted | {"killed keepers", "killed tunnels", "reboots", "lost hosts"} <= {*happened}


def test_a_seed_gives_one_story():
    once, again = ([each.story for each in outcomes(range(first, 9))] for first in (6, 7))
    assert once[1:] == again != once[:2]


def as_after_a_crash(keeper, saved):
    return replace(TAKE_OVER(keeper, saved), restarts=saved.state.restarts + 1)


def blaming_the_tasks(run, names):
    return {name: {"code": 1, "diagnosis": ["", False, ""]} for name in names}


@pytest.mark.parametrize(
    ("promise", "shape", "owner", "name", "faulty"),
    [
        (checks.RESULTS, "usual", RemoteDisk, "has_results", lambda self: False),
        (checks.ONCE, "usual", placement, "offer", lambda host, *_: placement.everything(host)),
        (checks.LEFT, "usual", crontab, "forget", lambda *_: None),
        (checks.LEFT, "usual", patience, "gives_up", lambda *_: False),
        (checks.ENDS, "usual", machine, "_stall", lambda *_: None),
        (checks.CAUSE, "usual", tasks, "lost", blaming_the_tasks),
        (checks.GOES_ON, "usual", machine, "_may_restart", lambda *_: False),
        (checks.GOES_ON, "long", machine, "_with_earnings", lambda state, seen: state),
        (checks.COST, "usual", Keeper, "_take_over", as_after_a_crash),
        (checks.TIMELY, "timed", machine, "HOST_SILENCE", 90),
        (checks.GROWS, "timed", machine, "_may_grow", lambda *_: False),
        (checks.LOOP, "loop", machine, "_may_restart", lambda *_: True),
        (checks.ERRORS, "usual", SavedState, "read", lambda self: {"state": None}),
    ],
)
def test_a_faulty_rule_is_caught(monkeypatch, promise, shape, owner, name, faulty):
    monkeypatch.setattr(owner, name, faulty)
    assert any(promise in outcome.broken for outcome in outcomes(range(200), shape))
