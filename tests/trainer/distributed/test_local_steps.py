"""`local_steps`: each worker trains its own copy, and the copies are averaged."""

import signal

import numpy as np
import pytest

from tests.trainer.harness import CHIEF, OWN, Run, distances
from tests.trainer.reference import batch, probabilities
from tfherd._data import sample

LINEAR = {"net": f"{OWN}:linear", "optimizer": "sgd", "lr": 0.5}
KERAS = {"kind": "keras", "input_fn": "tests.scripts.own_keras:batches"}


def head(run: Run) -> np.ndarray:
    return np.vstack([run.results.values[f"linear/head/{name}"] for name in ("kernel", "bias")])


def test_one_local_step_of_plain_sgd_is_sync_training_and_gives_the_same_checkpoint(new_run):
    flags = {"optimizer": "sgd", "lr": 0.05, "max_steps": 6, "weight_decay": 0.1, "decay_epochs": 1}
    local = new_run(ps=2, workers=3, batch_size=4, towers=2, local_steps=1, **flags).complete()
    alone = new_run(batch_size=12, **flags).complete()
    assert max(distances(local.results, alone.results)) < 1e-5
    assert local.results.values.keys() == alone.results.values.keys()
    assert local.results.positions == [72] * 3
    assert local.progress()["metrics"]["val_loss"] == pytest.approx(alone.progress()["metrics"]["val_loss"])


def test_the_mean_of_a_round_arrives_after_the_next_and_a_checkpoint_waits_for_it(new_run, data):
    first = new_run(max_steps=1, batch_size=4, **LINEAR).complete()
    run = new_run(after=first, ps=1, workers=2, batch_size=2, local_steps=2, max_steps=8, **LINEAR).complete()

    copies = np.stack([head(first)] * 2)
    snapshots = copies.copy()
    for step in range(7):
        if step % 2 == 0:
            copies += snapshots.mean(axis=0) - snapshots
            snapshots = copies.copy()
        for worker, copy in enumerate(copies):
            inputs, labels = batch(data, slice(4 + 4 * step + worker, 8 + 4 * step, 2))
            inputs = np.hstack([inputs, np.ones((2, 1))])
            copy -= 0.5 * inputs.T @ (probabilities(inputs @ copy) - np.eye(3)[labels]) / 2
    assert np.abs(copies[0] - copies[1]).max() > 1e-3
    np.testing.assert_allclose(head(run), copies.mean(axis=0), atol=1e-5)


def test_batch_norms_statistics_are_averaged_and_never_rounded(new_run, data):
    flags = {"net": f"{OWN}:layers", "batch_size": 4, "max_steps": 1, "fp16_wire": True}
    run = new_run(ps=1, workers=2, local_steps=3, **flags).complete()
    of_both = batch(data, slice(8))[0].mean(axis=0)
    np.testing.assert_allclose(run.results.values["layers/norm/moving_mean"], 0.5 * of_both, atol=1e-6)


def test_a_stop_in_mid_round_saves_the_mean_and_any_cluster_resumes_it(new_run):
    flags = {"net": f"{OWN}:unhurried", "batch_size": 2, "save_steps": 10**4, "steps_to_val": 10**4}
    with new_run(ps=1, workers=2, local_steps=1000, max_steps=10**4, **flags) as stopped:
        stopped.start()
        stopped.wait_for_line(CHIEF, "step 1:")
        stopped.signal(CHIEF, signal.SIGTERM)
        assert stopped.exit_codes() == {"ps-0": 0, CHIEF: 143, "worker-1": 0}
    step = stopped.results.global_step
    assert step < 100
    assert f"after {step} batches" in stopped.log("worker-1")

    alone = new_run(after=stopped, ps=1, local_steps="auto", max_steps=step + 1, **flags).complete()
    assert "from 4 to 2 examples" in alone.log()
    in_sync = new_run(after=alone, ps=1, workers=2, max_steps=step + 2, **flags).complete()
    assert in_sync.results.positions == [4 * step + 6] * 2


def test_auto_records_its_choice_and_keeps_the_times_of_saves_and_validations(new_run):
    cadence = {"max_steps": 40, "save_steps": 17, "steps_to_val": 25, "profile_steps": 3}
    run = new_run(ps=2, workers=2, batch_size=4, local_steps="auto", **cadence).complete()
    choice = run.progress()["local_steps"][0]
    assert f"local_steps is {choice['local_steps']}," in run.log()
    assert min(choice.values()) > 0
    assert run.results.steps("validation") == [25, 40]
    assert sorted(path.stem[-2:] for path in run.model_dir.glob("*.index")) == ["17", "34", "40"]
    assert run.progress()["metrics"]["val_accuracy"] == 1
    assert (run.model_dir / "profile/steps-11-13.json").exists()


@pytest.mark.parametrize("runtime", ["tf1.14", "tf2.15"])
def test_keras_with_towers_and_float16_on_the_wire_stays_close_to_one_large_batch(new_run, runtime):
    flags = {**KERAS, "model_fn": "tests.scripts.own_keras:plain", "epochs": 2, "runtime": runtime}
    local = new_run(
        ps=1, workers=2, batch_size=4, towers=2, local_steps=1, fp16_wire=True, **flags
    ).complete()
    alone = new_run(batch_size=8, **flags).complete()
    assert "step 6: validation" in local.log()
    losses = [run.progress()["metrics"]["val_loss"] for run in (local, alone)]
    assert losses[0] != losses[1]
    assert losses[0] == pytest.approx(losses[1], rel=1e-3)  # momentum is linear, so it averages too


def test_a_resume_gives_every_worker_the_chiefs_optimizer(new_run):
    flags = {**LINEAR, "optimizer": "momentum", "moving_average_decay": 0.5}
    first = new_run(batch_size=4, max_steps=3, **flags).complete()
    local = new_run(
        after=first, ps=1, workers=2, batch_size=2, local_steps=1, max_steps=5, **flags
    ).complete()
    alone = new_run(after=first, batch_size=4, max_steps=5, **flags).complete()
    np.testing.assert_allclose(head(local), head(alone), atol=1e-5)


def test_the_detector_trains_on_2_15(new_run):
    flags = {"kind": "ssd", "dataset_dir": sample.prepared("shapes"), "runtime": "tf2.15", "batch_size": 2}
    run = new_run(ps=1, workers=2, local_steps=2, fp16_wire=True, max_steps=5, **flags).complete()
    assert run.progress()["validated_step"] == 5
    assert "after 5 batches" in run.log("worker-1")


def test_it_is_refused_with_async_training(new_run):
    assert "Leave one out" in new_run(local_steps=4, issync=False).refusal()
