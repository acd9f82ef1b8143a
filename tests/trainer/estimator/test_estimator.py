"""`kind: estimator`."""

import json
import re
import shutil
import signal

import numpy as np
import pytest

from tests.trainer.harness import CHIEF, EVALUATOR, Run, run_script
from tfherd._data import sample

OWN = {f"{name}_fn": f"tests.scripts.own_estimator:{name}_fn" for name in ("model", "input")}
SMALL = {"embedding_size": 16, "filters": 16, "filter_widths": "2,3", "batch_size": 32, "dropout": 0}


@pytest.fixture(scope="module")
def text_run(new_run):
    return lambda **settings: new_run(
        kind="estimator", dataset_dir=sample.prepared("reviews"), **SMALL | settings
    )


@pytest.fixture(scope="module")
def cluster(text_run) -> Run:
    return text_run(
        ps=2, workers=2, evaluator=True, max_steps=300, save_steps=100, moving_average_decay=0.9
    ).complete()


def test_chief_worker_ps_and_evaluator_train_with_no_shared_disk_and_all_end(cluster):
    assert int(re.search(r"after (\d+) batches", cluster.log("worker-1"))[1]) > 0
    assert "the best so far" in cluster.log(EVALUATOR)
    assert "the best so far" not in cluster.log(CHIEF)
    progress = cluster.progress()
    assert progress["global_step"] == progress["validated_step"] == cluster.results.global_step >= 300
    assert progress["metrics"]["val_accuracy"] > 0.95
    cluster.assert_a_sweep_sees_its_scores()
    assert cluster.results.steps("training")[0] < 10
    assert cluster.results.steps("validation")[-1] == cluster.results.global_step
    assert "textcnn/embedding/Adagrad" in cluster.results.values
    assert not list(cluster.folder.glob("ps-*/model"))


def test_its_saved_model_takes_raw_strings_and_splits_them_as_prepare_does(cluster):
    texts = [
        "The PLOT was not dull.",
        "this film, is\tnever\u3000Superb!",
        "isn't ÉTÉ 好\nzebra",
        "",
        "so " * 99,
    ]
    answers = run_script("ask_saved_model.py", cluster.model_dir / "saved_model", json.dumps(texts))
    assert answers["classes"][:2] == ["positive", "negative"]
    assert answers["devices"] == []
    data = sample.prepared("reviews")
    about, vocabulary = (
        json.loads((data / "dataset.json").read_text()),
        (data / "vocabulary.txt").read_text().split(),
    )
    for text, ids in zip(texts, answers["ids"], strict=True):
        tokens = re.findall(about["token_pattern"], text.lower())[: about["max_tokens"]]
        named = [vocabulary[each] if each < len(vocabulary) else None for each in ids if each]
        assert named == [token if token in vocabulary else None for token in tokens]
    assert len({each for each in answers["ids"][2] if each >= len(vocabulary)}) > 2  # several buckets


def test_the_textcnn_exports_and_a_pair_that_cannot_work_is_refused(cluster, text_run):
    run = text_run(after=cluster, mode="exporting", formats="saved_model,pb,tflite-int8")
    assert "Cannot export as tflite-int8. TensorFlow 1.14 calibrates only float32" in run.refusal()
    assert run_script("read_frozen.py", run.output_dir / "model.pb")["placeholders"] == ["ids"]
    moved = (run.output_dir / "saved_model").rename(run.folder / "moved")
    (run.model_dir / "best/vocabulary.txt").unlink()
    assert run_script("ask_saved_model.py", moved, '["the music is so good."]')["classes"] == ["positive"]


def test_a_stopped_cluster_saves_and_resumes_alone(text_run):
    with text_run(ps=1, workers=2, max_steps=10**6, save_steps=10**6) as run:
        run.start()
        run.wait_for_line("worker-1", "examples/s")
        run.signal(CHIEF, signal.SIGTERM)
        assert run.exit_codes() == {"ps-0": 0, CHIEF: 143, "worker-1": 0}
    step = run.results.global_step
    assert f"stopped at step {step}" in run.log()
    resumed = text_run(after=run, max_steps=step + 3).complete()
    assert f"resuming from step {step}" in resumed.log()
    assert "with 1 worker in place of 2, the batch of a step stays at 32 examples" in resumed.log()
    assert sum(run.results.positions) == 2 * 32 * step
    assert resumed.progress()["validated_step"] == step + 3
    assert "textcnn/conv2/kernel has shape" in text_run(after=run, filters=4, max_steps=10**6).refusal()


def test_a_users_functions_take_the_textcnns_place(new_run, tmp_path):
    flags = {"kind": "estimator", "dataset_dir": "", "batch_size": 8, **OWN}
    run = new_run(ps=1, workers=2, max_steps=150, save_steps=50, **flags).complete()
    assert run.results.values["line/kernel"].ravel() == pytest.approx([2, -3], abs=1e-2)
    assert (run.model_dir / "saved_model/saved_model.pb").is_file()
    tested = new_run(after=run, mode="testing", **flags).complete().written("evaluation.json")
    assert tested["examples"] == 64
    assert tested["metrics"]["error"] < 1e-2
    np.save(tmp_path / "x.npy", [1, 1])
    found = (
        new_run(after=run, mode="predicting", files=tmp_path, **flags).complete().written("predictions.json")
    )
    assert found["predictions"][0]["outputs"]["y"] == pytest.approx([-1], abs=2e-2)


def test_finetuning_leaves_out_the_embedding_of_another_vocabulary(cluster, new_run, tmp_path):
    data = shutil.copytree(sample.prepared("reviews"), tmp_path / "data")
    padding, *tokens = (data / "vocabulary.txt").read_text().splitlines()
    (data / "vocabulary.txt").write_text("\n".join([padding, *reversed(tokens)]))
    run = new_run(
        kind="estimator", dataset_dir=data, finetune=cluster.model_dir, max_steps=1, **SMALL
    ).complete()
    assert "restored 6 of 7 variables" in run.log()
    assert "textcnn/embedding is for another vocabulary" in run.log()


def test_a_stop_does_not_wait_for_a_validation(new_run):
    endless = {
        "input_fn": "tests.scripts.own_estimator:endless_input_fn",
        "max_steps": 10**6,
        "save_steps": 5,
    }
    with new_run(kind="estimator", dataset_dir="", **OWN | endless) as run:
        run.start()
        run.wait_for_line(CHIEF, "validating")
        run.signal(CHIEF, signal.SIGTERM)
        assert run.exit_code() == 143
    assert (run.model_dir / f"model.ckpt-{run.progress()['global_step']}.index").exists()


def test_nan_is_not_retried(new_run):
    assert "Training has diverged" in new_run(kind="estimator", dataset_dir="", lr=1e6, **OWN).refusal()
