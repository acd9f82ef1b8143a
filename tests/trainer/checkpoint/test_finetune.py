import shutil

import numpy as np
import pytest

from tests.trainer.harness import CHIEF, OWN, Run


@pytest.fixture(scope="module")
def tuned(new_run, sync_run, data, tmp_path_factory) -> Run:
    """On a fourth class, in a cluster whose ps cannot see the source. Nothing moves at a rate of 0."""
    more = shutil.copytree(data, tmp_path_factory.mktemp("more") / "data")
    (more / "dataset.json").write_text('{"classes": ["a", "b", "c", "d"], "size": 8, "channels": 1}')
    flags = {"dataset_dir": more, "lr": 0, "moving_average_decay": 0.9}
    run = new_run(ps=1, max_steps=1, finetune="/proc/self/cwd/source/model.ckpt-7.index", **flags)
    shutil.copytree(sync_run.model_dir, run.folder / CHIEF / "source")
    return run.complete()


def test_what_matches_is_restored_and_the_run_starts_at_step_0(tuned, sync_run):
    values = tuned.results.values
    for name, weight in sync_run.results.weights.items():
        if "logits" not in name:
            np.testing.assert_array_equal(values[name], weight)
            np.testing.assert_array_equal(values[f"{name}/ExponentialMovingAverage"], weight)
    assert values["mnist_cnn/logits/kernel"].shape == (1024, 4)
    assert tuned.results.steps("training") == [1]


def test_it_says_what_it_skipped(tuned):
    assert tuned.progress()["finetune"] == [
        "restored 6 of 8 variables from model.ckpt-7",
        "skipped, so it starts afresh: mnist_cnn/logits/kernel has shape [1024, 3], and should be [1024, 4]",
        "skipped, so it starts afresh: mnist_cnn/logits/bias has shape [3], and should be [4]",
    ]
    assert "finetune: restored 6 of 8" in tuned.log()


def test_a_resume_uses_the_runs_own_checkpoint(new_run, sync_run, async_run):
    flags = {"optimizer": "momentum", "lr": 0, "max_steps": 8, "finetune": async_run.model_dir}
    resumed = new_run(after=sync_run, **flags).complete()
    for name, weight in sync_run.results.weights.items():
        np.testing.assert_array_equal(resumed.results.values[name], weight)


def test_it_fails_if_nothing_matches(new_run, sync_run):
    with new_run(net=f"{OWN}:linear", finetune=sync_run.model_dir) as run:
        run.start()
        assert run.exit_code() == 2
    assert "error: finetune: nothing in model.ckpt-" in run.log()
    assert not (run.model_dir / "checkpoint").exists()
