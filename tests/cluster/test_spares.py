"""A run outlives its chief's host, by the spare on another."""

import json
import shutil

import pytest

from tests.cluster.laptop import eventually

# The chief goes on from its last save, in the model folder and in the working folder, up to step $LAST.
SAVES = """
if [ "$TASK" = worker-0 ]; then
    step=$(cat last.pt 2>/dev/null || echo 0)
    echo "found $step and" $(ls "$MODEL")
    mkdir -p "$MODEL/best" && echo best >"$MODEL/best/w.pt"
    while [ "$step" -lt "$LAST" ]; do
        rm -f "$MODEL/step-$step.pt"
        step=$((step + 1))
        echo "weights of $step" >"$MODEL/step-$step.pt"
        sleep 0.05  # or the two files may have the same time
        echo "$step" >last.pt
    done
fi
[ -z "${STAYS:-}" ] || exec sleep 999
"""


@pytest.fixture
def laptop(laptop):
    laptop.without_tensorflow()
    laptop.inventory(ps=[], workers=["node1", "node2"])
    return laptop


def spare_steps(laptop, host):
    found = laptop.run_folder(host).glob(".tfherd/spares/*/spare.json")
    return sorted(json.loads(path.read_text())["step"] for path in found)


def weights(folder):
    return sorted(path.name for path in folder.glob("model/*.pt"))


def test_a_run_goes_on_without_its_chiefs_host_and_both_histories_outlast_its_return(laptop):
    laptop.script_job(SAVES, env={"LAST": "2", "STAYS": "yes"})
    laptop.tfherd("deploy", "--detach")
    eventually(
        lambda: (
            list(laptop.run_folder("node2").glob(".tfherd/spares/*/work/last.pt"))
            and spare_steps(laptop, "node2") == [2]
        )
    )
    first = laptop.status()
    assert (first["spare"]["host"], first["spare"]["step"]) == ("node2", 2)
    for host in ("node1", "node2"):
        laptop.lab[host].power_off()
        laptop.lab[host].power_on()

    laptop.inventory(ps=[], workers=["node2", "node3"])
    laptop.script_job(SAVES, env={"LAST": "3"})
    assert "Resuming from the spare of step 2 on node2" in laptop.tfherd("deploy").out
    assert "found 2 and best step-2.pt" in laptop.log("worker-0")
    assert laptop.record()["parent"] == first["id"]
    before = laptop.results.with_name(f"{laptop.name}.{first['id']}")
    assert (weights(before), weights(laptop.results)) == (["step-2.pt"], ["step-3.pt"])
    assert spare_steps(laptop, "node3") == [3]  # the last save, of a run that ended at once

    laptop.inventory(ps=[], workers=["node1", "node2", "node3"])
    assert "list node2 first" in laptop.tfherd("deploy", code=1).err
    laptop.inventory(ps=["node1"], workers=["node2", "node3"])
    assert "spare" not in laptop.tfherd("fetch", "--all").out
    laptop.tfherd("clean")
    assert not any(laptop.run_folder(host.name).exists() for host in laptop.lab.hosts)


def test_a_candidate_with_no_task_has_the_spare_which_status_and_fetch_take_for_a_lost_disk(laptop):
    laptop.script_job(SAVES, env={"LAST": "2"}, workers=1)
    laptop.tfherd("deploy", "--detach")
    eventually(lambda: not laptop.leftovers())
    shutil.rmtree(laptop.run_folder("node1"))
    assert "has the only copy of model/best/w.pt, model/step-2.pt" in laptop.tfherd("clean", code=1).err
    assert "node2 has the spare of step 2" in laptop.tfherd("status").out
    assert "node1, the chief's host, has lost the run" in laptop.tfherd("fetch").err
    assert (weights(laptop.results), laptop.record()["state"]) == (["step-2.pt"], "succeeded")
    assert (laptop.results / "hosts/node1/work/last.pt").read_text() == "2\n"
    laptop.tfherd("clean")


def test_a_trial_whose_host_has_lost_it_goes_on_from_its_spare(laptop):
    script = f"""
        {SAVES}
        echo '{{"step": 1, "score": 1}}' >>"$MODEL/metrics.jsonl"
        [ -e "$HOME/release-$RUN" ] || exec sleep 999
    """
    laptop.script_job(script, sweep={"over": {"env.LAST": [2]}, "maximize": "score"})
    laptop.tfherd("deploy", "--detach")
    trial = f"{laptop.name}-trial-001"
    folders = [laptop.run_folder(host).with_name(trial) for host in ("node1", "node2")]
    eventually(lambda: any(next(folder.glob("model/metrics.jsonl"), None) for folder in folders))
    laptop.tfherd("stop")
    shutil.rmtree(next(folder for folder in folders if (folder / "run.json").exists()))
    laptop.release()
    laptop.tfherd("deploy")
    assert "found 2 and best" in (laptop.results.with_name(trial) / "logs/worker-0.log").read_text()
