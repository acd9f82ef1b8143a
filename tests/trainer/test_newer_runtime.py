"""The same trainer on TensorFlow 2.15, and its checkpoints in 1.14."""

import pytest

from tfherd._data import sample

KERAS = {"model_fn": "tests.scripts.own_keras:normalised", "input_fn": "tests.scripts.own_keras:batches"}
KINDS = {
    "classifier": lambda: {"net": "mobilenetv2", "moving_average_decay": 0.5, "ps": 1, "workers": 2},
    "keras": lambda: {"kind": "keras", "towers": 2, **KERAS},
    "estimator": lambda: {"kind": "estimator", "dataset_dir": sample.prepared("reviews"), "ps": 1},
    "ssd": lambda: {"kind": "ssd", "dataset_dir": sample.prepared("shapes")},
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_model_trained_on_2_15_scores_the_same_in_1_14_and_exports_there(new_run, kind):
    flags = KINDS[kind]()
    trained = new_run(runtime="tf2.15", max_steps=6, batch_size=8, **flags).complete()
    assert "TensorFlow 2.15" in trained.log()
    assert "WARNING" not in trained.log()

    alone = {name: flags[name] for name in ("kind", "dataset_dir") if name in flags}
    tested = new_run(after=trained, mode="testing", split="val", **alone).complete()
    loss = trained.progress()["metrics"]["val_loss"]
    assert tested.written("evaluation.json")["loss"] == pytest.approx(loss, rel=1e-4)
    exported = new_run(after=trained, mode="exporting", formats="pb", samples=8, **alone).complete()
    assert exported.written("model.json")["tensorflow"] == "1.14.0"


def test_a_keras_model_that_was_written_for_1_14_trains_on_2_15(new_run):
    functions = {"model_fn": "examples.keras.models:mlp", "input_fn": "examples.keras.digits:batches"}
    short = {"max_steps": 2, "epoch_batches": 2, "val_batches": 2}
    run = new_run(runtime="tf2.15", kind="keras", dataset_dir=sample.mnist(), **functions, **short).complete()
    assert run.progress()["global_step"] == 2
