import os

import pexpect
import pytest

from tests.cluster.laptop import BIN
from tests.tfherd.builders import write
from tfherd._cli import completion
from tfherd._context import last_seen


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    files = ["job.yml", "notes.txt", "jobs/mnist.yml", "jobs/a;b.yml", "runs/mnist/.id", "runs/$(x)/.id"]
    monkeypatch.chdir(write(tmp_path, dict.fromkeys([*files, "runs/bench/warm.json"], "")))
    last_seen.note(last_seen.Seen(["lr-trial-001"]))


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("", ["lr-trial-001", "mnist", "job.yml", "jobs/mnist.yml"]),
        ("m", ["mnist"]),
        ("jobs/", ["jobs/mnist.yml"]),
        ("./jobs/m", ["./jobs/mnist.yml"]),
        ("nowhere/", []),
    ],
)
def test_names_and_job_files_are_offered(typed, offered):
    assert completion.runs(typed) == offered


def test_the_tab_key_completes_a_line_in_bash(tmp_path):
    env = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}", "HOME": str(tmp_path), "TERM": "dumb"}
    with pexpect.spawn("bash", ["--norc"], env=env, encoding="utf-8", timeout=100) as shell:
        shell.sendline("tfherd --install-completion && . ~/.bashrc; echo is-$((1 + 1))")
        shell.expect_exact("is-2")
        shell.send("tfherd cle\tlr\tjobs\t--for\t")
        shell.expect_exact("tfherd clean lr-trial-001 jobs/mnist.yml --force")
