"""N workers with batch B give the weights of one process with batch N x B.

The two add in another order, so they differ by rounding, and rounding can flip a near-tie in a
max-pool or ReLU. So these runs are short, and the long one is compared with the same additions.
"""

import numpy as np
import pytest

from tests.trainer.harness import ROOT, Run, distances, run_script
from tfherd._data import sample

TOLERANCE = 1e-5


def assert_same_training(cluster: Run, alone: Run, untrained: Run) -> None:
    apart, moved = distances(cluster.results, alone.results), distances(cluster.results, untrained.results)
    print(f"{len(cluster.tasks)} tasks: {max(apart):.1e} apart, after moving up to {max(moved):.1e}")
    assert max(apart) <= TOLERANCE
    assert min(moved) > 50 * TOLERANCE


@pytest.fixture(scope="module")
def untrained(new_run) -> Run:
    return new_run(optimizer="sgd", lr=0, max_steps=1).complete()


@pytest.fixture(scope="module")
def untrained_on_digits(new_run) -> Run:
    return new_run(dataset_dir=sample.mnist(), optimizer="sgd", lr=0, max_steps=1).complete()


def test_three_workers_and_two_ps_match_one_process(new_run, sync_run, untrained):
    alone = new_run(batch_size=12, optimizer="momentum", lr=0.02, max_steps=7, log_frequency=2).complete()
    assert_same_training(sync_run, alone, untrained)
    for curve in ("training", "validation"):
        cluster_loss, lone_loss = (run.results.events[curve]["loss"][-1] for run in (sync_run, alone))
        assert cluster_loss == pytest.approx(lone_loss, abs=TOLERANCE)


def test_two_workers_match_one_process_on_real_digits(new_run, untrained_on_digits):
    flags = {"dataset_dir": sample.mnist(), "optimizer": "momentum", "lr": 0.01, "max_steps": 8}
    cluster = new_run(ps=1, workers=2, batch_size=16, **flags).complete()
    assert_same_training(cluster, new_run(batch_size=32, **flags).complete(), untrained_on_digits)


def test_a_cluster_matches_its_arithmetic_done_in_turn_bit_for_bit(new_run, untrained_on_digits, tmp_path):
    flags = {"dataset_dir": sample.mnist(), "optimizer": "sgd", "lr": 0.05, "batch_size": 16, "max_steps": 25}
    cluster = new_run(after=untrained_on_digits, ps=1, workers=2, **flags).complete()
    argv = [f"--{name}={value}" for name, value in flags.items()]
    argv.append(f"--model_dir={untrained_on_digits.model_dir}")
    run_script("replay_sync.py", 2, tmp_path / "replay.npz", *argv, PYTHONPATH=str(ROOT))

    assert min(distances(cluster.results, untrained_on_digits.results)) > 50 * TOLERANCE
    with np.load(tmp_path / "replay.npz") as replayed:
        for name, weight in cluster.results.weights.items():
            np.testing.assert_array_equal(weight, replayed[name], name)
