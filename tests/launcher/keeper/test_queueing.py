"""The state machine, for a run that its keeper places."""

from dataclasses import replace
from signal import SIGTERM

import pytest

from launcher._keeper.machine import START_UP, Exit, Fault, Rules, Seen, Signal, State, advance

RULES = Rules({"worker-0": "a", "worker-1": "b"}, built_in=False, restarts=0, began_at=0, queues=True)
RUNNING = State("running", 10, placed_at=10)


def after_a_crash(at, taken, rules=RULES):
    state, _ = advance(rules, RUNNING, Seen(at, {"worker-0": None, "worker-1": Exit(1, at)}))
    ended = {"worker-0": Exit(-SIGTERM, at + 1), "worker-1": Exit(1, at)}
    return advance(rules, state, Seen(at + 1, ended, taken=taken))[0]


@pytest.mark.parametrize(
    ("seen", "phase", "outcome"),
    [
        ({}, "queued", None),
        ({"is_placed": True}, "starting", None),
        ({"stop_requested": True}, "ended", "stopped"),
        ({"cannot_fit": Fault("b is gone", 5)}, "ended", "failed"),
    ],
)
def test_it_waits_until_it_is_placed_or_stopped_or_cannot_fit(seen, phase, outcome):
    state, commands = advance(RULES, State("queued", 0), Seen(5, {}, **seen))
    assert (state.phase, state.outcome, commands) == (phase, outcome, [])


def test_a_crash_at_the_start_costs_no_restart_if_a_stranger_has_the_gpu():
    state = after_a_crash(20, "GPU 0 of b")
    assert (state.phase, state.outcome, state.restarts, state.attempt) == ("queued", None, 0, 1)
    assert "Someone else took GPU 0 of b" in state.fault.cause


def test_that_holds_for_a_worker_that_could_restart_alone():
    state = after_a_crash(20, "GPU 0 of b", replace(RULES, restarts=3, restarts_workers_alone=True))
    assert (state.phase, state.restarts) == ("queued", 0)


def test_it_does_not_judge_such_a_crash_before_the_hosts_have_looked():
    assert after_a_crash(20, None).phase == "halting"
    assert after_a_crash(20, "").outcome == "failed"


def test_a_later_crash_is_an_ordinary_fault_and_the_restart_is_placed_anew():
    assert after_a_crash(11 + START_UP, "GPU 0 of b").outcome == "failed"
    rules = replace(RULES, restarts=1)
    state, _ = advance(rules, after_a_crash(11 + START_UP, None, rules), Seen(1000, {}))
    assert (state.phase, state.restarts) == ("queued", 1)


def test_it_gives_way_to_a_stranger_who_was_first_on_the_gpu():
    taken = Seen(12, {"worker-0": None, "worker-1": None}, taken="GPU 0 of a")
    state, commands = advance(RULES, RUNNING, taken)
    assert commands == [Signal("worker-0", SIGTERM), Signal("worker-1", SIGTERM)]
    state, _ = advance(RULES, state, replace(taken, tasks=dict.fromkeys(taken.tasks, Exit(-SIGTERM, 13))))
    assert (state.phase, state.restarts, state.gives_way) == ("queued", 0, False)
