"""Runs that wait for their GPUs, or take any hosts. Only nvidia-smi is simulated."""

import json
import re
import shutil

import pytest

from launcher._keeper.exits import MOST_DEATHS
from tests.cluster import nvidia_smi
from tests.cluster.laptop import UNTIL_RELEASED, eventually
from tests.cluster.nvidia_smi import Card
from tests.lab import HostSpec
from tests.sequences.machine import checkpoint

BUSY = Card(used=11059, busy=97, computing=True)
TELL_GPUS = f'echo "gpus=$CUDA_VISIBLE_DEVICES."; {UNTIL_RELEASED}'
# As the shim does, on a host that has not the chief's disk.
READ_THE_CHIEFS = """
    cd "${TFHERD_STATUS%/*}/requests" || exit 0
    until [ -e "$MODEL/../tmp/chief_model/a.index" ]; do
        [ -e 1.request ] || { echo '{"path": "a", "is_list": false}' >1; mv 1 1.request; }
        sleep 0.2
    done
    cat "$MODEL/../tmp/chief_model/a.index"
"""


@pytest.fixture
def user(lab, laptop_for):
    def make(hosts, script=TELL_GPUS, lab=lab, **keys):
        laptop = laptop_for(lab)
        laptop.without_tensorflow()
        laptop.inventory(ps=[], workers=hosts)
        laptop.script_job(script, **keys)
        return laptop

    return make


def record_on(laptop, host):
    return json.loads(laptop.on_host(host, "run.json") or "{}")


def gpus_seen(laptop, host, task="worker-0"):
    return eventually(lambda: re.findall(r"gpus=(.*)\.", laptop.on_host(host, f"logs/{task}.log")))


def test_runs_start_in_their_order_with_all_their_gpus_or_none(lab, user):
    nvidia_smi.install(lab["node1"], Card())
    nvidia_smi.install(lab["node2"], BUSY, BUSY)
    both, later, withdrawn = user(["node1", "node2"]), user(["node1"]), user(["node2", "node1"])
    assert "--wait" in both.tfherd("deploy", code=1).err
    assert "at place 1 in the queue" in both.tfherd("deploy", "--wait", "--detach").out
    assert "kept for a run in the queue" in later.tfherd("deploy", code=1).err
    assert "need 2 GPUs" in later.tfherd("deploy", "--wait", "--set", "gpus_per_worker=2", code=1).err
    watching = later.start(later.argv("deploy", "--wait"))
    withdrawn.tfherd("deploy", "--wait", "--detach")
    assert "node2: GPU 0,1 used by someone else" in both.tfherd("status").out
    eventually(lambda: record_on(later, "node1").get("state") == "queued")
    assert "stopped while it was in the queue" in withdrawn.tfherd("stop").out
    assert eventually(lambda: record_on(later, "node1")["waiting"]["place"] == 2)

    nvidia_smi.install(lab["node2"], BUSY, Card())
    assert (gpus_seen(both, "node1"), gpus_seen(both, "node2", "worker-1")) == (["0"], ["1"])
    assert record_on(later, "node1")["state"] == "queued"
    later.release()
    both.release()
    later.finish(watching)
    assert later.record()["started_at"] > max(task["ended_at"] for task in both.status()["tasks"])
    eventually(lambda: not later.leftovers())


@pytest.mark.parametrize("keys", [{}, {"workers": 2}])
def test_tasks_that_the_keeper_places_get_the_addresses_at_which_other_hosts_reach_them(lab, user, keys):
    laptop = user(["node1", "node2"], 'echo "$*"', **keys)
    laptop.tfherd("deploy", "--wait")
    addresses = [lab["node1"].address, lab["node2"].address]
    assert [task["address"] for task in laptop.record()["tasks"] if "worker" in task["name"]] == addresses
    assert re.search(r"--worker_hosts={}:\d+,{}:\d+ ".format(*addresses), laptop.log("worker-1"))


def test_a_keeper_whose_host_has_another_loopback_address_reaches_its_supervisord(user):
    laptop = user(["node1"], "true", workers=1)
    laptop.inventory(ps=[], workers=["node1"], node1={"tfherd_address": "127.0.1.1"})
    laptop.tfherd("deploy")
    assert [task["address"] for task in laptop.record()["tasks"]] == ["127.0.1.1"]


def test_a_run_that_loses_its_gpu_while_starting_is_queued_again_and_spends_no_restart(lab, user):
    nvidia_smi.install(lab["node1"], Card(), Card())
    script = f'{TELL_GPUS}; [ "$CUDA_VISIBLE_DEVICES" = 1 ]'
    laptop = user(["node1"], script, restarts=0, on_end=["sh", "-c", 'cat >"$HOME/told-$RUN"; exit 3'])
    deploying = laptop.start(laptop.argv("deploy", "--wait"))
    assert gpus_seen(laptop, "node1") == ["0"]
    nvidia_smi.install(lab["node1"], BUSY, Card())
    laptop.release()
    laptop.finish(deploying)
    assert (gpus_seen(laptop, "node1"), laptop.record()["restarts"]) == (["0", "1"], 0)
    assert json.loads((lab["node1"].disk / f"told-{laptop.name}").read_text()) == laptop.record()


