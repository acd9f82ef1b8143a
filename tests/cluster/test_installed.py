"""tfherd as a package, in an empty folder far from the checkout."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.cluster.laptop import BIN, ROOT
from tfherd._base.paths import cache_dir


def _run(*argv, **options):
    done = subprocess.run(argv, capture_output=True, text=True, stdin=subprocess.DEVNULL, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def home(new_lab):  # which fills the cache
    folder = cache_dir() / f"installed-{os.getpid()}"  # /tmp may be in memory, and the runtime is 1.6 GB
    folder.mkdir()
    yield folder
    shutil.rmtree(folder)


def _repository(folder):
    """Of the files as they are now, committed or not."""
    names = _run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in filter(None, names.split("\0")):
        if os.path.lexists(ROOT / name):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name, follow_symlinks=False)
    who = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    for command in (["init"], ["add", "."], [*who, "commit", "--no-gpg-sign", "-m", "All"]):
        _run("git", *command, cwd=folder)
    return folder


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_init_and_deploy_train_from_an_installed_package(tmp_path, home, source):
    repository = _repository(tmp_path / "repository")
    package = f"git+{repository.as_uri()}"
    if source == "wheel":
        _run(BIN / "uv", "build", "--wheel", "--out-dir", tmp_path, repository)
        (package,) = tmp_path.glob("*.whl")
    programs = tmp_path / "venv/bin"
    _run(BIN / "uv", "venv", "--python", sys.executable, programs.parent)
    _run(BIN / "uv", "pip", "install", "--python", programs / "python", package)
    shutil.rmtree(repository)

    project = tmp_path / f"From {source}"
    project.mkdir()
    there = {"cwd": project, "env": os.environ | {"HOME": str(home), "TFHERD_CACHE": str(cache_dir())}}

    def record():
        return json.loads((project / f"runs/From-{source}/run.json").read_text())

    _run(programs / "tfherd", "init", **there)
    _run(
        programs / "tfherd", "deploy", "job.yml", "-i", "inventory.yml", "--set", "args.max_steps=2", **there
    )
    assert (record()["state"], record()["global_step"], len(record()["tasks"])) == ("succeeded", 2, 3)

    more = ["-i", "inventory.yml", "-e", "tfherd_set=args.max_steps=3"]
    _run(programs / "ansible-playbook", "tfherd.cluster.deploy", *more, **there)
    assert (record()["state"], record()["global_step"]) == ("succeeded", 3)
