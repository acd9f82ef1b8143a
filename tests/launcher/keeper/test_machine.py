import itertools
from dataclasses import replace
from signal import SIGKILL, SIGTERM

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from launcher._keeper import machine
from launcher._keeper.machine import CHIEF, Rules, Signal, Start
from tests.launcher.keeper.world import LAYOUT, TICK, World

TASKS = list(LAYOUT)
WORKERS = [task for task in TASKS if task.startswith("worker")]


def new(**rules) -> World:
    return World(replace(Rules(LAYOUT, built_in=True, restarts=0, began_at=0.0), **rules))


def running(**rules) -> World:
    world = new(**rules)
    world.reach("running")
    return world


def outcome(world: World) -> str | None:
    world.reach("ended")
    return world.state.outcome


def about(seconds: float):
    return pytest.approx(seconds + TICK, abs=2 * TICK)


class TestStart:
    def test_tasks_start_one_at_a_time_in_order(self):
        world = new()
        assert [world.tick() for _ in range(6)] == [[Start(task)] for task in TASKS] + [[]]
        assert world.state.phase == "running"

    def test_a_task_waits_until_the_one_before_is_seen(self):
        world = new()
        world.silent.add("b")
        world.wait(10)
        assert set(world.starts) == {"ps-0", "ps-1"}
        world.silent.clear()
        world.reach("running")
        assert world.running == TASKS

    def test_nothing_starts_after_a_crash(self):
        world = new()
        world.tick()
        world.exit("ps-0", 1)
        assert outcome(world) == "failed"
        assert world.starts == ["ps-0"]

    def test_a_quick_chief_does_not_keep_the_others_from_starting(self):
        world = new(built_in=False)
        world.until(lambda: CHIEF in world.tasks)
        world.exit(CHIEF, 0)
        assert outcome(world) == "succeeded"
        assert world.starts == TASKS


class TestEnd:
    def test_a_clean_end_needs_no_signal(self):
        world = running()
        for task in [CHIEF, "worker-1", "worker-2", "ps-0", "ps-1"]:
            assert world.state.phase != "ended"
            world.exit(task, 0)
            world.wait(2 * machine.PS_GRACE)
        assert (world.state.phase, world.state.outcome, world.state.fault) == ("ended", "succeeded", None)
        assert world.signalled(SIGTERM) == []

    def test_only_the_chief_ends_the_run(self):
        world = running()
        world.exit("worker-1", 0)
        world.wait(300)
        assert world.state.phase == "running"

    def test_the_lingering_ps_of_a_script_is_ended_soon_after_the_last_worker(self):
        world = running(built_in=False)
        world.exit(CHIEF, 0)
        world.wait(10)
        assert world.signalled(SIGTERM) == []
        for task in WORKERS:
            world.exit(task, 0)
        assert world.reach("halting") == about(machine.PS_GRACE)
        assert world.signalled(SIGTERM) == ["ps-0", "ps-1"]
        assert outcome(world) == "succeeded"

    def test_a_worker_that_outlives_the_chief_is_ended_after_a_grace(self):
        world = running()
        world.exit(CHIEF, 0)
        assert world.reach("halting") == about(machine.FINISH_GRACE)
        assert outcome(world) == "succeeded"
        assert world.running == []

    def test_the_grace_counts_from_the_end_of_a_checkpoints_copy(self):
        world = running(built_in=False)
        world.exit(CHIEF, 0)
        world.copying_until = world.now + 100
        assert world.reach("halting") == about(100 + machine.FINISH_GRACE)

    @pytest.mark.parametrize(("crash_ago", "expected"), [(0.2, "failed"), (0.0, "succeeded")])
    def test_a_crash_counts_only_before_the_chief_is_done(self, crash_ago, expected):
        world = running()
        world.exit(CHIEF, 0, ago=0.1)
        world.exit("worker-1", 1, ago=crash_ago)
        assert outcome(world) == expected


