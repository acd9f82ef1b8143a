import json
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image


def test_prepared_pictures_train_and_so_do_their_records_alone(new_run, tmp_path):
    for name, colour in {"rust": (200, 60, 10), "sky": (90, 140, 250)}.items():
        (tmp_path / "pictures" / name).mkdir(parents=True)
        for number in range(10):
            Image.new("RGB", (20 + number, 20), colour).save(tmp_path / "pictures" / name / f"{number}.jpg")
    tfherd = Path(sys.executable).with_name("tfherd")
    subprocess.run([tfherd, "prepare", "images", "pictures", "data", "--size=8"], cwd=tmp_path, check=True)
    prepared = json.loads((tmp_path / "data/dataset.json").read_text())

    def train():
        return new_run(dataset_dir=tmp_path / "data", max_steps=8, batch_size=8).complete()

    described = train()
    assert described.progress()["metrics"]["val_accuracy"] == 1
    (tmp_path / "data/dataset.json").unlink()
    alone = train()
    found = json.loads((alone.model_dir / "trainer.json").read_text())
    assert (found["classes"], found["size"], found["channels"]) == (["0", "1"], 8, 3)
    assert found["mean_bgr"] == pytest.approx(prepared["mean_bgr"])
    assert alone.progress()["metrics"] == pytest.approx(described.progress()["metrics"])
