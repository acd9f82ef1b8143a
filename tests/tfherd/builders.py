"""Short ways to make what the laptop's logic takes."""

import os
import subprocess
from pathlib import Path

import pytest

from tfherd._base.errors import UserError
from tfherd._hosts import inventory
from tfherd._hosts.facts import Facts
from tfherd._job.schema import Job
from tfherd._planning import plan

VERSIONS = plan.Versions(
    tools="tools-1", tfherd="tfherd-1", runtime="tf-1", cuda="cuda-1", code="code1", data="data1"
)


def job(**keys) -> Job:
    return Job.model_validate({"name": "digits", **keys})


def script_job(**keys) -> Job:
    return job(**{"command": "python train.py", **keys})


def cluster(ps="a", workers="a b", evaluator="", **variables) -> inventory.Cluster:
    """Groups are host names with spaces between. Other keywords give one host's variables."""
    groups = {"ps": ps.split(), "workers": workers.split(), "evaluator": evaluator.split()}
    hosts = {host: {} for group in groups.values() for host in group}
    return inventory.read("hosts.ini", groups, hosts | variables)


def facts(host="a", **found) -> Facts:
    usual = {"user_home": "/home/ann", "home": "/home/ann/.tfherd", "address": f"{host}.example.org"}
    return Facts(**usual | found)


def planned(job: Job, cluster: inventory.Cluster, **found: dict) -> plan.Plan:
    """Keywords give what is unusual in one host's facts."""
    all_facts = {host: facts(host, **found.get(host, {})) for host in cluster.hosts}
    return plan.make(job, cluster, all_facts, VERSIONS)


def refusal(function, *arguments, **keywords) -> str:
    with pytest.raises(UserError) as caught:
        function(*arguments, **keywords)
    return str(caught.value)


def write(root: Path, files: dict[str, str]) -> Path:
    root.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


def read(root: Path) -> dict[str, str]:
    paths = (Path(folder, name) for folder, _, names in os.walk(root) for name in names)
    return {str(path.relative_to(root)): path.read_text() for path in paths}


def git(folder, *words):
    identity = ["-c", "user.name=tfherd", "-c", "user.email=tfherd@example.org"]
    subprocess.run(["git", *identity, *words], cwd=folder, check=True, capture_output=True)
