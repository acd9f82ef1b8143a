"""A waiting run's agent on a host, with a simulated nvidia-smi and clock."""

import errno
import os
import shutil
import subprocess

import pytest

from _tfherd_shared.nvidia import Gpu
from _tfherd_shared.placement import CALM_SECONDS
from launcher._store.run_folder import RunFolder
from launcher._supervisor import claimant, start
from tests.cluster import nvidia_smi
from tests.cluster.nvidia_smi import Card
from tests.launcher.staging import LAUNCH, VERSIONS
from tests.tfherd.builders import cluster, facts, script_job, write
from tfherd._planning import plan, render

BUSY = Card(used=9000, computing=True)
ONE = {"most": 1, "held": [], "latest": 0}


@pytest.fixture
def host(tmp_path, monkeypatch):
    class Host:
        now = 1000.0

        def cards(self, *cards):
            nvidia_smi.write(tmp_path / "bin", *cards)

        def run(self, name, ticket):
            made, hosts = script_job(name=name), cluster(ps="", workers="a")
            found = {"a": facts(home=str(tmp_path), address="127.0.0.1", gpus=(Gpu(0), Gpu(1)))}
            run = RunFolder(tmp_path / "runs" / name, "a")
            write(
                run.staged,
                render.host_files(made, plan.make_queued(made, hosts, found, VERSIONS, "a"), {}, "a"),
            )
            start.freeze(run, LAUNCH | {"ticket": ticket})
            agent = claimant.Claimant(run)
            agent.publish()
            return agent

    made = Host()
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")
    monkeypatch.setattr(claimant.time, "monotonic", lambda: made.now)
    return made


def test_a_gpu_that_a_stranger_has_left_is_offered_only_after_a_while(host):
    host.cards(BUSY, BUSY)
    agent = host.run("first", "1")
    assert agent.offer(ONE)["obstacles"] == ["GPU 0,1 used by someone else"]
    host.cards(BUSY, Card())
    host.now += 6
    assert agent.offer(ONE)["obstacles"] == ["GPU 0 used by someone else", "GPU 1 just left by someone else"]
    assert agent.claim(1, [1], 0, 1) == []
    host.now += CALM_SECONDS[1]
    assert agent.offer(ONE)["free"] == [1]


def test_the_older_run_has_first_call_and_what_it_frees_is_offered_at_once(host):
    host.cards(Card(), BUSY)
    first, second = host.run("first", "1"), host.run("second", "2")
    assert [second.offer(ONE)[key] for key in ("free", "ahead")] == [[], ["first"]]
    assert second.claim(1, [0], 0, 1) == []
    assert len({*first.claim(1, [0], 0, 2)}) == 2
    first.offer({"most": 0, "held": [1], "latest": 1})
    assert "GPU 0 held by first" in second.offer(ONE)["obstacles"]
    first.offer({"most": 0, "held": [], "latest": 1})
    assert second.offer(ONE)["free"] == [0]


def test_a_process_on_our_gpu_is_a_strangers_unless_it_is_a_tasks(host, tmp_path):
    host.cards(Card(), Card())
    agent = host.run("first", "1")
    agent.offer(ONE)
    host.cards(BUSY, Card())
    apps = tmp_path / "bin/nvidia-smi.apps"
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, env={"MARK": "ours"}, process_group=0) as user:
        apps.write_text(apps.read_text().replace("|4000|", f"|{user.pid}|"))
        asked = [(b"MARK=other", []), (b"MARK=ours", []), (b"MARK=other", [user.pid])]
        assert [agent.intruded([0, 1], *each) for each in asked] == [[0], [], []]
    assert agent.intruded([0], b"MARK=other", []) == [], "as an id of another namespace, in a container"


def test_a_host_is_unfit_while_its_disk_stays_full_and_once_its_folder_is_gone(host, tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    host.cards(Card(), BUSY)
    agent, again = host.run("first", "1"), ONE | {"latest": 1}
    assert agent.claim(1, [0], 0, 1)
    with monkeypatch.context() as full:
        full.setattr(claimant.claims, "publish", refuse)
        assert "why_unfit" not in agent.offer(again)
        host.now += 61
        assert "its disk is full" in agent.offer(again)["why_unfit"]
    assert agent.offer(again)["free"] == [0]
    shutil.rmtree(tmp_path / "runs/first")
    assert "lost the run's folder" in agent.offer(again)["why_unfit"]
