"""Inventories as people write them, read by the real Ansible. `plan` contacts no host."""

import json
import subprocess

import pytest

from tests.cluster.laptop import BIN
from tests.tfherd.builders import write

ORDER = ["node1", "node2", "node2", "node9", "node10"]  # the hosts of ps-0 and four workers
INI = "[ps]\nnode1\n\n[workers]\nnode2 tfherd_workers=2\nnode[9:10]\n"
YAML = "ps:\n  hosts: {node1: }\nworker:\n  hosts:\n    node2: {tfherd_workers: 2}\n    node[9:10]:\n"
SCRIPT = json.dumps(
    {
        "ps": ["node1"],
        "workers": ["node2", "node9", "node10"],
        "_meta": {"hostvars": {"node2": {"tfherd_workers": 2}}},
    }
)


def _as_windows_saves(text):
    return "\ufeff" + text.replace("\n", "\r\n")


def _plan(folder, files, *options):
    write(folder, {"job.yml": "name: digits\n", **files})
    inventory = next(iter(files)).partition("/")[0]
    if files[next(iter(files))].startswith("#!"):
        (folder / inventory).chmod(0o755)
    argv = [BIN / "tfherd", "plan", "job.yml", "-i", inventory, "--json", *options]
    return subprocess.run(argv, cwd=folder, capture_output=True, text=True)


def _hosts(done):
    assert (done.returncode, done.stderr) == (0, "")
    return [task["host"] for task in json.loads(done.stdout)["tasks"]]


@pytest.mark.parametrize(
    "files",
    [
        {"my hosts": INI},
        {"hosts.ini": _as_windows_saves(f"# the lab\n{INI}")},
        {"hosts.YML": _as_windows_saves(YAML)},
        {"hosts.sh": f"#!/bin/sh\necho '{SCRIPT}'\n"},
        {
            "lab/hosts": _as_windows_saves(
                "[ps]\nnode1\n[workers:children]\nnew\nold\n[new]\nnode2\n[old]\nnode9\nnode10\n"
            ),
            "lab/host_vars/node2.yml": _as_windows_saves("tfherd_workers: '{{ cards }}'\ncards: 2\n"),
        },
    ],
    ids=["ini", "ini from Windows", "yaml from Windows", "script", "folder with child groups"],
)
def test_every_kind_of_inventory_gives_the_tasks_in_the_order_listed(tmp_path, files):
    assert _hosts(_plan(tmp_path, files)) == ORDER


@pytest.mark.parametrize("locale", ["C", "xx_NOWHERE.UTF-8"])
def test_any_locale_will_do(tmp_path, monkeypatch, locale):
    monkeypatch.setenv("LC_ALL", locale)
    assert _hosts(_plan(tmp_path, {"hosts.ini": INI})) == ORDER


def test_variables_may_be_in_a_vault(tmp_path):
    write(tmp_path, {"host_vars/node2.yml": "tfherd_workers: 2\n", "key": "open sesame"})
    encrypt = [BIN / "ansible-vault", "encrypt", "--vault-password-file=key", "host_vars/node2.yml"]
    subprocess.run(encrypt, cwd=tmp_path, check=True, capture_output=True)
    files = {"hosts.ini": INI.replace(" tfherd_workers=2", "")}
    assert _hosts(_plan(tmp_path, files, "--", "--vault-password-file=key")) == ORDER
    assert "--ask-vault-pass" in _plan(tmp_path, files).stderr


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (
            {"hosts.ini": INI, "host_vars/node9.yml": "tfherd_prot: 7000\n"},
            "host_vars/node9.yml: node9: tfherd_prot: unknown name. Did you mean tfherd_port?",
        ),
        (
            {"hosts.ini": INI, "host_vars/node9.yml": "tfherd_workers: true\n"},
            "host_vars/node9.yml: node9: tfherd_workers: true will not do.",
        ),
        (
            {"hosts.ini": INI + "node3 tfheard_gpus=0\n"},
            "hosts.ini: node3: tfheard_gpus: unknown name. Did you",
        ),
        (
            {"hosts.ini": INI + "[ps:vars]\ntfherd_home=/scratch  # fast\n"},
            "hosts.ini: node1: tfherd_home: '/scratch  # fast' seems to end in a comment.",
        ),
        ({"hosts.yml": "workers:\xa0\n  hosts"}, "hosts.yml: Ansible cannot read it. It holds a no-break"),
        ({"hosts.ini": "[ps]\nnode1\n[workers]\n"}, "hosts.ini: the group workers has no hosts"),
        ({"hosts.ini": "[workers\nnode1\n"}, "hosts.ini: Ansible cannot read it. A [ is never closed."),
        ({"hosts.ini": "[workers]\nnode[1:1025]\n"}, "hosts.ini: that is 1,025 tasks"),
    ],
)
def test_a_mistake_is_named_with_its_file(tmp_path, files, message):
    done = _plan(tmp_path, files)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.startswith(f"Error: {message}")
