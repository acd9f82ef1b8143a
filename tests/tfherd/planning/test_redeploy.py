from dataclasses import replace

import pytest

from tests.tfherd.builders import cluster, facts, job, refusal, script_job
from tfherd._hosts.facts import RunOnHost
from tfherd._planning import inputs, redeploy

FIRST = job(args={"max_steps": "200"})
LONGER = job(args={"max_steps": "300"})
TRAINER = {"net": "mnist_cnn", "optimizer": "adam", "classes": ["0", "1"], "size": [28, 28]}


def run(state, *, chief="a", run_id="first", alive=None):
    tasks = [
        {"name": "ps-0", "host": "p", "state": "exited"},
        {"name": "worker-0", "host": chief, "state": "running"},
    ]
    record = {"id": run_id, "launch": "one", "state": state, "tasks": tasks}
    alive = state == "running" if alive is None else alive
    return RunOnHost(record=record, launches=("one",) if alive else ())


def holding(found_run, started=FIRST, step=100):
    described = inputs.describe(started, cluster(), None, "data")
    return facts(run=found_run, inputs=described, trainer=TRAINER, checkpoint_step=step)


def decide(wanted, on_a, on_b=None, dataset=None, **options):
    described = inputs.describe(wanted, cluster(), None, "data")
    found = {"a": on_a, "b": on_b or facts("b")}
    return redeploy.decide(wanted, described, dataset or {}, "a", found, **options)


def outcome(decision):
    return decision.action, decision.resumes, decision.stops_first


def test_a_first_deploy_starts_at_step_0():
    assert outcome(decide(FIRST, facts())) == ("start", False, False)


@pytest.mark.parametrize(
    ("state", "wanted", "option", "expected", "reason"),
    [
        ("running", FIRST, None, ("attach", False, False), "nothing changed"),
        ("running", FIRST, "restart", ("attach", False, False), "nothing changed"),
        ("running", LONGER, "restart", ("start", True, True), "changed: args.max_steps (200 -> 300)"),
        ("stopped", FIRST, None, ("start", True, False), "Resuming from step 100"),
        ("failed", FIRST, None, ("start", True, False), "Resuming from step 100"),
        ("failed", LONGER, None, ("start", True, False), "changed: args.max_steps"),
        ("succeeded", FIRST, None, ("collect", False, False), "has succeeded and nothing changed"),
        ("succeeded", LONGER, None, ("start", True, False), "Resuming from step 100"),
        ("running", FIRST, "fresh", ("start", False, True), "moved aside"),
        ("stopped", LONGER, "fresh", ("start", False, False), "moved aside"),
        ("succeeded", job(args={"optimizer": "sgd"}), "fresh", ("start", False, False), "step 0"),
    ],
)
def test_deploying_again_follows_the_table(state, wanted, option, expected, reason):
    decision = decide(wanted, holding(run(state)), **({option: True} if option else {}))
    assert outcome(decision) == expected
    assert reason in decision.reason


@pytest.mark.parametrize("state", ["running", "stopped", "succeeded"])
def test_the_start_that_a_former_chief_came_back_with_must_be_ended(state):
    record = run(state, run_id="second").record | {"launch": "two", "launches": ["one", "two"]}
    later = holding(RunOnHost(record=record, launches=("two",) * (state == "running")))
    hosts = replace(later, history={"spare_of": "b"}), holding(run("running", chief="b"))
    assert "b still runs an earlier start" in refusal(decide, FIRST, *hosts)
    if state == "succeeded":
        assert "Run stop" in refusal(lambda: decide(FIRST, *hosts, restart=True))
    else:
        assert outcome(decide(FIRST, *hosts, restart=True)) == ("start", True, True)


def test_a_change_to_a_running_job_is_refused_by_name():
    said = refusal(decide, LONGER, holding(run("running")))
    assert "args.max_steps (200 -> 300)" in said
    assert "--restart" in said


@pytest.mark.parametrize("state", ["running", "stopped", "succeeded"])
@pytest.mark.parametrize(
    ("args", "dataset", "cause"),
    [
        ({"max_steps": "100"}, {}, "no steps left: it is at step 100, and max_steps is 100"),
        ({"optimizer": "sgd"}, {}, "made with optimizer adam, not sgd"),
        ({}, {"classes": ["1", "0"]}, "made with other classes"),
        ({}, {"size": [32, 32]}, "made with size [28, 28], not [32, 32]"),
    ],
)
def test_a_change_that_the_trainer_cannot_resume_with_is_refused(state, args, dataset, cause):
    said = refusal(decide, job(args=args), holding(run(state)), dataset=dataset, restart=True)
    assert cause in said
    assert "--fresh" in said


def test_with_no_checkpoint_any_change_fits():
    decision = decide(job(args={"optimizer": "sgd"}), holding(run("failed"), step=None))
    assert decision.reason.startswith("Starting again, with no checkpoint")


def test_a_script_judges_its_own_checkpoint():
    decision = decide(script_job(args={"max_steps": "1"}), holding(run("succeeded"), script_job()))
    assert outcome(decision) == ("start", True, False)


