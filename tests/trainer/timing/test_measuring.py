"""Where the time of real runs goes. The pauses are so long that a busy machine cannot hide them."""

import json
from itertools import pairwise

import pytest

from tests.trainer.harness import CHIEF, OWN
from tfherd._comparing import curves
from tfherd._data import sample


def largest(shares: dict[str, float]) -> str:
    return max(shares, key=shares.get)


@pytest.mark.parametrize("local_steps", [0, 2])
def test_the_chief_waits_for_a_worker_that_computes(new_run, local_steps):
    flags = {"net": f"{OWN}:lagging", "max_steps": 9, "local_steps": local_steps}
    run = new_run(ps=1, workers=2, batch_size=2, **flags).complete()
    shares = run.progress()["time_shares"]
    assert {name: largest(each) for name, each in shares.items()} == {
        CHIEF: "waiting",
        "worker-1": "computing",
    }
    assert sum(shares[CHIEF].values()) == pytest.approx(1, abs=0.01)
    assert curves.read(run.model_dir)["time_of_worker-1/computing"].points


def test_slow_input_is_measured_and_named_once(new_run):
    functions = {
        "model_fn": "tests.scripts.own_keras:plain",
        "input_fn": "tests.scripts.own_keras:slow_batches",
    }
    run = new_run(kind="keras", batch_size=1, epoch_batches=48, max_steps=26, **functions).complete()
    assert largest(run.progress()["time_shares"][CHIEF]) == "input"
    assert run.log().count(run.progress()["advice"]) == 1
    assert "input_fn" in run.progress()["advice"]


def test_an_estimators_workers_are_measured_and_its_profile_has_the_ps(new_run):
    flags = {"kind": "estimator", "dataset_dir": sample.prepared("reviews"), "profile_steps": 2}
    run = new_run(ps=1, workers=2, batch_size=4, max_steps=30, **flags).complete()
    assert run.progress()["time_shares"][CHIEF]["computing"] > 0
    [file] = (run.model_dir / "profile").iterdir()
    events = json.loads(file.read_bytes())["traceEvents"]
    devices = " ".join(each["args"]["name"] for each in events if each["ph"] == "M")
    assert "job:ps replica" in devices
    assert "job:chief replica" in devices
    # Perfetto drops slices that overlap in one row, and reads row 0 as that of the device's number.
    slices = sorted(
        (each["tid"] or each["pid"], each["ts"], each["dur"]) for each in events if each["ph"] == "X"
    )
    assert len(slices) > 100
    assert all(one[0] != other[0] or one[1] + one[2] <= other[1] for one, other in pairwise(slices))
