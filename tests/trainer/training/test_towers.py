"""Several devices in one worker. They are virtual CPUs here."""

import re
import subprocess

import pytest

from tests.trainer.harness import ROOT, Run, distances, environment, interpreter

FLAGS = {
    "optimizer": "momentum",
    "lr": 0.02,
    "max_steps": 5,
    "crop_size": 7,
    "flip": True,
    "weight_decay": 0.01,
}


@pytest.fixture(scope="module")
def start(new_run) -> Run:
    return new_run(**FLAGS | {"max_steps": 1, "batch_size": 8}).complete()


@pytest.fixture(scope="module")
def three_towers(new_run, start) -> Run:
    return new_run(after=start, batch_size=8, towers=3, log_device_placement=True, **FLAGS).complete()


@pytest.fixture(scope="module")
def in_a_cluster(new_run, start) -> Run:
    settings = {"ps": 1, "workers": 2, "batch_size": 4, "towers": 2, "log_device_placement": True}
    return new_run(after=start, **settings, **FLAGS).complete()


def test_uneven_towers_and_towers_in_a_cluster_equal_one_large_batch(
    new_run, start, three_towers, in_a_cluster
):
    whole = new_run(after=start, batch_size=8, **FLAGS).complete()
    assert min(distances(whole.results, start.results)) > 1e-4
    for run in (three_towers, in_a_cluster):
        assert max(distances(run.results, whole.results)) < 1e-6
        assert run.progress()["metrics"] == pytest.approx(whole.progress()["metrics"], abs=1e-5)


def placed(run: Run, task: str, name: str) -> set[str]:
    return set(re.findall(rf"{name}: \(\w+\):? ?(/job:\w+/replica:0/task:\d/device:CPU:\d)", run.log(task)))


def test_the_log_shows_a_tower_on_each_device_and_the_variables_on_the_cpu_or_ps(three_towers, in_a_cluster):
    alone = "/job:localhost/replica:0/task:0/device:CPU:"
    for operation in (r"conv1/Conv2D", r"conv1/Conv2D_grad/Conv2DBackpropFilter"):
        assert placed(three_towers, "worker-0", operation) == {f"{alone}{n}" for n in range(3)}
    assert placed(three_towers, "worker-0", "conv1/kernel") == {f"{alone}0"}
    second = "/job:worker/replica:0/task:1/device:CPU:"
    assert placed(in_a_cluster, "worker-1", "conv1/Conv2D") == {f"{second}0", f"{second}1"}
    assert placed(in_a_cluster, "worker-1", "conv1/kernel") == {"/job:ps/replica:0/task:0/device:CPU:0"}


def test_a_machine_that_corrupts_copies_between_devices_is_stopped_before_training(data, tmp_path):
    command = [interpreter(), ROOT / "tests/scripts/corrupt_copies.py", f"--dataset_dir={data}", "--towers=3"]
    env = environment(PYTHONPATH=str(ROOT))
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.returncode == 2
    assert "a + b is wrong when a is on /device:CPU:0 and b is on /device:CPU:2" in done.stderr
    assert not (tmp_path / "model").exists()