@pytest.mark.parametrize(
    ("on_a", "state_on_b"),
    [(facts(), "stopped"), (facts(), "running"), (holding(run("succeeded", run_id="older")), "running")],
)
def test_moving_the_chief_is_refused_unless_fresh(on_a, state_on_b):
    on_b = holding(run(state_on_b, chief="b"))
    assert "are on b, but this inventory makes a the chief" in refusal(decide, FIRST, on_a, on_b)
    assert outcome(decide(FIRST, on_a, on_b, fresh=True)) == ("start", False, state_on_b == "running")


@pytest.mark.parametrize("on_b", [None, holding(run("running"))], ids=["own homes", "shared home"])
def test_a_run_whose_keeper_is_gone_is_resumed_and_not_attached_to(on_b):
    assert outcome(decide(FIRST, holding(run("running", alive=False)), on_b)) == ("start", True, False)


def test_a_run_that_an_unlisted_machine_may_keep_in_a_shared_home_is_not_started_beside_it():
    seen = holding(run("running", chief="c", alive=False))
    seen.run.record["tasks"][1]["address"] = "192.0.2.77"
    assert "may still be running on c (192.0.2.77)" in refusal(decide, FIRST, seen)
    assert outcome(decide(FIRST, seen, restart=True)) == ("start", True, False)
    seen.run.record["tasks"][1]["address"] = seen.address  # so c is a's former name
    assert outcome(decide(FIRST, seen)) == ("start", True, False)


@pytest.mark.parametrize("found", [RunOnHost(), run("running"), run("succeeded"), run("stopped")])
def test_a_record_that_can_be_true_stands(found):
    assert redeploy.standing(found) == found.record


@pytest.mark.parametrize("launches", [(), ("another",)])
def test_a_running_record_with_no_keeper_stands_as_failed(launches):
    record = redeploy.standing(RunOnHost(record=run("running").record, launches=launches))
    assert (record["state"], record["fault"]["host"]) == ("failed", "a")
    assert [task["state"] for task in record["tasks"]] == ["exited", "lost"]


SWEEP = {"over": {"args.lr": ["1", "2"]}, "maximize": "val_accuracy"}


def sweeping(*states, sweep=SWEEP):
    trials = [{"name": f"t{n}", "state": state, "step": 30} for n, state in enumerate(states)]
    found = run("stopped" if "stopped" in states else "succeeded")
    found.record["sweep"] = {
        "metric": "val_accuracy",
        "direction": "maximize",
        "planned": 2,
        "trials": trials,
    }
    return holding(found, job(sweep=sweep), step=None)


def test_a_sweep_does_not_begin_anew_unasked_when_its_keepers_host_is_missing():
    with_trials = facts("b", trials=("digits-trial-002",))
    assert "has trials on b" in refusal(decide, job(sweep=SWEEP), facts(), with_trials)
    assert decide(job(sweep=SWEEP), facts(), with_trials, fresh=True).action == "start"


def test_a_change_must_fit_the_checkpoints_of_unfinished_trials():
    other = job(sweep=SWEEP, args={"optimizer": "sgd"})
    assert "t1: Its checkpoint no longer fits" in refusal(decide, other, sweeping("succeeded", "stopped"))
    assert decide(other, sweeping("succeeded", "succeeded")).action == "start"


@pytest.mark.parametrize(
    ("before", "now", "args", "runs_more"),
    [
        ({}, {}, {"batch_size": "7"}, False),
        ({}, {"over": {"args.lr": [*"123"]}}, {}, True),
        ({"trials": 2}, {"trials": 2, "over": {"args.lr": [*"789"]}}, {}, False),
        ({"trials": 2}, {"trials": 3, "over": {"args.lr": [*"789"]}}, {}, True),
    ],
)
def test_a_change_that_runs_no_trial_says_so(before, now, args, runs_more):
    found = sweeping("succeeded", "failed", sweep=SWEEP | before)
    assert ("no more to run" not in decide(job(sweep=SWEEP | now, args=args), found).reason) == runs_more


def test_a_run_that_is_expected_back_after_a_reboot_is_attached_to():
    wanted, gone = job(resume_after_reboot=True), run("running", alive=False)
    gone.record["job"] = {"resume_after_reboot": True}
    awaited = RunOnHost(gone.record, may_come_back=True)
    assert "expected back" in redeploy.standing(awaited)["fault"]["cause"]
    assert decide(wanted, holding(awaited, wanted)).action == "attach"
    assert decide(wanted, holding(gone, wanted)).action == "start"


def test_only_a_restart_adds_a_host_that_has_no_part_in_the_run():
    wanted = job(min_workers=1)
    on_a, rebooted = holding(run("running"), wanted), facts("b", run=RunOnHost(may_come_back=True))
    assert decide(wanted, on_a).action == decide(wanted, on_a, rebooted, restart=True).action == "attach"
    assert "changed: hosts (b is added)" in decide(wanted, on_a, restart=True).reason
