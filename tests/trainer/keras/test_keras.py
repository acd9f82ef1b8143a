"""`kind: keras`."""

import signal

import numpy as np
import pytest

from tests.trainer.harness import CHIEF, Run, distances, run_script

OWN = "tests.scripts.own_keras"


@pytest.fixture(scope="module")
def keras_run(new_run):
    def make(model="plain", data="batches", **settings) -> Run:
        functions = {"model_fn": f"{OWN}:{model}", "input_fn": f"{OWN}:{data}"}
        return new_run(**{"kind": "keras", "epochs": 2, "batch_size": 8, **functions, **settings})

    return make


@pytest.fixture(scope="module")
def alone(keras_run) -> Run:
    return keras_run().complete()


def files(run: Run) -> list[str]:
    return sorted(path.name for path in run.model_dir.glob("*.h5"))


def test_two_hosts_with_two_devices_each_equal_one_large_batch(keras_run, alone):
    cluster = keras_run(ps=1, workers=2, towers=2, batch_size=4, log_device_placement=True).complete()
    assert cluster.results.global_step == alone.results.global_step == 12
    assert max(distances(cluster.results, alone.results)) < 1e-6
    assert "replica_1/" in cluster.log("worker-1")
    cluster.assert_a_sweep_sees_its_scores()

    last = files(cluster)[-1]
    stock = run_script("read_keras_file.py", cluster.model_dir / last)
    assert stock["layers"] == ["InputLayer", "Dense", "Dense"]
    assert last == f"model.0002-{stock['val_loss']:.4f}.h5"


@pytest.mark.parametrize("runtime", ["tf1.14", "tf2.15"])
def test_an_embedding_trains_as_in_one_process_and_stays_on_its_ps(keras_run, runtime):
    one = keras_run("embedded", "tokens", batch_size=12, runtime=runtime).complete()
    cluster = keras_run("embedded", "tokens", ps=1, workers=3, batch_size=4, runtime=runtime).complete()
    losses = [run.progress()["metrics"]["val_loss"] for run in (one, cluster)]
    assert losses[0] == pytest.approx(losses[1], rel=1e-5)
    if runtime == "tf1.14":  # 2.15 places these updates by colocation, which the drawn graph leaves out
        crossing = run_script("read_crossings.py", next(cluster.model_dir.glob("train/events*")))
        assert [32, 3] in crossing  # the dense layer's kernel
        assert [50, 8] not in crossing


def test_a_file_is_saved_only_for_the_best_loss_even_a_negative_one_from_before_a_restart(keras_run):
    first = keras_run("negative").complete()
    assert [name[:12] for name in files(first)] == ["model.0001--", "model.0002--"]
    worse = keras_run("negative", after=first, epochs=3, lr=8).complete()
    assert worse.results.steps("validation") == [6, 12, 18]
    losses = [loss for _, loss in worse.results.events["validation"]["loss"]]
    assert losses[1] < losses[0] < 0
    assert losses[1] < losses[2]
    assert files(worse) == files(first)


def test_async_workers_that_change_twice_read_each_example_once_in_each_epoch(keras_run):
    counting = {"model": "tally", "data": "numbers", "issync": False, "batch_size": 2, "epochs": 0}
    two = keras_run(ps=1, workers=2, max_steps=20, **counting).complete()
    three = keras_run(after=two, ps=1, workers=3, max_steps=40, **counting).complete()
    assert "with 3 workers in place of 2, the batch of a step stays at 2 examples" in three.log()
    one = keras_run(after=three, **counting | {"epochs": 5}).complete()
    assert one.results.values["visits/embeddings"].ravel().tolist() == [5] * 48
    assert one.results.global_step == one.progress()["max_steps"] == 5 * 24


def test_a_stop_does_not_wait_for_a_validation_and_the_resumed_run_makes_up_for_it(keras_run):
    with keras_run(data="endless_validation", val_batches=10**9) as run:
        run.start()
        run.wait_for_line(CHIEF, "validating")
        run.signal(CHIEF, signal.SIGTERM)
        assert run.exit_code() == 143
    assert "saved model.ckpt-7" in run.log()
    assert "step 7: validation" in keras_run(after=run).complete().log()


