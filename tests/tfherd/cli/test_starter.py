import pytest
import yaml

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
