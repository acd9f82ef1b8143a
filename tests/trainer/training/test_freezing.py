"""`freeze`, and the thaw."""

import numpy as np
import pytest

from tests.trainer.harness import OWN, distances, run_script

DEEP = {"net": f"{OWN}:deep", "lr": 0.01}
THAWING = {**DEEP, "freeze": "backbone", "freeze_epochs": 0.6, "max_steps": 7}  # after 4 steps of 8 examples
KERAS = {
    "kind": "keras",
    "model_fn": "tests.scripts.own_keras:on_a_base",
    "input_fn": "tests.scripts.own_keras:tokens",
}


@pytest.fixture(scope="module")
def untrained(new_run):
    return new_run(**DEEP | {"lr": 0, "max_steps": 1, "freeze": "norm"}).complete()


@pytest.fixture(scope="module")
def frozen(new_run):
    return new_run(ps=1, workers=2, batch_size=4, freeze="backbone", max_steps=4, **DEEP).complete()


@pytest.fixture(scope="module")
def thawed(new_run):
    return new_run(batch_size=8, **THAWING).complete()


def moved(run, since):
    values = run.results.values
    return {
        name
        for name, first in since.results.values.items()
        if name.startswith("deep/") and "Adam" not in name and not np.array_equal(values[name], first)
    }


def crossings(run):
    return run_script("read_crossings.py", next(run.model_dir.glob("train/events*")))


def test_frozen_weights_and_statistics_stay_get_no_optimizer_and_do_not_travel(frozen, untrained):
    assert moved(frozen, untrained) == {"deep/head/kernel", "deep/head/bias"}
    assert {name.split("/")[1] for name in frozen.results.values if "Adam" in name} == {"head"}
    assert [20, 3] in crossings(frozen)
    assert [each for each in crossings(frozen) if each in ([64, 20], [20])] == []
    assert "1,403 trainable parameters; 1,340 of them are frozen" in frozen.log()


def test_thawed_weights_begin_at_a_lower_rate_and_batch_norm_keeps_its_statistics(new_run, frozen):
    run = new_run(after=frozen, batch_size=8, **THAWING | {"max_steps": 5, "thaw_factor": 0.2}).complete()
    assert not any("moving" in name for name in moved(run, frozen))
    step = run.results.values["deep/first/kernel"] - frozen.results.values["deep/first/kernel"]
    assert np.median(np.abs(step)) == pytest.approx(
        0.002, rel=0.01
    )  # Adam's first step is as long as its rate


@pytest.mark.parametrize("stop", [2, 4, 6])
def test_a_cluster_that_resumes_before_at_or_after_the_thaw_ends_alike(new_run, thawed, stop):
    first = new_run(batch_size=8, **THAWING | {"max_steps": stop}).complete()
    resumed = new_run(after=first, ps=1, workers=2, batch_size=4, **THAWING).complete()
    assert max(distances(resumed.results, thawed.results)) < 1e-5
    assert f"after {7 - stop} batches" in resumed.log("worker-1")


def test_local_steps_thaw_together(new_run):
    flags = {**THAWING, "optimizer": "sgd", "lr": 0.5, "moving_average_decay": 0.5}
    local = new_run(ps=1, workers=2, batch_size=4, local_steps=1, **flags).complete()
    alone = new_run(batch_size=8, **flags).complete()
    assert max(distances(local.results, alone.results)) < 1e-5


def test_async_workers_thaw_and_patterns_choose_by_name(new_run, untrained):
    flags = {**THAWING, "freeze": "fir*, norm/gamma", "max_steps": 40, "freeze_epochs": 2, "fp16_wire": True}
    run = new_run(ps=1, workers=2, batch_size=4, issync=False, **flags).complete()
    assert {"deep/first/kernel", "deep/norm/moving_mean"} <= moved(run, untrained)
    assert "1,320 of them are frozen" in run.log()


@pytest.mark.parametrize("runtime", ["tf1.14", "tf2.15"])
def test_a_keras_models_base_is_its_backbone(new_run, runtime):
    flags = {**KERAS, "freeze": "backbone", "freeze_epochs": 0.5, "max_steps": 5, "runtime": runtime}
    together = new_run(ps=1, workers=2, batch_size=4, **flags).complete()
    assert "406 of them are frozen" in together.log()
    (sums,) = run_script("read_values.py", together.model_dir)
    assert sums["norm/moving_mean"] == 0 != sums["norm/beta"]
    assert [each for each in crossings(together) if each[-1:] == [7] or each == [28]] == []


@pytest.mark.parametrize(
    ("pattern", "told"),
    [
        ("frist", "frist matches no trainable weight. They have names such as deep/first/kernel"),
        ("*", "no weight is left"),
    ],
)
def test_a_pattern_must_leave_some_and_match_some(new_run, pattern, told):
    assert told in new_run(freeze=pattern, **DEEP).refusal()
