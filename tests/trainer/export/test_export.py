"""The mode `exporting`, and its files in today's OpenCV and LiteRT."""

import json
import shutil
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from PIL import Image

from tests.trainer.export.standing_alone import script, with_the_export_layer
from tests.trainer.harness import Run, interpreter, run_script
from tfherd._data import annotations, pictures, sample, shapes
from tfherd._data.records import write_images
from trainer.detection import boxes

ALL = "pb,saved_model,tflite,tflite-int8,tflite-int8-io,tflite-uint8-io,onnx"
OF_TRAINING = {"Switch", "RandomUniform", "VariableV2", "IteratorGetNext", "Assign", "PlaceholderWithDefault"}


def by_litert(path: Path, example: np.ndarray) -> list[np.ndarray]:
    interpreter = Interpreter(str(path))
    interpreter.allocate_tensors()
    (detail,) = interpreter.get_input_details()
    interpreter.set_tensor(detail["index"], np.array([example], detail["dtype"]))
    interpreter.invoke()
    return [interpreter.get_tensor(each["index"])[0] for each in interpreter.get_output_details()]


def by_opencv(run: Run, picture: np.ndarray) -> list[np.ndarray]:
    net = cv2.dnn.readNetFromTensorflow(str(run.output_dir / "model.pb"))
    net.setInput(np.float32([picture.transpose(2, 0, 1)]))
    return [each[0] for each in net.forward([each["name"] for each in run.written("model.json")["outputs"]])]


def test_a_classifier_from_a_cluster_answers_alike_everywhere(new_run, data, tmp_path):
    trained = new_run(ps=1, workers=2, crop_size=6, max_steps=30, moving_average_decay=0.5).complete()
    run = with_the_export_layer(new_run(after=trained, mode="exporting", formats=ALL))
    about = run.written("model.json")
    assert about["inputs"] == [
        {"key": "images", "name": "images", "shape": [None, 8, 8, 1], "dtype": "float32"}
    ]
    assert (about["labels"], about["tensorflow"]) == (["a", "b", "c"], "1.14.0")
    assert about["preprocessing"]["in_the_graph"] == {"centre_crop": 6, "subtract": [128], "divide_by": 255}
    int8 = about["exports"]["tflite-int8"]["check"]
    assert (int8["metric"], int8["examples"], int8["checkpoint"], int8["export"]) == ("accuracy", 23, 1, 1)
    graph = run_script("read_frozen.py", run.output_dir / "model.pb")
    assert (graph["devices"], graph["placeholders"], OF_TRAINING & set(graph["ops"])) == (
        [""],
        ["images"],
        set(),
    )

    picture = np.random.RandomState(1).randint(96, 160, (8, 8, 1), np.uint8)
    write_images(tmp_path / "test.tfrecords", [(0, picture.tobytes())])
    (top,) = (
        new_run(after=trained, mode="predicting", dataset_dir=tmp_path)
        .complete()
        .written("predictions.json")["predictions"]
    )
    expected = [each["probability"] for each in sorted(top, key=lambda each: each["label"])]
    assert max(expected) < 0.99
    assert by_opencv(run, picture)[0] == pytest.approx(expected, abs=1e-4)
    assert by_litert(run.output_dir / "model.tflite", picture)[0] == pytest.approx(expected, abs=1e-4)
    assert by_litert(run.output_dir / "model-int8.tflite", picture)[0] == pytest.approx(expected, abs=0.05)
    kinds = {
        each["dtype"] for each in Interpreter(str(run.output_dir / "model-int8.tflite")).get_tensor_details()
    }
    assert np.int8 in kinds

    for name, zero_point in {"int8": -128, "uint8": 0}.items():
        ends = about["exports"][f"tflite-{name}-io"]
        (given,), (taken,) = ends["inputs"], ends["outputs"]
        assert (given["dtype"], given["scale"], given["zero_point"], taken["dtype"]) == (
            name,
            1,
            zero_point,
            name,
        )
        path, stored = run.output_dir / ends["file"], (np.int16(picture) + zero_point).astype(name)
        answer = (np.int16(by_litert(path, stored)[0]) - taken["zero_point"]) * taken["scale"]
        assert answer == pytest.approx(expected, abs=0.05)
        assert np.float32 not in {each["dtype"] for each in Interpreter(str(path)).get_tensor_details()}

    Image.fromarray(picture[..., 0]).save(tmp_path / "new.png")
    for file, python in {"model.onnx": sys.executable, "saved_model": interpreter()}.items():
        best = script(run.output_dir, "--model", file, tmp_path / "new.png", python=python).stdout.split()[:2]
        assert (float(best[0]), best[1]) == (pytest.approx(max(expected), abs=1e-4), top[0]["name"])
    assert script(run.output_dir, "--model=model-uint8-io.tflite").returncode == 0
    np.save(run.output_dir / about["exports"]["onnx"]["outputs"][0]["sample"], [expected[::-1]])
    assert "the largest error is 0." in (failed := script(run.output_dir)).stdout
    assert failed.returncode == 1
    listed = (run.output_dir / about["calibration"]).read_text().split()
    assert [Image.open(run.output_dir / "calibration" / name).size for name in listed] == [(8, 8)] * 50

    del about["exports"]["onnx"]["inputs"][0]["sample"]  # as in what older releases wrote
    (run.output_dir / "model.json").write_text(json.dumps(about))
    assert "Export that format again" in script(run.output_dir).stderr

    renamed = shutil.copytree(data, tmp_path / "renamed")
    (renamed / "dataset.json").write_text(json.dumps({"classes": ["c", "b", "a"], "size": 8}))
    other = new_run(after=trained, mode="exporting", formats="tflite-int8", dataset_dir=renamed).complete()
    about = other.written("model.json")
    assert about["labels"] == ["a", "b", "c"]
    assert about["exports"]["tflite-int8"]["check"].keys() == {"examples", "real", "difference", "mean_error"}


