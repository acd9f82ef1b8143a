"""Checkpoints of old scripts, and plain Keras files: each export must give the script's own answers."""

import json
import shutil
import subprocess

import numpy as np
import pytest

from tests.trainer.export.standing_alone import answer_of, with_the_export_layer
from tests.trainer.harness import CHIEF, ROOT, environment, interpreter, run_script
from tfherd._runtime import layers
from tfherd._runtime.lock import Lock

IDIOMS = {
    "updated_in_place": "pb,saved_model,tflite",
    "any_size": "pb,tflite,tflite-int8-io",
    "any_rank": "pb,tflite",
    "static_table": "pb,saved_model,tflite",
    "learnt_table": "pb",
    "vocabulary": "pb,saved_model",
    "contrib_operation": "pb",
    "recurrent": "pb,onnx",
    "bytes_and_other_dropout": "pb,tflite",
}


@pytest.fixture(scope="module")
def export(tmp_path_factory, new_run):
    folder = tmp_path_factory.mktemp("idioms")
    run_script("old_idioms.py", folder, *IDIOMS, "python_code")

    def make(idiom, formats):
        given = {"checkpoint": folder / idiom, "examples": folder / idiom / "x.npy", "outputs": "y"}
        inputs = "x" + {"updated_in_place": ",training=false", "bytes_and_other_dropout": ",keep=1"}.get(
            idiom, ""
        )
        return new_run(mode="exporting", formats=formats, inputs=inputs, **given), np.load(
            folder / idiom / "y.npy"
        )

    return make


@pytest.mark.parametrize("idiom", IDIOMS)
def test_an_old_scripts_checkpoint_gives_its_own_answers(export, idiom):
    run, answers = export(idiom, IDIOMS[idiom])
    exports = (with_the_export_layer(run) if "onnx" in IDIOMS[idiom] else run.complete()).written(
        "model.json"
    )["exports"]
    assert list(exports) == IDIOMS[idiom].split(",")
    for name, each in exports.items():
        by_the_export = np.load(run.output_dir / each["outputs"][0]["sample"])
        assert by_the_export == pytest.approx(answers[:1], abs=0.03 if "int8" in name else 1e-5)


@pytest.mark.parametrize(
    ("idiom", "problem"),
    [
        ("python_code", "The outputs depend on Python code"),
        ("contrib_operation", "TFLite 1.14 cannot convert"),
    ],
)
def test_what_cannot_be_exported_is_refused_in_words(export, idiom, problem):
    assert problem in export(idiom, "tflite")[0].refusal()


def test_a_crash_of_tflite_is_told_and_ends_nothing_else():
    program = "import os; from trainer.export._isolation import isolated; isolated(os.abort, 'It failed')"
    done = subprocess.run([interpreter(), "-c", program], cwd=ROOT, capture_output=True, text=True)
    assert done.stderr.endswith("CannotTrain: It failed: it ended with SIGABRT. Use another format.\n")


@pytest.fixture(scope="module", params=["2.2.4-tf", "2.2.4", "2.15.0"])
def keras_file(request, tmp_path_factory, new_run):
    """What the script printed, and a maker of runs that have its code."""
    folder, script = tmp_path_factory.mktemp("keras"), ROOT / "tests/scripts/own_keras_file.py"
    if request.param == "2.2.4-tf":
        said = run_script(script.name, folder)
    elif request.param == "2.2.4":
        keras = layers.unpacked(layers.locked("keras", Lock.read(ROOT / "tests/lab/keras-2.2.lock")))
        said = run_script(script.name, folder, PYTHONPATH=f"{keras}/lib/python3.7/site-packages")
    else:  # a Lambda is stored as bytecode, which only the same Python reads
        text = script.read_text().replace(
            "Lambda(lambda maps: K.mean(maps, [1, 2]) * GAIN)", "GlobalAveragePooling2D()"
        )
        argv = [interpreter("tf2.15"), "-c", text, folder]
        said = json.loads(subprocess.check_output(argv, env=environment(), stderr=subprocess.DEVNULL))
    assert said["version"] == request.param

    def make(**flags):
        run = new_run(checkpoint=folder / "mine.h5", **{"examples": folder / "examples.npz", **flags})
        (run.folder / CHIEF).mkdir()
        shutil.copy(script, run.folder / CHIEF / "train.py")
        return run

    return said, make, folder


def test_a_plain_keras_file_scores_and_answers_as_in_its_own_script(keras_file):
    said, make, folder = keras_file
    scores = make(mode="testing", batch_size=10).complete().written("evaluation.json")["metrics"]
    assert list(scores.values()) == pytest.approx(said["scores"], abs=1e-5)
    run = make(mode="exporting", formats="tflite").complete()
    (found,) = answer_of(run, "model.tflite", np.load(folder / "examples.npz")["x"][5:6]).values()
    assert found[0] == pytest.approx(said["answers"][5], abs=1e-5)


@pytest.mark.parametrize("keras_file", ["2.2.4-tf"], indirect=True)
def test_a_plain_keras_file_predicts_and_names_what_it_lacks(keras_file, tmp_path):
    said, make, folder = keras_file
    np.save(tmp_path / "x.npy", np.load(folder / "examples.npz")["x"][0])
    (found,) = make(mode="predicting", files=tmp_path).complete().written("predictions.json")["predictions"]
    assert list(found["outputs"].values()) == [pytest.approx(said["answers"][0], abs=1e-5)]
    unsure = make(mode="exporting")
    with (unsure.folder / CHIEF / "train.py").open("a") as script:
        script.write("if len(sys.argv) > 2:\n    GAIN = 5")
    assert "train.py changes GAIN as it runs" in unsure.refusal()
    without_code = make(mode="exporting")
    (without_code.folder / CHIEF / "train.py").unlink()
    assert "mine.h5 uses bent, which is neither in Keras 1.14 nor" in without_code.refusal()
