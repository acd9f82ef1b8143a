"""The built-in trainer, from `deploy` to a checkpoint on the laptop."""

import json
import shutil

import pytest

from tests.cluster.laptop import ROOT, Laptop
from tests.lab import HostSpec
from tests.lab.cache import preinstall
from tests.trainer.harness import run_script


@pytest.fixture(scope="module")
def mnist(new_lab, tmp_path_factory):
    """The README's job, by `make deploy`, on two hosts that have never seen tfherd."""
    with new_lab(HostSpec("first", user="ann"), HostSpec("second", user="bob", port=2022)) as lab:
        laptop = Laptop(tmp_path_factory.mktemp("mnist") / "laptop", lab, "mnist")
        laptop.inventory(ps=["first"], workers=["first", "second"])
        shutil.copy(ROOT / "jobs/mnist.yml", laptop.folder / "job.yml")
        laptop.done = laptop.run(_make_deploy(laptop))
        laptop.left = laptop.leftovers()
        yield laptop


def _make_deploy(laptop, inventory="hosts.yml"):
    # From the laptop's folder, so that the results do not land in the checkout.
    (laptop.folder / ".venv").symlink_to(ROOT / ".venv")
    arguments = ["JOB=job.yml", f"INVENTORY={inventory}"]
    return ["make", "--silent", "-f", ROOT / "Makefile", "--old-file=setup", "deploy", *arguments]


def test_mnist_reaches_95_percent_on_bare_hosts(mnist):
    record = mnist.record()
    assert (record["state"], record["global_step"], record["restarts"]) == ("succeeded", 250, 0)
    assert record["metrics"]["val_accuracy"] >= 0.95
    assert [(task["name"], task["host"], task["exit_code"]) for task in record["tasks"]] == [
        ("ps-0", "first", 0),
        ("worker-0", "first", 0),
        ("worker-1", "second", 0),
    ]
    assert "after 250 batches" in mnist.log("worker-1")


def test_collected_checkpoint_opens_from_another_folder_with_stock_tensorflow(mnist, tmp_path):
    found = run_script("read_results.py", shutil.copytree(mnist.results / "model", tmp_path / "moved"))
    assert (found["tensorflow"], found["global_step"]) == ("1.14.0", 250)
    assert found["variables"]["mnist_cnn/dense/kernel"] == [7 * 7 * 64, 1024]
    steps = [step for step, _ in found["events"]["training"]["loss"]]
    assert (steps[0], steps[-1]) == (1, 250)
    last_validation = found["events"]["validation"]["accuracy"][-1]
    assert last_validation == [250, pytest.approx(mnist.record()["metrics"]["val_accuracy"])]


def test_no_process_or_port_stays(mnist):
    assert mnist.left == {}


def test_hosts_get_one_private_folder_and_no_cuda(mnist):
    for host in mnist.lab.hosts:
        assert [path.name for path in host.disk.iterdir()] == [".tfherd"]
        assert (host.disk / ".tfherd").stat().st_mode & 0o077 == 0
        assert host.run("ls -A /tmp").stdout == ""
        layers = sorted(path.name.rpartition("-")[0] for path in (host.disk / ".tfherd/layers").iterdir())
        assert layers == ["tf1.14", "tfherd", "tools"]


def test_piped_output_is_a_few_plain_lines(mnist):
    assert mnist.done.err == ""
    assert not set(mnist.done.out) & set("\x1b\r━")
    assert "TASK [" not in mnist.done.out
    assert "runs/mnist/model/" in mnist.done.out
    for task in ("ps-0", "worker-0", "worker-1"):
        assert "warning" not in mnist.log(task).lower()


def test_a_second_job_shares_the_runtime(mnist, laptop_for):
    other = laptop_for(mnist.lab)
    other.inventory(ps=[], workers=["second"])
    other.job(command=["python", "-c", "import tensorflow as tf; print(tf.__version__)"], cluster="manual")
    before = mnist.lab["second"].bytes_received()
    other.tfherd("deploy")
    assert mnist.lab["second"].bytes_received() - before < 1_000_000
    assert other.log("worker-0").endswith("1.14.0\n")


@pytest.mark.parametrize("issync", [True, False])
def test_two_ps_and_three_workers_start_in_order_and_end_cleanly(laptop, issync):
    laptop.inventory(ps=["node3", "node2"], workers=["node1", "node3", "node2"])
    laptop.job(args={"max_steps": 12, "batch_size": 8, "issync": issync})
    laptop.tfherd("deploy")

    assert laptop.leftovers() == {}
    record = laptop.record()
    tasks = record["tasks"]
    assert [task["name"] for task in tasks] == ["ps-0", "ps-1", "worker-0", "worker-1", "worker-2"]
    assert [task["host"] for task in tasks] == ["node3", "node2", "node1", "node3", "node2"]
    assert [task["exit_code"] for task in tasks] == [0] * 5
    assert [task["started_at"] for task in tasks] == sorted({task["started_at"] for task in tasks})
    assert record["global_step"] == 12 if issync else 12 <= record["global_step"] <= 14

    found = run_script("read_results.py", laptop.results / "model")
    assert found["global_step"] == found["events"]["validation"]["loss"][-1][0] == record["global_step"]
    assert all(laptop.log(task["name"]) for task in tasks)
    for host in ("node2", "node3"):
        assert list((laptop.run_folder(host) / "model").iterdir()) == []


def test_with_no_ps_group_local_steps_train_and_deploy_names_a_slow_worker_once(laptop):
    laptop.inventory(ps=[], workers=["node1", "node2"])
    laptop.write("code/nets.py", (ROOT / "tests/scripts/own_nets.py").read_text())
    args = {"net": "nets:lagging", "max_steps": 32, "local_steps": "Auto", "profile_steps": 2}
    laptop.job(code="code", args=args)
    assert laptop.tfherd("deploy").said.count("The other workers wait for worker-1") == 1

    record = laptop.record()
    assert [task["host"] for task in record["tasks"]] == ["node1", "node2"] * 2
    assert record["local_steps"][0]["step_seconds"] > 0.4
    assert "WAITING FOR OTHERS" in laptop.tfherd("status").out
    assert (laptop.results / "model/profile/steps-11-12.json").is_file()


def test_the_local_default_needs_no_ssh(laptop, tmp_path):
    laptop.environment |= {"HOME": str(tmp_path), "TFHERD_CACHE": str(laptop.lab.folder.parent)}
    laptop.job(args={"max_steps": 3})
    preinstall(tmp_path, "tf1.14")  # test_installed.py has the local default unpack it
    logins = laptop.count_logins()
    try:
        laptop.run(_make_deploy(laptop, ROOT / "inventory/local.yml"))
        assert (
            json.loads((tmp_path / ".tfherd/runs" / laptop.name / "run.json").read_text()) == laptop.record()
        )
    finally:
        shutil.rmtree(tmp_path / ".tfherd", ignore_errors=True)
    assert [task["exit_code"] for task in laptop.record()["tasks"]] == [0, 0, 0]
    assert laptop.record()["global_step"] == 3
    assert logins() == 0