def test_any_two_workers_are_taken_on_one_host_and_the_run_stays_with_its_results(lab, user):
    nvidia_smi.install(lab["node2"], Card(), BUSY)
    nvidia_smi.install(lab["node3"], Card(), Card())
    script = f"""
        if [ "$TASK" = worker-0 ]; then echo "$*" >>"$MODEL/starts"; echo saved >"$MODEL/a.index"; exit; fi
        {READ_THE_CHIEFS}
    """
    laptop = user(["node1", "node2", "node3"], script, workers=2)
    lab["node1"].power_off()
    assert "cannot start" in laptop.tfherd("deploy", "--wait", "--set", "workers=5", code=1).err
    assert "node1: left out" in laptop.tfherd("deploy").said
    assert [(task["host"], task["gpus"]) for task in laptop.record()["tasks"]] == [
        ("node3", [0]),
        ("node3", [1]),
    ]

    lab["node1"].power_on()
    nvidia_smi.install(lab["node2"], Card(), Card())
    nvidia_smi.install(lab["node3"], BUSY, Card())
    laptop.tfherd("deploy", "--set", "args.more=1")
    assert [task["host"] for task in laptop.status()["tasks"]] == ["node3", "node2"]
    assert len((laptop.results / "model/starts").read_text().splitlines()) == 2
    assert "saved" in laptop.log("worker-1")
    laptop.tfherd("clean")
    assert [host.name for host in lab.hosts if laptop.run_folder(host.name).exists()] == []


def test_a_run_leaves_a_busy_host_if_it_has_no_results_or_resumes_from_the_laptop(lab, user):
    def free_only(name):
        for host in ("node1", "node2"):
            nvidia_smi.install(lab[host], Card() if host == name else BUSY)

    laptop = user(["node1", "node2"], "exit 1", workers=1, restarts=0)
    free_only("node2")
    laptop.tfherd("deploy", code=1)
    free_only("node1")
    laptop.script_job('touch "$MODEL/note"', workers=1)
    laptop.tfherd("deploy")
    assert laptop.record()["chief"] == "node1"

    shutil.copytree(checkpoint(), laptop.folder / "earlier")
    free_only("node2")
    laptop.script_job('test -e "$MODEL/a.index"', workers=1, restarts=0)
    assert "on node1, which has its results" in laptop.tfherd("deploy", code=1).err
    laptop.tfherd("deploy", "--resume-from", "earlier")
    assert laptop.record()["chief"] == "node2"
    assert "nothing changed" in laptop.tfherd("deploy", "--resume-from", "earlier").out


def test_candidates_that_the_others_cannot_reach_are_left_out(new_lab, user):
    with new_lab(HostSpec("near"), HostSpec("walled", deaf_to=("near",)), HostSpec("lonely")) as lab:
        laptop = user([], "true", lab=lab, workers=1)
        laptop.inventory(ps=[], workers=["near", "walled", "lonely"], lonely={"tfherd_address": "127.0.0.1"})
        said = laptop.tfherd("deploy").said
        assert "walled: left out, as walled cannot reach near" in said
        assert "lonely: left out, as its address 127.0.0.1 is loopback" in said
        assert [host.name for host in lab.hosts if laptop.run_folder(host.name).exists()] == ["near"]


def test_the_plan_of_any_two_workers_has_a_ps_beside_each(laptop):
    laptop.inventory(ps=[], workers=["node1", "node2", "node3"])
    laptop.job(data="sample:mnist", workers=2)
    planned = json.loads(laptop.tfherd("plan", "--json").out)
    assert [task["name"] for task in planned["tasks"]] == ["ps-0", "ps-1", "worker-0", "worker-1"]


def test_a_sweep_whose_keeper_is_killed_goes_on_and_if_it_keeps_dying_resumes_and_repeats_no_finished_trial(
    lab, user
):
    script = f"""
        echo "$X" >>"$HOME/began-$RUN"
        [ "$X" != 2 ] || exit 1
        [ "$X" -lt 4 ] || {{ {UNTIL_RELEASED}; }}
        echo "{{\\"step\\": 1, \\"score\\": $X}}" >>"$MODEL/metrics.jsonl"
    """
    sweep = {"over": {"env.X": [1, 2, 3, 4, 5, 6]}, "maximize": "score"}
    laptop = user(["node1", "node2"], script, sweep=sweep, restarts=0)

    def begun():
        files = [host.disk / f"began-{laptop.name}" for host in lab.hosts]
        return sorted(int(line) for file in files if file.exists() for line in file.read_text().split())

    laptop.tfherd("deploy", "--detach")
    eventually(lambda: begun() == [1, 2, 3, 4, 5])
    for taken_over in range(MOST_DEATHS + 1):
        eventually(
            lambda n=2 * taken_over: laptop.on_host("node1", "logs/keeper.log").count("taking over") == n
        )
        (keeper,) = [pid for pid, command in lab["node1"].processes().items() if "launcher keep" in command]
        lab["node1"].kill(keeper)
    assert begun() == [1, 2, 3, 4, 5]
    eventually(lambda: not lab["node1"].processes())
    assert "keeper on node1 is gone" in laptop.tfherd("status").out
    laptop.release()  # the trial on node2 finishes, and no keeper hears of it
    eventually(
        lambda: list(lab["node2"].disk.glob(f".tfherd/runs/{laptop.name}-*[45]/hosts/*/frozen/*.finished"))
    )

    laptop.tfherd("deploy")
    found = laptop.record()["sweep"]
    assert [trial["score"] for trial in found["trials"]] == [1, None, 3, 4, 5, 6]
    assert found["best"] == f"{laptop.name}-trial-006"
    (cut_off,) = [trial["settings"]["env.X"] for trial in found["trials"][3:5] if trial["host"] == "node1"]
    assert begun() == sorted([1, 2, 3, 4, 5, 6, cut_off])
    eventually(lambda: not laptop.leftovers())
