import pytest

from tests.cluster import jobs
from tests.cluster.laptop import UNTIL_RELEASED, eventually
from tests.trainer.harness import run_script


def _kill(host, word):
    (pid,) = [pid for pid, command in host.processes().items() if word in command]
    host.kill(pid)


def test_the_task_that_failed_first_is_shown_with_its_host_and_last_lines(laptop):
    # worker-0 fails too, but only because it is told to stop.
    laptop.script_job(
        'if [ "$TASK" = worker-1 ]; then echo "out of cheese" >&2; exit 7; fi\n'
        "trap 'echo a later error; exit 9' TERM; sleep 1000 & wait",
        restarts=0,
    )
    failed = laptop.tfherd("deploy", code=1)
    assert "worker-1 on node2 exited with code 7" in failed.err
    assert "| out of cheese" in failed.err
    assert "a later error" not in failed.said
    assert "a later error" in laptop.log("worker-0")
    assert [task["exit_code"] for task in laptop.record()["tasks"]] == [9, 9, 7]
    assert laptop.record()["state"] == "failed"
    assert laptop.leftovers() == {}


@pytest.mark.parametrize(
    ("task", "host", "flag"), [("ps-0", "node1", "=ps"), ("worker-1", "node2", "=worker")]
)
def test_a_killed_task_ends_the_run_and_the_last_checkpoint_comes_home(laptop, task, host, flag):
    jobs.long(laptop, {"save_steps": 3}, restarts=0)
    watching = laptop.start(laptop.argv("deploy"))
    eventually(lambda: laptop.step_on("node1") > 3)
    _kill(laptop.lab[host], f"--job_name{flag}")
    assert f"{task} on {host} was killed by signal 9" in laptop.finish(watching, code=1).err
    assert laptop.leftovers() == {}
    assert run_script("read_results.py", laptop.results / "model")["global_step"] >= 3


def test_a_fault_restarts_all_tasks_while_restarts_are_left(laptop):
    laptop.script_job(
        'echo began; if [ "$TASK" = worker-1 ] && mkdir once; then exit 1; fi\n'
        'until [ "$(grep -c began "../logs/$TASK.log")" = 2 ]; do sleep 0.1; done; sleep 1',
        restarts=1,
    )
    laptop.tfherd("deploy")
    assert (laptop.record()["state"], laptop.record()["restarts"]) == ("succeeded", 1)
    assert laptop.log("ps-0").count("began") == 2


def test_a_run_whose_host_rebooted_is_not_called_running(laptop):
    laptop.inventory(ps=["node1"], workers=["node1"])
    laptop.script_job(UNTIL_RELEASED)
    laptop.tfherd("deploy", "--detach")
    laptop.lab["node1"].power_off()
    laptop.lab["node1"].power_on()
    assert laptop.status()["state"] == "failed"
    laptop.release()
    laptop.tfherd("deploy")
    assert laptop.record()["state"] == "succeeded"


@pytest.mark.parametrize(
    ("keys", "variables", "expected"),
    [
        ({"restart": 1}, {}, "job.yml: restart: unknown name. Did you mean restarts?"),
        ({"data": "nowhere"}, {}, "job.yml: data: there is no folder"),
        (
            {},
            {"node2": {"tfherd_gpu": 0}},
            "hosts.yml: node2: tfherd_gpu: unknown name. Did you mean tfherd_gpus?",
        ),
    ],
)
def test_bad_input_is_refused_before_any_host_is_touched(laptop, keys, variables, expected):
    laptop.job(**keys)
    laptop.inventory(ps=["node1"], workers=["node1", "node2"], **variables)
    logins = laptop.count_logins()
    refused = laptop.tfherd("deploy", code=1)
    assert expected in refused.err
    assert len(refused.said.splitlines()) == 1
    assert logins() == 0


def test_a_mac_is_pointed_to_an_ssh_inventory(laptop):
    pretend = "import platform; platform.system = lambda: 'Darwin'; platform.machine = lambda: 'arm64'"
    laptop.environment["PYTHONPATH"] = str(laptop.write("mac/sitecustomize.py", pretend).parent)
    laptop.inventory(ps=["here"], workers=["here"], here={"ansible_connection": "local"})
    laptop.script_job("true")
    refusal = laptop.tfherd("deploy", code=1).err
    assert "it is a Mac" in refusal
    assert "INVENTORY=" in refusal

    laptop.inventory(ps=["node1"], workers=["node2"])
    laptop.tfherd("deploy")
    assert laptop.record()["state"] == "succeeded"
