import pytest
import yaml
from PIL import Image

from tests.tfherd.builders import read, refusal, write
from tfherd._cli import starter
from tfherd._job import job_file


@pytest.mark.parametrize(
    ("folder", "name"),
    [
        *((same, same) for same in ("digits", "2024", "yes", "1e3", "1.10", "0x1F", "2024-13-01")),
        ("my project", "my-project"),
        ("données", "donnees"),
        (".hidden", "hidden"),
        ("数据", "job"),
        ("null", "job"),
        ("a" * 120, "a" * 100),
    ],
)
def test_the_job_is_named_after_its_folder_for_any_reader_of_yaml(tmp_path, folder, name):
    assert starter.write(write(tmp_path / folder, {})) == ["job.yml", "inventory.yml"]
    path = tmp_path / folder / "job.yml"
    assert job_file.load(path, []).name == yaml.safe_load(path.read_text())["name"] == name


def test_a_file_that_is_there_is_left_alone(tmp_path):
    assert starter.write(write(tmp_path, {"job.yml": "mine"})) == ["inventory.yml"]
    assert "are here already" in refusal(starter.write, tmp_path)
    assert read(tmp_path)["job.yml"] == "mine"


def test_a_job_for_photos_has_its_data_and_enough_steps(tmp_path):
    for name in ("cat/1", "cat/2", "cat/3", "cat/4", "dog/1", "dog/2", "dog/3", "dog/4"):
        (tmp_path / "my photos" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (9, 9)).save(tmp_path / f"my photos/{name}.jpg")
    assert starter._for_photos(tmp_path, tmp_path / "my photos") == ["job.yml", "inventory.yml"]
    job = job_file.load(tmp_path / "job.yml", [])
    job_file.check_folders(job, tmp_path / "job.yml")
    assert job._pretrained
    assert int(job.args["epochs"]) * 4 / (2 * int(job.args["batch_size"])) == 400
    assert "job.yml is here already" in refusal(starter._for_photos, tmp_path, tmp_path / "my photos")