class TestFailure:
    def test_without_restarts_a_crash_stops_the_rest_and_fails_the_run(self):
        world = running()
        world.exit("worker-2", 3)
        assert outcome(world) == "failed"
        assert world.signalled(SIGTERM) == TASKS[:-1]
        assert world.starts == TASKS
        fault = world.state.fault
        assert (fault.task, fault.host, fault.exit_code) == ("worker-2", "c", 3)
        assert fault.cause == "worker-2 on c exited with code 3"

    def test_the_first_of_several_crashes_is_named(self):
        world = running()
        world.exit("ps-0", 1, ago=0.1)
        world.exit("worker-1", -SIGKILL, ago=0.3)
        world.exit("worker-2", 1, ago=0.2)
        world.reach("ended")
        assert world.state.fault.cause.startswith("worker-1 on b was killed by signal 9")

    def test_the_first_crash_is_named_even_if_it_is_reported_last(self):
        world = running()
        world.silent.add("b")
        world.exit("ps-1", 1, ago=0.3)
        world.exit(CHIEF, 1)
        world.wait(2)
        world.silent.clear()
        world.reach("ended")
        assert world.state.fault.task == "ps-1"

    def test_a_task_that_ignores_sigterm_is_killed_after_a_grace(self):
        world = running(built_in=False)
        world.ignores_term.add("ps-1")
        world.exit(CHIEF, 1)
        assert world.until(lambda: not world.running) == about(machine.TERM_GRACE)
        assert world.signalled(SIGKILL) == ["ps-1"]


class TestRestart:
    def test_all_tasks_restart_in_order_and_success_clears_the_fault(self):
        world = running(restarts=1)
        world.exit("worker-1", 1)
        world.reach("waiting")
        world.reach("running")
        assert world.starts == TASKS * 2
        world.exit(CHIEF, 0)
        assert (outcome(world), world.state.restarts, world.state.fault) == ("succeeded", 1, None)

    def test_back_off_doubles_to_a_limit_until_restarts_run_out(self):
        world = running(restarts=8)
        pauses = []
        for _ in range(8):
            world.exit(CHIEF, 1)
            world.reach("waiting")
            pauses.append(world.reach("starting"))
            world.reach("running")
        assert pauses == [1, 2, 4, 8, 10, 10, 10, 10]
        world.exit(CHIEF, 1)
        assert (outcome(world), world.state.restarts) == ("failed", 8)

    def test_exit_2_of_the_built_in_trainer_is_not_retried(self):
        world = running(restarts=3)
        world.exit("worker-1", 2)
        assert (outcome(world), world.state.restarts) == ("failed", 0)

    def test_exit_2_of_a_script_is_retried(self):
        world = running(restarts=3, built_in=False)
        world.exit("worker-1", 2)
        world.until(lambda: world.state.restarts == 1)


class TestLoneRestart:
    def test_an_async_worker_restarts_alone_after_a_pause_until_restarts_run_out(self):
        world = running(restarts=2, restarts_workers_alone=True)
        for pause in (1, 2):
            world.exit("worker-2", -9)
            assert world.until(lambda: "worker-2" in world.running) == pause
        assert (world.starts, world.signalled(SIGTERM)) == (TASKS, [])
        world.exit("worker-1", 1)
        assert (outcome(world), world.state.restarts, world.state.fault.task) == ("failed", 2, "worker-1")

    @pytest.mark.parametrize("task", ["ps-1", CHIEF])
    def test_any_other_task_restarts_all_even_if_a_worker_is_seen_to_crash_first(self, task):
        world = running(restarts=1, restarts_workers_alone=True)
        world.exit("worker-1", 1)
        world.tick()
        world.exit(task, -9, ago=1)
        world.reach("waiting")
        world.reach("running")
        assert (world.starts, world.state.restarts, world.state.fault.task) == (TASKS * 2, 1, task)

    def test_a_stop_brings_the_worker_back_first_so_that_the_chief_can_save(self):
        world = running(restarts=3, restarts_workers_alone=True)
        world.exit("worker-1", 1)
        world.stop_requested = True
        world.reach("saving")
        assert "worker-1" in world.running

    def test_nan_in_one_worker_ends_the_run(self):
        world = running(restarts=3, restarts_workers_alone=True)
        world.exit("worker-1", 2)
        assert (outcome(world), world.state.restarts) == ("failed", 0)


