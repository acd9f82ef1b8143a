import json
import os
import re
import subprocess

import pytest

from tests.cluster.laptop import BIN
from tests.tfherd.builders import write
from tfherd._base.paths import COLLECTION
from tfherd._cli import direct


@pytest.mark.parametrize("playbook", ["status", "fetch"])
def test_the_steps_run_without_ansible_are_those_that_ansible_runs(tmp_path, playbook):
    tasks = [{"name": "worker-0", "host": "a", "address": "", "port": 1, "gpus": [], "state": "exited"}]
    record = {"id": "1", "launch": "l", "state": "stopped", "tasks": tasks}
    inventory = f"[workers]\na ansible_connection=local tfherd_home={tmp_path}"
    write(tmp_path, {"job.yml": "name: n", "hosts.ini": inventory, "runs/n/run.json": json.dumps(record)})
    argv = [
        BIN / "ansible-playbook",
        f"tfherd.cluster.{playbook}",
        "-i",
        "hosts.ini",
        "--check",
        "-e",
        "tfherd_json=true",
    ]
    env = os.environ | {"ANSIBLE_DISPLAY_SKIPPED_HOSTS": "false"}
    out = subprocess.check_output(argv, cwd=tmp_path, env=env, stdin=subprocess.DEVNULL, text=True)
    files = [COLLECTION / f"playbooks/{playbook}.yml", *COLLECTION.glob("roles/*/tasks/*.yml")]
    steps = dict(
        each for file in files for each in re.findall(r"name: (.*)\n.*\n +step: (.*)", file.read_text())
    )
    ran = [steps[name] for name in re.findall(r"TASK \[(?:\S+ : )?(.*)\]", out)]
    assert [name for _, name in direct.steps_of(playbook)] == ran