def test_pretrained_weights_load_by_name_before_the_model_is_replicated(keras_run, alone):
    source = alone.model_dir / files(alone)[-1]
    run = keras_run("wider", finetune=source, towers=2, lr=0, epochs=1).complete()
    assert np.array_equal(run.results.values["hidden/kernel"], alone.results.values["hidden/kernel"])
    assert "restored 1 of 2 layers" in run.log()
    assert "head has weights of [(5, 3), (3,)], and should have [(5, 7), (7,)]" in run.log()


def test_batch_norm_moves_on_several_devices_and_exports_without_its_switches(keras_run, new_run):
    run = keras_run("normalised", towers=2).complete()
    assert np.abs(run.results.values["norm/moving_mean"]).min() > 0
    exported = new_run(after=run, mode="exporting").complete()
    graph = run_script("read_frozen.py", exported.output_dir / "model.pb")
    assert not {"Switch", "RandomUniform"} & set(graph["ops"])


def test_a_generative_model_without_targets_trains_is_tested_and_predicts(keras_run, tmp_path):
    run = keras_run("variational", "unlabelled", epochs=6, towers=2).complete()
    losses = [loss for _, loss in run.results.events["validation"]["loss"]]
    assert losses[-1] < 0.65 < losses[0]  # two numbers can hold half of the four's variance
    assert run_script("read_keras_file.py", run.model_dir / files(run)[-1])["layers"][-2:] == [
        "Lambda",
        "Dense",
    ]
    tested = (
        keras_run("variational", "unlabelled", after=run, mode="testing")
        .complete()
        .written("evaluation.json")
    )
    assert (tested["split"], tested["examples"]) == ("val", 21)
    assert tested["loss"] == pytest.approx(min(losses), rel=0.1)

    np.save(tmp_path / "two.npy", np.zeros((2, 4)))
    np.save(tmp_path / "wrong.npy", np.zeros((2, 5)))
    (tmp_path / "typed.txt").write_text("1 2 3 4")
    flags = {"mode": "predicting", "files": tmp_path, "read_fn": f"{OWN}:read"}
    found = keras_run("variational", "unlabelled", after=run, **flags).complete().written("predictions.json")
    *good, bad = found["predictions"]
    assert [(each["file"], len(each["outputs"]["drawn"])) for each in good] == [("two.npy", 4)] * 2 + [
        ("typed.txt", 4)
    ]
    assert "the shape (2, 5)" in bad["problem"]


def test_two_outputs_and_a_mask_score_alike_in_training_and_in_uneven_validation_batches(keras_run):
    scores = keras_run("masked", "padded", towers=2, lr=0, epochs=1).complete().progress()["metrics"]
    assert scores["val_loss"] == pytest.approx(scores["val_tags_loss"] + 0.1 * scores["val_amount_loss"])
    assert scores["val_loss"] == pytest.approx(scores["loss"])
    assert scores["val_tags_acc"] == pytest.approx(scores["tags_acc"])


def test_a_recurrent_model_that_keras_cannot_describe_freezes_but_is_refused_as_tflite(keras_run, new_run):
    run = keras_run("recurrent").complete()
    assert "has only the weights" in run.log()
    export = new_run(mode="exporting", formats="pb,tflite", checkpoint=run.model_dir / files(run)[-1])
    assert "TFLite 1.14 has no loops" in export.refusal()
    assert "wrote model.pb" in export.log()


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"model": "uncompiled"}, "is not compiled"),
        ({"data": "unlabelled"}, "it has no targets"),
        ({"data": "failing", "epoch_batches": 5}, "failed on the split train: KeyError: 'a file is gone'"),
    ],
)
def test_a_fault_in_the_users_code_is_named(keras_run, settings, problem):
    assert problem in keras_run(**settings).refusal()
