"""Restarts that are earned back, lost hosts, growth, and a host's patience."""

import math
from dataclasses import replace
from signal import SIGTERM

import pytest

from launcher._keeper import machine, patience
from launcher._keeper.machine import ROOM_LASTS, STEADY, Exit, Rules, Seen, Signal, State, advance
from launcher._keeper.patience import Asked
from launcher._keeper.saves import Saves

RULES = Rules({"worker-0": "a", "worker-1": "b"}, built_in=True, restarts=3, began_at=0)
ELASTIC = replace(RULES, restarts=0, queues=True, outlives_hosts=True)
BOTH = dict.fromkeys(RULES.hosts_of_tasks)


def crashing(rules, lasts, step_at, attempts=20):
    """Each attempt `lasts` so long. `step_at` takes the seconds of all attempts, and of this one."""
    state, now = State("running", 0), 0
    for _ in range(attempts):
        for second in range(0, lasts, max(30, lasts // 100)):
            seen = Seen(now + second, BOTH, progress_at=now + second, step=step_at(now + second, second))
            state, _ = advance(rules, state, seen)
        now += lasts
        while state.phase not in ("starting", "ended"):
            state, _ = advance(rules, state, replace(seen, now=now, tasks=dict.fromkeys(BOTH, Exit(1, now))))
            now += 1
        if state.phase == "ended":
            break
    return state


def test_unrelated_faults_do_not_add_up():
    state = crashing(RULES, 3600, lambda overall, _: overall)
    assert (state.phase, state.restarts, state.spent) == ("starting", 20, 1)


@pytest.mark.parametrize(
    ("lasts", "step_at"),
    [(60, lambda overall, _: overall), (3600, lambda _, own: own), (3600, lambda *_: 0)],
    ids=["soon", "at the same step", "after the same time, with no steps"],
)
def test_a_crash_loop_ends(lasts, step_at):
    state = crashing(RULES, lasts, step_at)
    assert (state.outcome, state.restarts) == ("failed", 3)


def test_a_script_that_tells_no_steps_earns_by_writing_for_long():
    assert crashing(RULES, 7 * 3600, lambda *_: 0, attempts=6).phase == "starting"
    silent = Seen(7 * 3600, BOTH)
    assert advance(RULES, State("running", 0, restarts=1), silent)[0].spent == 1


def test_a_run_with_two_faults_a_day_lasts_a_month():
    state = crashing(RULES, 12 * 3600, lambda in_all, _: in_all, attempts=62)
    assert (state.phase, state.restarts, state.spent) == ("starting", 62, 1)


def test_nothing_is_earned_ahead():
    assert advance(RULES, State("running", 0), Seen(2 * STEADY, BOTH, step=9))[0].earned == 0


def after_losing_b(rules, state):
    heard = {"a": 100, "b": 60}
    state, _ = advance(rules, state, Seen(100, {"worker-0": Exit(1, 70), "worker-1": None}, heard))
    state, _ = advance(rules, state, Seen(100, {"worker-0": Exit(1, 70), "worker-1": None}, heard, taken=""))
    return state


def test_a_lost_host_is_not_waited_for_even_if_a_task_crashed_first_and_no_restart_is_allowed():
    state = after_losing_b(ELASTIC, State("running", 0))
    assert (state.phase, state.fault.host, state.fault.task) == ("waiting", "b", None)
    assert after_losing_b(replace(ELASTIC, outlives_hosts=False), State("running", 0)).outcome == "failed"


def test_hosts_that_keep_going_end_the_run_too():
    assert after_losing_b(ELASTIC, State("running", 0, restarts=machine.HOST_LOSSES)).outcome == "failed"


def test_a_worker_that_its_host_lost_does_not_restart_alone():
    lost = BOTH | {"worker-1": Exit(-9, 5, cause="b was rebooted")}
    state, _ = advance(replace(RULES, restarts_workers_alone=True), State("running", 0), Seen(50, lost))
    assert (state.phase, state.fault.cause) == ("halting", "b was rebooted")


@pytest.mark.parametrize(
    ("code", "at", "blamed"), [(1, 11, "worker-0"), (1, 15, "worker-1"), (-9, 11, "worker-1")]
)
def test_a_task_that_tells_why_is_blamed_though_one_that_missed_it_ended_just_before(code, at, blamed):
    tasks = {"worker-0": None, "worker-1": Exit(code, 10)}
    state, _ = advance(RULES, State("running", 0), Seen(10, tasks))
    state, _ = advance(RULES, state, Seen(at, tasks | {"worker-0": Exit(1, at, "its disk is full")}))
    assert state.fault.task == blamed


def test_the_trainer_saves_before_it_grows_and_that_costs_no_restart():
    room, state = Seen(10 + ROOM_LASTS, BOTH, step=5, room_since=10), State("running", 0)
    assert advance(ELASTIC, state, replace(room, now=11))[0].phase == "running"
    assert advance(ELASTIC, state, replace(room, step=0))[0].phase == "running"
    state, commands = advance(ELASTIC, state, room)
    assert (state.phase, commands) == ("saving", [Signal("worker-0", SIGTERM)])
    for _ in range(2):
        state, _ = advance(ELASTIC, state, replace(room, tasks=dict.fromkeys(BOTH, Exit(143, 30))))
    assert (state.phase, state.restarts, state.attempt, state.fault) == ("queued", 0, 1, None)


def test_a_run_that_finishes_as_it_is_told_to_grow_is_not_placed_again():
    state, done = State("saving", 0, grows=True), Seen(1, dict.fromkeys(BOTH, Exit(0, 1)))
    for _ in range(3):
        state, _ = advance(ELASTIC, state, done)
    assert (state.phase, state.outcome) == ("ended", "succeeded")


@pytest.mark.parametrize(("saved_at", "phase"), [(0, "running"), (70, "running"), (99, "halting")])
def test_a_script_grows_only_just_after_a_save(saved_at, phase):
    seen = Seen(100, BOTH, step=5, room_since=10, saved_at=saved_at)
    assert advance(replace(ELASTIC, built_in=False), State("running", 0), seen)[0].phase == phase


def test_a_save_is_whole_when_it_is_listed_or_has_stopped_changing(tmp_path):
    weights, events, listing = (tmp_path / name for name in ("w.h5", "events.out.tfevents.1", "checkpoint"))
    for path in (weights, events, listing):
        path.touch()
    saves = Saves()
    assert [saves.last_whole({weights: at, events: 9 + at}) for at in (1, 2, 2)] == [None, None, 2]
    assert saves.last_whole({weights: 7, listing: 5}) == 5


@pytest.mark.parametrize(
    ("silence", "asked", "plain", "elastic", "resuming"),
    [
        (90, Asked(50, [math.inf]), False, False, False),
        (110, Asked(), True, False, False),
        (110, Asked(0, [2]), True, False, False),
        (110, Asked(0, [105]), True, True, False),
        (110, Asked(2, [math.inf]), True, False, False),
        (110, Asked(20, [math.inf]), True, True, False),
        (400, Asked(200, [math.inf]), True, True, True),
        (4000, Asked(), True, True, False),
        (25 * 3600, Asked(), True, True, True),
    ],
)
def test_a_host_waits_for_the_keeper_only_while_it_may_come_back(silence, asked, plain, elastic, resuming):
    kinds = [(False, False), (True, False), (False, True)]
    assert [patience.gives_up(silence, asked, *kind) for kind in kinds] == [plain, elastic, resuming]