def test_a_detector_learns_on_a_cluster_and_its_exports_find_the_objects(new_run, tmp_path):
    data = {"dataset_dir": sample.prepared("shapes")}
    trained = new_run(kind="ssd", ps=1, workers=2, batch_size=8, lr=0.003, max_steps=150, **data).complete()
    assert trained.progress()["metrics"]["val_mAP"] > 0.4
    trained.assert_a_sweep_sees_its_scores()
    run = new_run(after=trained, mode="exporting", formats="pb,tflite-int8", samples=30, **data).complete()
    about = run.written("model.json")
    assert about["exports"]["tflite-int8"]["check"]["metric"] == "mAP"

    shapes.write(tmp_path, 1)
    picture = np.frombuffer(pictures.read(tmp_path / "JPEGImages/0000.jpg", 96), np.uint8).reshape(96, 96, 3)
    defaults = np.loadtxt(run.output_dir / about["postprocessing"]["default_boxes"])
    truth = np.array([each.box for each in annotations.read(tmp_path / "Annotations/0000.xml").objects])
    truth /= Image.open(tmp_path / "JPEGImages/0000.jpg").size * 2
    for outputs in (by_opencv(run, picture), by_litert(run.output_dir / "model-int8.tflite", picture)):
        assert boxes.overlaps(boxes.detections(defaults, *outputs, 0.1).boxes[:1], truth).max() > 0.5

    flags = {"formats": "tflite,tflite-uint8-io", "samples": 30, "decode": True}
    decoded = with_the_export_layer(new_run(after=trained, mode="exporting", **flags, **data))
    check = decoded.written("model.json")["exports"]["tflite-decoded"]["check"]
    assert check["export"] == pytest.approx(check["checkpoint"], abs=0.01)
    places, *_ = by_litert(decoded.output_dir / "model-uint8-io-decoded.tflite", picture)
    assert boxes.overlaps(places[:1, [1, 0, 3, 2]], truth).max() > 0.5
    by_numpy, by_tflite = (
        script(
            folder, f"--model={file}", "--min-score=0.1", tmp_path / "JPEGImages/0000.jpg", python=python
        ).stdout.splitlines()
        for folder, file, python in [
            (run.output_dir, "model.pb", interpreter()),
            (decoded.output_dir, "model-decoded.tflite", sys.executable),
        ]
    )
    assert by_numpy[0].split()[1] == by_tflite[0].split()[1]
    assert (
        boxes.overlaps(np.float32([by_numpy[0].split()[2:]]), np.float32([by_tflite[0].split()[2:]])) > 0.98
    )


@pytest.fixture(scope="module")
def own(tmp_path_factory, new_run):
    folder = tmp_path_factory.mktemp("own")
    answer = run_script("own_checkpoint.py", folder)
    flags = {
        "mode": "exporting",
        "checkpoint": folder,
        "inputs": "x,keep_prob=1,training=false",
        "outputs": "y",
    }
    return lambda **settings: new_run(**flags | settings), folder / "examples.npy", answer[0]


def test_a_users_checkpoint_loses_its_switches_pipeline_and_devices(own):
    export, examples, answer = own
    run = export(formats="pb,tflite", examples=examples).complete()
    graph = run_script("read_frozen.py", run.output_dir / "model.pb")
    assert (graph["devices"], graph["placeholders"], OF_TRAINING & set(graph["ops"])) == ([""], ["x"], set())
    assert by_litert(run.output_dir / "model.tflite", np.load(examples)[0])[0] == pytest.approx(
        answer, abs=1e-4
    )
    assert run.written("model.json")["exports"]["pb"]["check"]["examples"] == 50


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"inputs": "x,keep_prob=0.5,training=false"}, "Its outputs differ from the checkpoint's by"),
        ({"inputs": "x,keep_prob=1"}, "also depend on the placeholder training"),
        ({"outputs": "logits"}, "the graph has no tensor logits. It may be among:"),
        ({"inputs": "x", "outputs": "always_training/batchnorm/add_1"}, "BatchNorm as in training"),
        ({"formats": "tflite-int8"}, "Give some with --examples"),
    ],
)
def test_an_export_that_would_be_wrong_fails_and_leaves_no_file(own, settings, problem):
    run = own[0](**settings)
    assert problem in run.refusal()
    assert not list(run.output_dir.iterdir())


def test_dropout_without_a_switch_is_left_out(own):
    run = own[0](inputs="x", outputs="always_dropped/BiasAdd").complete()
    assert not OF_TRAINING & set(run_script("read_frozen.py", run.output_dir / "model.pb")["ops"])


def test_int8_that_loses_more_than_the_tolerance_fails(own):
    export, examples, _ = own
    assert "Its mean error is" in export(formats="tflite-int8", examples=examples, tolerance=1e-6).refusal()
