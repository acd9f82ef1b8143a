"""Deploying again: each row of the table, on real hosts."""

from tests.cluster import jobs
from tests.cluster.laptop import UNTIL_RELEASED, eventually
from tests.trainer.harness import run_script


def test_a_finished_run_is_collected_then_extended_then_started_afresh(laptop):
    jobs.small(laptop, {"max_steps": 4})
    laptop.tfherd("deploy")
    first = laptop.record()

    (laptop.results / "model/checkpoint").unlink()
    assert "succeeded and nothing changed" in laptop.tfherd("deploy").out
    assert laptop.record() == first
    assert (laptop.results / "model/checkpoint").exists()

    no_steps = laptop.tfherd("deploy", "--set", "args.lr=0.1", code=1).err
    assert "no steps left" in no_steps
    assert "--fresh" in no_steps
    misfit = laptop.tfherd("deploy", "--set", "args.optimizer=sgd", "--set", "args.max_steps=9", code=1).err
    assert "no longer fits" in misfit

    assert "Resuming from step 4" in laptop.tfherd("deploy", "--set", "args.max_steps=6").out
    assert (laptop.record()["id"], laptop.record()["global_step"]) == (first["id"], 6)
    assert "resuming from model.ckpt-4" in laptop.log("worker-0")

    laptop.tfherd("deploy", "--fresh", "--set", "args.max_steps=2")
    assert laptop.record()["id"] != first["id"]
    assert [path.name for path in laptop.results.glob("model/*.index")] == ["model.ckpt-2.index"]
    assert (laptop.folder / f"runs/{laptop.name}.{first['id']}/model/model.ckpt-6.index").exists()
    assert (laptop.run_folder("node1") / "earlier" / first["id"] / "model/model.ckpt-6.index").exists()


def test_a_running_job_refuses_a_change_unless_restarted_and_resumes_after_a_stop(laptop):
    jobs.long(laptop, {"save_steps": 100000})
    assert "To attach" in laptop.tfherd("deploy", "--detach").out
    eventually(lambda: laptop.step_on("node1") >= 2)
    first = laptop.status()

    refusal = laptop.tfherd("deploy", "--set", "args.lr=0.002", code=1).err
    assert "args.lr" in refusal
    assert "--restart" in refusal
    assert (laptop.status()["state"], laptop.status()["launch"]) == ("running", first["launch"])

    laptop.tfherd("deploy", "--set", "args.lr=0.002", "--restart", "--detach")
    eventually(lambda: "resuming from" in laptop.on_host("node1", "logs/worker-0.log"))
    restarted_at = laptop.step_on("node1")
    eventually(lambda: laptop.step_on("node1") > restarted_at)
    laptop.tfherd("stop")
    stopped = laptop.status()
    assert (stopped["state"], stopped["id"], stopped["job"]["args"]["lr"]) == (
        "stopped",
        first["id"],
        "0.002",
    )
    assert laptop.leftovers() == {}

    last = stopped["global_step"] + 2
    resumed = laptop.tfherd("deploy", "--set", f"args.max_steps={last}")
    assert f"Resuming from step {stopped['global_step']:,}" in resumed.out
    assert run_script("read_results.py", laptop.results / "model")["global_step"] == last


def test_ctrl_c_detaches_and_deploy_attaches_again(laptop):
    laptop.script_job(UNTIL_RELEASED)
    watching = laptop.start(laptop.argv("deploy"))
    eventually(lambda: "waiting" in laptop.on_host("node2", "logs/worker-1.log"))
    detached = laptop.press_ctrl_c(watching)
    assert "tfherd deploy job.yml -i hosts.yml" in detached.out
    assert "tfherd stop job.yml -i hosts.yml" in detached.out
    assert detached.err == ""
    running = laptop.status()
    assert running["state"] == "running"

    watching = laptop.start(laptop.argv("deploy"))
    eventually(lambda: "attaching" in laptop.output(watching))
    laptop.release()
    laptop.finish(watching)
    assert (laptop.record()["state"], laptop.record()["launch"]) == ("succeeded", running["launch"])
    assert laptop.log("worker-1").count("waiting") == 1


def test_a_run_ends_by_itself_with_no_laptop(laptop):
    laptop.script_job(f"case $TASK in ps-*) exec sleep 1000;; esac; {UNTIL_RELEASED}")
    laptop.tfherd("deploy", "--detach")
    assert set(laptop.leftovers()) == {"node1", "node2"}
    laptop.release()
    eventually(lambda: not laptop.leftovers())
    assert laptop.status()["state"] == "succeeded"


def test_what_a_script_wrote_beside_its_code_outlives_a_change_of_code(laptop):
    laptop.inventory(ps=[], workers=["node1"])
    laptop.write("code/old.txt", "")
    laptop.script_job("echo kept > notes.txt")
    laptop.tfherd("deploy")
    (laptop.folder / "code/old.txt").unlink()
    laptop.script_job("cat notes.txt; ls")
    assert "changed: code" in laptop.tfherd("deploy").out
    assert laptop.log("worker-0").endswith("kept\nnotes.txt\ntask.sh\n")


def test_moving_the_chief_does_not_restart_from_step_0_in_silence(laptop):
    laptop.script_job("true")
    laptop.tfherd("deploy")
    laptop.inventory(ps=["node1"], workers=["node2", "node1"])
    assert "are on node1, but this inventory makes node2 the chief" in laptop.tfherd("deploy", code=1).err
    laptop.tfherd("deploy", "--fresh")
    assert laptop.record()["tasks"][1]["host"] == "node2"
