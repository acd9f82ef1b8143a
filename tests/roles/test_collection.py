"""The roles as Ansible's own tools show, pack and install them."""

import json
import os
import re
import subprocess
import sys
import tarfile

import pytest
import yaml

from tests.cluster.laptop import BIN, ROOT
from tests.tfherd.builders import write
from tfherd._base.paths import ROLES, VERSION
from tfherd._context.options import ROLE_VARIABLES, Options
from tfherd._hosts.inventory import VARIABLES


def run(*argv, code=0, **options):
    done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, **options)
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.fixture(scope="module")
def documented():
    names = [f"tfherd.cluster.{role}" for role in ROLES]
    shown = subprocess.check_output(
        [BIN / "ansible-doc", "-t", "role", "--json", *names], stdin=subprocess.DEVNULL
    )
    return {
        name.rpartition(".")[2]: each["entry_points"]["main"]["options"]
        for name, each in json.loads(shown).items()
    }


@pytest.mark.parametrize("role", ROLES)
def test_a_roles_defaults_documentation_and_tasks_agree(role, documented):
    folder, options = ROOT / "roles" / role, documented[role]
    defaults = yaml.safe_load((folder / "defaults/main.yml").read_text())
    assert defaults == {name: each["default"] for name, each in options.items() if "default" in each}
    assert (
        defaults.items() <= yaml.safe_load((ROOT / "roles/preflight/defaults/main.yml").read_text()).items()
    )
    assert {*VARIABLES} <= options.keys() <= {*VARIABLES, *ROLE_VARIABLES}
    used = {name for file in folder.glob("tasks/*") for name in re.findall(r"\btfherd_\w+", file.read_text())}
    assert used <= defaults.keys()
    if role != "preflight":
        assert all(f"`{name}`" in (folder / "README.md").read_text() for name in defaults)


def test_every_variable_is_documented_with_the_default_that_steps_assume(documented):
    options = documented["preflight"]
    assert options.keys() == {*VARIABLES, *ROLE_VARIABLES} - {"tfherd_role"}
    given = {
        name.removeprefix("tfherd_"): each["default"] for name, each in options.items() if "default" in each
    }
    assert Options.of(given | {"formats": given["format"]}) == Options()


def test_the_archive_installs_and_runs_beside_the_python_package(tmp_path):
    run(BIN / "ansible-galaxy", "collection", "build", ROOT, "--output-path", tmp_path)
    archive = tmp_path / f"tfherd-cluster-{VERSION}.tar.gz"
    with tarfile.open(archive) as tar:
        folders = {name.partition("/")[0] for name in tar.getnames() if "/" in name}
    assert folders == {"docs", "examples", "meta", "playbooks", "plugins", "roles"}
    env = os.environ | {"ANSIBLE_COLLECTIONS_PATH": str(tmp_path / "installed")}
    run(BIN / "ansible-galaxy", "collection", "install", "--offline", "--force", archive, env=env)

    inventory = f"[workers]\na ansible_connection=local tfherd_home={tmp_path}/home tfherd_python=/bin/sh"
    write(tmp_path, {"job.yml": "name: n\ncommand: echo done", "hosts.ini": inventory})
    deploy = [BIN / "ansible-playbook", "tfherd.cluster.deploy", "-i", "hosts.ini", "-vv"]
    assert f"task path: {tmp_path}/installed/" in run(*deploy, cwd=tmp_path, env=env)
    assert json.loads((tmp_path / "runs/n/run.json").read_text())["state"] == "succeeded"

    hiding = (
        "import runpy, sys; sys.modules['tfherd'] = None; del sys.argv[0];"
        "runpy.run_path(sys.argv[0], run_name='__main__')"
    )
    said = subprocess.run(
        [sys.executable, "-c", hiding, *deploy],
        cwd=tmp_path,
        env=env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert said.returncode
    assert "needs the Python package tfherd" in said.stdout + said.stderr
    assert "Traceback" not in said.stdout + said.stderr
