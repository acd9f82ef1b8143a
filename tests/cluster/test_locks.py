"""Commands at the same time. A program on the host stands still where a test wants a command to."""

import pytest
from filelock import FileLock

from tests.cluster.laptop import eventually
from tests.lab import HostSpec
from tests.tfherd.builders import read

# `tar -xmf` unpacks the launch scripts, once everything has been shipped.
PAUSING_TAR = """#!/bin/sh
case "$*" in *staging*) : >"$HOME/paused"; until [ -e "$HOME/go-on" ]; do sleep 0.1; done ;; esac
exec /usr/bin/tar "$@"
"""


@pytest.fixture(scope="module")
def own_lab(new_lab):
    with new_lab(HostSpec("node1")) as lab:
        yield lab


@pytest.fixture(params=["ssh", "paramiko"])
def new_laptop(request, own_lab, laptop_for):
    host = own_lab["node1"]
    for mark in ("paused", "go-on"):
        (host.disk / mark).unlink(missing_ok=True)

    def make(name=None):
        laptop = laptop_for(own_lab, name)
        laptop.without_tensorflow()
        how = {"ansible_host": host.address, "ansible_user": host.user, "ansible_connection": "paramiko"}
        how["ansible_private_key_file"] = str(own_lab.private_key)
        laptop.inventory(ps=[], workers=["node1"], node1=how if request.param == "paramiko" else {})
        laptop.environment |= {"HOME": str(laptop.folder), "TFHERD_CACHE": str(own_lab.folder.parent)}
        laptop.write(".ssh/known_hosts", own_lab.known_hosts.read_text())
        laptop.script_job('echo "$WORD" >"$MODEL/$WORD"', env={"WORD": "first"})
        return laptop

    return make


def test_beside_a_deploy_clean_removes_neither_its_run_nor_its_layers_and_status_does_not_wait(new_laptop):
    laptop, neighbour = new_laptop(), new_laptop()
    host = laptop.lab["node1"]
    neighbour.tfherd("deploy")
    host.add_program("tar", PAUSING_TAR)
    deploying = laptop.start(laptop.argv("deploy"))
    eventually((host.disk / "paused").exists)

    rival = new_laptop(laptop.name)
    assert f"A deploy of {laptop.name} is under way" in rival.tfherd("clean", "--force", code=1).err
    assert f"Another deploy of {laptop.name} is under way" in rival.tfherd("deploy", code=1).err
    assert "there is no run named" in rival.tfherd("status", code=1).err
    assert "unused" not in neighbour.tfherd("clean", "--runtimes").out
    (host.disk / "go-on").touch()
    laptop.finish(deploying)
    assert "unused layers" in laptop.tfherd("clean", "--runtimes").out
    assert laptop.leftovers() == {}


def test_a_fresh_start_waits_for_a_fetch_so_that_no_folder_mixes_two_runs(new_laptop):
    laptop = new_laptop()
    laptop.tfherd("deploy", "--detach")
    laptop.tfherd("role watch")
    first, fetcher = laptop.status()["id"], new_laptop(laptop.name)
    fetcher.write(f"runs/{laptop.name}/.id", first)
    (fetcher.results / ".incoming").mkdir()
    with FileLock(fetcher.results / ".incoming/node1.lock"):  # as if another fetch were at work
        fetching = fetcher.start(fetcher.argv("fetch"))
        eventually((fetcher.results / ".incoming/run.json").exists)
        deploying = laptop.start(laptop.argv("deploy", "--fresh", "--set", "env.WORD=second"))
        eventually(lambda: any("bring-up" in each for each in laptop.lab["node1"].processes().values()))
        assert laptop.status()["id"] == first
        assert "Nothing to stop" in laptop.tfherd("stop").out
    fetcher.finish(fetching)
    laptop.finish(deploying)
    assert (read(fetcher.results / "model"), fetcher.record()["id"]) == ({"first": "first\n"}, first)
    assert read(laptop.results / "model") == {"second": "second\n"}
    laptop.tfherd("clean", "--runtimes")
