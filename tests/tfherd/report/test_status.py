import pytest

from _tfherd_shared.nvidia import Gpu
from tests.tfherd.builders import cluster, facts, job, planned
from tfherd._report import status


def task(name, host="a", gpus=(), state="running", exit_code=None):
    return {"name": name, "host": host, "gpus": gpus, "state": state, "exit_code": exit_code}


def record(*tasks, **keys):
    usual = {"name": "digits", "state": "running", "started_at": 0, "ended_at": None, "restarts": 0}
    return usual | {"fault": None, "global_step": 0, "metrics": {}, "tasks": tasks} | keys


def test_status_has_a_row_for_each_task_and_each_further_gpu():
    tasks = [task("ps-0"), task("worker-0", gpus=[0, 1]), task("worker-1", "unreached", [3])]
    found = facts(gpus=(Gpu(0, "", 11059, 11178, 97), Gpu(1)), paces={"worker-0": 1234.5})
    assert status.status(record(*tasks, global_step=1200, max_steps=5000), {"a": found}).splitlines() == [
        "digits is running at step 1,200",
        "",
        "TASK      HOST       STATE    STEP         SPEED             DEVICE  USE  MEMORY",
        "ps-0      a          running  -            -                 CPU     -    -",
        "worker-0  a          running  1,200/5,000  1,234 examples/s  GPU 0   97%  10.8 of 11 GB",
        "                                                             GPU 1   -    memory not known",
        "worker-1  unreached  unknown  1,200/5,000  -                 GPU 3   -    -",
    ]


def test_the_status_of_a_failed_script_has_its_cause_and_neither_step_nor_speed():
    tasks = [task(f"worker-{n}", state="exited", exit_code=code) for n, code in enumerate([0, -9])]
    failed = record(*tasks, state="failed", ended_at=75, fault={"cause": "worker-1 was killed"})
    assert status.status(failed, {"a": facts(paces={"worker-0": 5.0})}).splitlines() == [
        "digits failed after 1 min 15 s",
        "worker-1 was killed.",
        "",
        "TASK      HOST  STATE              STEP  SPEED  DEVICE  USE  MEMORY",
        "worker-0  a     exited 0           -     -      CPU     -    -",
        "worker-1  a     ended by signal 9  -     -      CPU     -    -",
    ]


@pytest.mark.parametrize(("state", "shown"), [("succeeded", "stopped"), ("failed", "ended by signal 15")])
def test_a_ps_that_was_left_over_at_a_good_end_does_not_look_like_a_fault(state, shown):
    ended = record(task("ps-0", state="exited", exit_code=-15), state=state)
    assert f"ps-0  a     {shown}  " in status.status(ended, {})


def test_a_scripts_step_rate_is_shown_once_for_the_cluster():
    running = record(task("worker-0"), task("worker-1"), global_step=9, metrics={"global_step/sec": 2.54})
    assert status.status(running, {"a": facts()}).splitlines()[-2:] == [
        "worker-0  a     running  9     2.5 steps/s  CPU     -    -",
        "worker-1  a     running  9     -            CPU     -    -",
    ]


def test_a_run_that_succeeded_names_tasks_that_failed_but_not_those_that_were_stopped():
    tasks = [task(f"worker-{n}", exit_code=code) for n, code in enumerate([0, 1, -15, 143, None])]
    (told,) = status.overlooked_failures(record(*tasks, state="succeeded"))
    assert told.startswith("worker-1 on a exited with code 1")
    assert status.overlooked_failures(record(*tasks, state="failed")) == []


def test_a_fault_that_the_run_has_got_over_is_told_as_past():
    recovered = record(task("ps-0"), restarts=1, fault={"cause": "ps-0 was killed"})
    assert status.status(recovered, {}).splitlines()[1] == "Its last fault: ps-0 was killed."


@pytest.mark.parametrize(
    ("keys", "text"),
    [
        ({"restarts": 1}, "is running at step 70 after 1 restart"),
        ({"restarts": 2, "state": "stopped", "ended_at": 9}, "stopped at step 70 after 9 s and 2 restarts"),
        (
            {"metrics": {"val_accuracy": 0.971}, "validated_step": 50},
            "is running at step 70; validation accuracy 97.1% at step 50",
        ),
    ],
)
def test_the_headline_tells_of_restarts_and_when_validation_ran(keys, text):
    assert status.headline(record(global_step=70, **keys)) == f"digits {text}"


def test_a_shared_gpu_is_counted_once():
    hosts = cluster("a", "a", a={"tfherd_workers": 2, "tfherd_gpus": "0,0"})
    made = planned(job(), hosts, a={"gpus": (Gpu(0),)})
    assert status.task_counts(made) == "1 ps and 2 workers on 1 host, with 1 GPU"


def test_status_says_where_each_workers_time_goes():
    shares = {"input": 0.01, "computing": 0.2, "network": 0.704, "waiting": 0.036, "saving": 0.05}
    choices = [
        {"step": 9, "local_steps": count, "step_seconds": 0.1833, "exchange_seconds": 2.0}
        for count in (3, 11)
    ]
    timed = record(
        task("worker-0"), time_shares={"worker-0": shares}, local_steps=choices, advice="Set this."
    )
    assert status.status(timed, {}).splitlines()[-4:] == [
        "TIME OF   INPUT  COMPUTING  NETWORK  WAITING FOR OTHERS  SAVING, VALIDATING",
        "worker-0  1%     20%        70%      4%                  5%",
        "local_steps: auto has chosen 11, as a step takes 0.18 s and an exchange 2 s.",
        "Set this.",
    ]