class TestStop:
    def test_the_chief_saves_before_the_others_are_signalled(self):
        world = running(restarts=3)
        world.ignores_term.add(CHIEF)
        world.stop_requested = True
        world.wait(60)
        assert (world.signalled(SIGTERM), world.signalled(SIGKILL)) == ([CHIEF], [])
        world.exit(CHIEF, 143)
        assert (outcome(world), world.state.fault, world.state.restarts) == ("stopped", None, 0)
        assert world.running == []

    def test_a_save_that_hangs_is_given_up(self):
        world = running()
        world.ignores_term.add(CHIEF)
        world.stop_requested = True
        assert world.reach("halting") == about(machine.SAVE_GRACE)
        assert (outcome(world), world.running) == ("stopped", [])

    def test_a_save_is_not_awaited_once_a_host_is_lost(self):
        world = running()
        world.ignores_term.add(CHIEF)
        world.silent.add("b")
        world.stop_requested = True
        assert world.reach("halting") == about(machine.HOST_SILENCE)
        assert outcome(world) == "stopped"

    def test_a_chief_that_finishes_as_it_is_stopped_has_succeeded(self):
        world = running()
        world.ignores_term.add(CHIEF)
        world.stop_requested = True
        world.reach("saving")
        world.exit(CHIEF, 0)
        assert outcome(world) == "succeeded"

    def test_the_tasks_of_a_script_are_all_signalled_at_once(self):
        world = running(built_in=False)
        world.stop_requested = True
        assert world.tick() == [Signal(task, SIGTERM) for task in TASKS]
        assert outcome(world) == "stopped"

    def test_a_stop_during_back_off_starts_nothing(self):
        world = running(restarts=3)
        world.exit(CHIEF, 1)
        world.reach("waiting")
        world.stop_requested = True
        assert (outcome(world), world.starts) == ("stopped", TASKS)

    def test_a_task_whose_start_was_not_yet_reported_is_not_left_behind(self):
        world = new()
        world.until(lambda: "ps-1" in world.tasks)
        world.silent.add("b")
        world.stop_requested = True
        world.wait(5)
        world.silent.clear()
        assert (outcome(world), world.running) == ("stopped", [])


class TestTimeLimits:
    def test_a_timeout_saves_and_fails_with_no_restart(self):
        world = new(timeout=100, restarts=3)
        assert world.reach("saving") == about(100)
        assert world.signalled(SIGTERM) == [CHIEF]
        assert (outcome(world), world.state.restarts) == ("failed", 0)
        assert "timeout of 100 s" in world.state.fault.cause

    def test_a_restart_does_not_reset_the_timeout(self):
        world = running(timeout=100, restarts=3)
        world.wait(50)
        world.exit(CHIEF, 1)
        world.reach("saving")
        assert (world.now, world.state.restarts) == (about(100), 1)

    def test_a_stall_is_counted_from_the_last_progress_and_anew_after_a_restart(self):
        world = new(stall_timeout=20, restarts=1)
        world.progress_until, world.frozen = 100, {"worker-1"}
        assert world.reach("halting") == about(120)
        world.reach("starting")
        assert world.reach("halting") == about(machine.START_GRACE + 20)
        assert outcome(world) == "failed"
        assert "no progress for 20 s (stall_timeout): worker-1 on b is frozen" in world.state.fault.cause

    def test_without_limits_a_quiet_run_goes_on(self):
        world = running()
        world.progress_until = 0
        world.wait(3600)
        assert world.state.phase == "running"


