"""The example jobs of each kind, and exports, over SSH."""

import json
import shutil
import sys

import pytest
import yaml
from PIL import Image

from tests.cluster.laptop import ROOT, eventually
from tests.trainer.export.standing_alone import script
from tests.trainer.harness import interpreter, run_script
from tfherd._runtime import layers


def example(laptop, name, **args):
    keys = yaml.safe_load((ROOT / f"jobs/{name}.yml").read_text())
    if "code" in keys:
        keys["code"] = str(shutil.copytree(ROOT / "jobs" / keys["code"], laptop.folder / "code"))
    laptop.job(**{**keys, "name": laptop.name, "args": keys["args"] | args})


def test_a_keras_job_brings_home_its_best_file_which_serves_after_clean(laptop):
    example(laptop, "keras-mlp", epochs=2)
    assert "validation accuracy" in laptop.tfherd("deploy").out
    best = max((laptop.results / "model").glob("model.0002-0.*.h5"))
    laptop.tfherd("clean")
    tested = json.loads(laptop.tfherd("evaluate", "--json", f"--checkpoint={best}").out)
    assert (tested["examples"], f"{tested['loss']:.4f}") == (1000, best.stem.partition("-")[2])
    assert tested["metrics"]["accuracy"] > 0.8
    assert [each["true"] != each["given"] for each in tested["mistakes"]] == [True] * 24
    assert Image.open(laptop.results / "evaluation/mistakes.png").width > 900

    one = Image.new("L", (28, 28))
    one.paste(255, (13, 4, 16, 24))
    one.save(laptop.folder / "a $one.png")
    done = laptop.tfherd("predict", "a $one.png", "job.yml", "gone.png", code=1)
    assert done.out.splitlines()[1].split()[:3] == ["a", "$one.png", "1"]
    assert "job.yml: it cannot be read (digits.py, line" in done.err
    assert "gone.png: missing" in done.err


def test_the_textcnn_trains_with_an_evaluator_and_is_exported(laptop):
    groups = {"ps": ["node3"], "workers": ["node1", "node2"], "evaluator": ["node1"]}
    laptop.write(
        "hosts.yml", yaml.safe_dump({name: {"hosts": dict.fromkeys(hosts)} for name, hosts in groups.items()})
    )
    example(laptop, "textcnn", max_steps=300, embedding_size=16, filters=16, dropout=0)
    assert "1 ps, 2 workers and 1 evaluator" in laptop.tfherd("deploy").out
    assert [task["exit_code"] for task in laptop.record()["tasks"]] == [0] * 4
    assert (laptop.results / "model/saved_model/assets/vocabulary.txt").is_file()
    assert not list((laptop.results / "model").rglob("*.tempstate"))
    eventually(lambda: not laptop.leftovers())

    laptop.write("new.txt", "\ufeffThe ending is not dull.\r\n\r\nThe plot was so stale.\r\n")
    lines = laptop.tfherd("predict", "new.txt").out.splitlines()
    assert [line.split()[:2] for line in lines[1:]] == [["new.txt:1", "positive"], ["new.txt:3", "negative"]]
    assert (
        "on 200 examples"
        in laptop.tfherd("export", "--format=saved_model", "--checkpoint", str(laptop.results)).out
    )
    assert "calibrates only float32" in laptop.tfherd("export", "--format=tflite-int8,tflite", code=1).err
    assert list(json.loads((laptop.results / "export/model.json").read_text())["exports"]) == [
        "saved_model",
        "tflite",
    ]
    unknown = laptop.write("unknown.txt", "Zorblat, so quuxy!")  # run.py must hash these as TensorFlow does
    by_ids, by_text = (
        script(laptop.results / "export", f"--model={file}", unknown, python=python).stdout.splitlines()
        for file, python in {"model.tflite": sys.executable, "saved_model": interpreter()}.items()
    )
    assert len(by_ids) == 2
    assert set(by_ids) < set(by_text)


def test_a_detector_is_evaluated_and_draws_its_boxes(laptop):
    laptop.inventory(ps=[], workers=["node1"])
    example(laptop, "ssd", epochs=1)
    assert "validation mAP" in laptop.tfherd("deploy").out
    assert "on 60 test examples: mAP" in laptop.tfherd("evaluate").out
    Image.new("RGB", (640, 200), "white").save(laptop.folder / "blank.png")
    found = json.loads(laptop.tfherd("predict", "blank.png", "--json", "--set=args.min_score=0.01").out)
    (entry,) = found["predictions"]
    assert 200 < max(each["box"][2] for each in entry["objects"]) <= 640
    assert Image.open(laptop.results / entry["drawn"]).convert("L").getextrema()[0] < 128


def test_a_scripts_checkpoint_is_exported_by_its_inputs_and_outputs(laptop):
    laptop.inventory(ps=[], workers=["node1"])
    laptop.write("code/train.py", (ROOT / "tests/scripts/own_checkpoint.py").read_text())
    laptop.job(code="code", command="python train.py {{ model_dir }}", cluster="manual")
    laptop.tfherd("deploy")
    assert "--inputs is missing. It may be among:" in laptop.tfherd("export", code=1).err
    ends = ["--inputs=x,keep_prob=1", "--inputs=training=false", "--outputs=y"]
    said = laptop.tfherd("export", *ends, f"--examples={laptop.results}/model/examples.npy").out
    assert "on 50 examples" in said
    assert "x, float32 [?, 4]" in said
    assert (laptop.results / "export/model.pb").is_file()


def test_a_scripts_keras_file_is_scored_and_exported_with_its_custom_objects(laptop):
    laptop.inventory(ps=[], workers=["node1"])
    laptop.write("code/trainer.py", (ROOT / "tests/scripts/own_keras_file.py").read_text())  # named as ours
    laptop.job(code="code", command="python trainer.py {{ model_dir }}", cluster="manual")
    loss = run_script("own_keras_file.py", laptop.folder)["scores"][0]
    given = ["--checkpoint=mine.h5", "--examples=examples.npz"]
    assert json.loads(laptop.tfherd("evaluate", "--json", *given).out)["loss"] == pytest.approx(
        loss, abs=1e-5
    )
    layers.archive(layers.export())  # the lab has no internet
    assert "on 24 examples" in laptop.tfherd("export", "--format=onnx", *given).out
    assert "python run.py --model model.onnx" in (laptop.results / "export/README.md").read_text()
