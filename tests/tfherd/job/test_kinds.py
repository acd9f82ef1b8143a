"""The laptop's side of Keras, Estimator and SSD jobs, and of export."""

import json

import pytest
from PIL import Image
from pydantic import ValidationError

from tests.tfherd.builders import cluster, facts, job, planned, read, refusal, write
from tfherd._base.paths import COLLECTION
from tfherd._hosts.facts import RunOnHost
from tfherd._job import job_file
from tfherd._planning import inputs, redeploy
from tfherd._report import drawn_boxes
from tfherd._steps import export

KERAS = {"kind": "keras", "model_fn": "a:model", "input_fn": "a:batches"}


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        (
            {"args": {"model_fn": "a:b"}},
            "this is for the kind keras or estimator, and args.kind is classifier",
        ),
        ({"args": {**KERAS, "model_fn": "build"}}, "Write module:function"),
        ({"args": {"net": "ssd300"}}, "Add kind: ssd"),
        ({"args": {"kind": "SSD", "net": "resnet50"}}, "Choose from: ssd300, ssd_light"),
        ({"args": {"kind": "estimator", "filter_widths": ["3", "0"]}}, "whole numbers from 1"),
        ({"args": {"kind": "estimator"}, "gpus_per_worker": 2}, "uses one GPU"),
        ({"args": {"formats": "pb"}}, "`export` set this"),
    ],
)
def test_a_flag_that_does_not_suit_the_kind_is_refused(keys, problem):
    with pytest.raises(ValidationError, match=problem):
        job(**keys)


def test_a_keras_job_needs_its_functions_to_train_but_not_to_open_a_file(tmp_path):
    (tmp_path / "a.py").touch()
    lacking = job(code=tmp_path, args={"kind": "keras", "model_fn": "a:b"})
    job_file.check_folders(lacking, tmp_path / "job.yml", trains=False)
    assert "args.input_fn: missing" in refusal(job_file.check_folders, lacking, tmp_path / "job.yml")


def test_each_kind_has_its_own_sample_and_defaults():
    assert [job(args=args).data for args in ({"kind": "ssd"}, {"kind": "estimator"}, KERAS)] == [
        "sample:shapes",
        "sample:reviews",
        None,
    ]
    spelt_out = job(args={"kind": "estimator", "optimizer": "Adagrad", "filter_widths": "3, 4, 5"})
    assert inputs.describe(spelt_out, cluster(), None, None)["args"] == {"kind": "estimator"}


@pytest.mark.parametrize("name", ["keras-mlp", "keras-autoencoder", "keras-xception", "textcnn", "ssd"])
def test_the_example_jobs_are_valid(name):
    path = (COLLECTION / "trainer").resolve().parent / f"jobs/{name}.yml"
    loaded = job_file.load(path)
    job_file.check_folders(loaded, path)
    assert loaded.name == name


def test_an_estimator_is_told_of_its_evaluator_and_has_none_without_a_ps():
    tasks = planned(job(args={"kind": "estimator"}), cluster(evaluator="a")).tasks
    configs = [json.loads(task.env["TF_CONFIG"]) for task in tasks]
    assert [each["task"]["type"] for each in configs] == ["ps", "chief", "worker", "evaluator"]
    assert configs[1]["cluster"]["evaluator"] == [tasks[3].endpoint]
    assert not any(word.startswith("--ps_hosts") for word in tasks[1].argv)
    assert len(planned(job(args={"kind": "estimator"}), cluster("", "a", "a")).tasks) == 1


@pytest.mark.parametrize(
    ("before", "saved", "change", "problem"),
    [
        ({"kind": "estimator"}, {"filters": 100}, {"filters": "8"}, "made with filters 100, not 8"),
        ({"kind": "estimator"}, {"filters": 100}, {"dropout": "0.1"}, None),
        ({"kind": "estimator"}, {}, {"kind": "ssd"}, "made with kind estimator, not ssd"),
        ({**KERAS, "epochs": "2"}, {"optimizer": "RMSprop"}, {"epochs": "3"}, None),
        ({**KERAS, "epochs": "2"}, {"optimizer": "RMSprop"}, {"lr": "0.1"}, "Raise args.epochs"),
    ],
)
def test_a_change_resumes_only_if_the_checkpoint_fits_and_steps_are_left(before, saved, change, problem):
    first, second = job(args=before), job(args=before | change)
    found = facts(
        run=RunOnHost(record={"id": "1", "state": "succeeded"}),
        inputs=inputs.describe(first, cluster(), None, None),
        trainer={"kind": before["kind"], **saved},
        checkpoint_step=10,
    )
    given = (second, inputs.describe(second, cluster(), None, None), {}, "a", {"a": found})
    assert problem in refusal(redeploy.decide, *given) if problem else redeploy.decide(*given).resumes


def test_formats_may_be_spelt_loosely():
    assert export.named(["PB, SavedModel", "tflite_int8"]) == ["pb", "saved_model", "tflite-int8"]
    assert "Did you mean tflite?" in refusal(export.named, ["tfltie"])


def test_exports_of_one_checkpoint_add_up_and_those_of_another_are_moved_aside(tmp_path):
    def place(digest, name):
        about = dict.fromkeys(("format", "inputs", "outputs", "preprocessing"), 1)
        made = {**about, "digest": digest, "global_step": 7, "exports": {name: {"file": name}}}
        whole = export.place(made, write(tmp_path / "out", {name: digest}), tmp_path / "export")
        write(tmp_path / "export", {"model.json": json.dumps(whole)})
        return list(whole["exports"])

    assert (place("one", "pb"), place("one", "tflite"), place("two", "pb")) == (
        ["pb"],
        ["pb", "tflite"],
        ["pb"],
    )
    assert read(tmp_path / "export").keys() == {"pb", "model.json"}
    assert read(tmp_path / "export.step-7")["pb"] == "one"


def test_boxes_are_drawn_where_they_are_and_pictures_of_one_name_are_kept_apart(tmp_path):
    for name in ("a.png", "a.bmp"):
        Image.new("RGB", (1000, 500), "white").save(tmp_path / name)
    found = {"label": 0, "name": "猫", "score": 0.9, "box": [0.1, 0.2, 0.5, 0.8]}
    answers = [(str(tmp_path / "a.png"), [found]), (str(tmp_path / "a.bmp"), [])]
    first, second = drawn_boxes.draw_all(answers, tmp_path / "predictions")
    assert first["objects"][0]["box"] == [100, 100, 500, 400]
    greens = [
        [Image.open(tmp_path / each["drawn"]).getpixel((x, 250))[1] for x in (101, 300, 499)]
        for each in (first, second)
    ]
    assert [[green < 100 for green in row] for row in greens] == [[True, False, True], [False] * 3]