class TestLostHost:
    def test_a_short_silence_is_forgiven(self):
        world = running()
        world.silent.add("b")
        world.wait(machine.HOST_SILENCE - 1)
        world.silent.clear()
        world.wait(60)
        assert world.state.phase == "running"

    def test_a_host_that_stays_away_fails_the_run_with_no_restart(self):
        world = running(restarts=3)
        world.silent.add("c")
        assert world.reach("halting") == about(machine.HOST_SILENCE)
        assert (outcome(world), world.state.fault.host, world.state.restarts) == ("failed", "c", 0)
        assert world.running == ["worker-2"]

    def test_a_lost_host_is_blamed_for_the_crash_that_it_causes(self):
        world = running(restarts=3)
        world.silent.add("b")
        world.wait(1)
        world.exit(CHIEF, 1)
        assert (outcome(world), world.state.fault.host, world.state.fault.task) == ("failed", "b", None)

    def test_a_host_that_comes_back_in_time_is_a_fault_like_any_other(self):
        world = running(restarts=1)
        world.silent.add("b")
        world.wait(machine.HOST_GONE - 5)
        assert world.running == ["ps-1", "worker-1"]
        world.silent.clear()
        world.reach("running")
        assert (world.starts, world.state.fault.host) == (TASKS * 2, "b")

    def test_a_rebooted_host_is_not_waited_for(self):
        world = running(restarts=1)
        world.silent, world.refusing = {"b"}, {"b"}
        assert world.reach("ended") < 5
        assert "b no longer runs" in world.state.fault.cause

    def test_a_chief_that_hears_nobody_is_the_one_cut_off(self):
        world = running()
        world.silent = {"b", "c"}
        world.reach("ended")
        assert world.state.fault.cause.startswith("a was cut off")

    def test_the_host_that_went_silent_first_is_named(self):
        world = running()
        world.silent.add("c")
        world.wait(5)
        world.silent.add("b")
        world.exit(CHIEF, 1)
        world.reach("ended")
        assert world.state.fault.host == "c"


any_rules = st.builds(
    Rules,
    hosts_of_tasks=st.just(LAYOUT),
    built_in=st.booleans(),
    restarts=st.integers(0, 3),
    began_at=st.just(0.0),
    timeout=st.sampled_from([None, 2, 40]),
    stall_timeout=st.sampled_from([None, 5]),
    grace_period=st.just(machine.FINISH_GRACE),
    restarts_workers_alone=st.booleans(),
)
any_event = st.one_of(
    st.tuples(st.just("exit"), st.sampled_from(TASKS), st.sampled_from([0, 1, 2, -9])),
    st.tuples(st.just("toggle silence"), st.sampled_from("bc")),
    st.tuples(st.sampled_from(["stop", "stall"])),
)
any_story = st.lists(st.tuples(st.sampled_from([0, 1, 1, 2, 5, 25, 70]), any_event), max_size=12)


@settings(derandomize=True, database=None, deadline=None, max_examples=400)
@given(any_rules, st.sets(st.sampled_from(TASKS)), any_story)
def test_whatever_happens_tasks_start_in_order_and_the_run_ends_leaving_nothing(rules, stubborn, story):
    world = World(rules, ignores_term=stubborn)

    def tick() -> None:
        was_over = world.state.phase == "ended"
        commands = world.tick()
        assert not (was_over and commands)
        for start in (command for command in commands if isinstance(command, Start)):
            assert world.state.outcome is None
            assert list(itertools.takewhile(start.task.__ne__, TASKS)) == list(world.known)
        if world.state.phase == "ended" and not was_over:
            assert all(world.now - world.heard_at[LAYOUT[t]] > machine.HOST_SILENCE for t in world.running)

    for ticks, event in story:
        for _ in range(ticks):
            tick()
        match event:
            case ("exit", task, code):
                world.exit(task, code)
            case ("toggle silence", host):
                world.silent ^= {host}
            case ("stop",):
                world.stop_requested = True
            case ("stall",):
                world.progress_until = world.now

    for _ in range(1000):
        if world.state.phase == "ended":
            break
        if world.state.phase == "running":  # training does not last for ever
            world.exit(CHIEF, 0)
        tick()
    assert world.state.phase == "ended"
    assert world.state.restarts <= rules.restarts
    assert world.state.outcome in ("succeeded", "failed", "stopped")
    assert (world.state.fault is not None) == (world.state.outcome == "failed")
    assert world.state.outcome != "succeeded" or world.tasks[CHIEF].code == 0
    assert world.state.outcome != "stopped" or world.stop_requested


def test_a_keeper_that_was_cut_off_does_not_blame_the_host_that_it_hears_again_last():
    world = running(restarts=1)
    world.silent = {"b", "c"}
    world.wait(50)
    world.silent = {"b"}
    world.wait(5)
    world.silent = set()
    world.reach("waiting")
    assert world.state.fault.cause.startswith("a was cut off")
