"""What reaches the hosts, and what it costs."""

import hashlib
import random
import shutil

from tests.lab import HostSpec
from tfherd._base.paths import cache_dir
from tfherd._runtime import layers

MEGABYTE = 1_000_000


def _files(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def _only_version(laptop, host, kind):
    (version,) = (laptop.run_folder(host) / kind).iterdir()
    return version


def test_code_and_data_reach_every_host_without_what_is_private_or_ignored(laptop):
    laptop.inventory(ps=["node1"], workers=["node2"], node3={})  # node3 has no task
    left_out = [".git/config", "runs/old/run.json", "group_vars/all.yml", "host_vars/node1.yml", "big.tmp"]
    for name in [*left_out, "lib/it's a módule.py", "-dash", "#hash", "pictures/a b/1.bin"]:
        laptop.write(name, "{}")
    laptop.write("secrets.yml", "$ANSIBLE_VAULT;1.1;AES256\n00")
    laptop.write(".gitignore", "*.tmp\n")
    laptop.write("train.sh", '#!/bin/sh\ncat "$1/a b/1.bin"\n').chmod(0o755)
    (laptop.folder / "empty").mkdir()
    laptop.job(code=".", data="pictures", command=["./train.sh", "{{ data_dir }}"])
    laptop.tfherd("deploy")

    assert laptop.log("worker-0").endswith("{}")
    for host in ("node1", "node2", "node3"):
        code = _only_version(laptop, host, "code")
        assert _files(code) == ["#hash", "-dash", ".gitignore", "job.yml", "lib/it's a módule.py", "train.sh"]
        assert (code / "empty").is_dir()
        assert _files(_only_version(laptop, host, "data")) == ["a b/1.bin"]


def test_only_what_changed_travels(laptop):
    noise = random.Random(1)
    for name in ("code/weights.bin", "data/a.bin", "data/b.bin", "data/gone.bin"):
        laptop.write(name, noise.randbytes(4 * MEGABYTE))
    laptop.script_job("true", data="data")
    host = laptop.lab["node2"]

    def cost_of_deploying():
        before = host.bytes_received()
        laptop.tfherd("deploy")
        return host.bytes_received() - before

    assert cost_of_deploying() > 16 * MEGABYTE
    with (laptop.folder / "data/b.bin").open("r+b") as file:
        file.write(b"edited")
    (laptop.folder / "data/gone.bin").unlink()
    laptop.script_job("echo edited", data="data")
    assert cost_of_deploying() < MEGABYTE / 2

    data = _only_version(laptop, "node2", "data")
    assert _files(data) == ["a.bin", "b.bin"]
    assert (data / "b.bin").read_bytes() == (laptop.folder / "data/b.bin").read_bytes()
    assert "edited" in laptop.log("worker-1")


def test_a_damaged_layer_is_never_put_in_place(new_lab, laptop_for, tmp_path):
    tools = layers.tools()
    cached = shutil.copytree(cache_dir() / "layers" / tools.id, tmp_path / "cache/layers" / tools.id)
    shutil.copytree(cache_dir() / "guard", tmp_path / "cache/guard")
    good = (cached / "archive").read_bytes()
    (cached / "archive").write_bytes(good[:-1] + b"x")  # in the padding, so tar has no complaint
    assert hashlib.sha256(good).hexdigest() == (cached / "sha256").read_text()

    with new_lab(HostSpec("bare")) as lab:
        laptop = laptop_for(lab)
        laptop.environment["TFHERD_CACHE"] = str(tmp_path / "cache")
        laptop.inventory(ps=[], workers=["bare"], bare={"tfherd_python": "/bin/sh"})
        laptop.script_job("true")
        assert (
            "bare: The tools layer did not arrive as it was built"
            in laptop.tfherd("role runtime", code=1).err
        )
        assert _files(lab["bare"].disk) == []

        (cached / "archive").write_bytes(good)
        laptop.tfherd("role runtime")
        assert (lab["bare"].disk / ".tfherd/layers" / tools.id / "bin/rsync").exists()


def test_verbose_shows_ansible_and_no_secret(laptop):
    laptop.script_job('printf %s "$TOKEN" | wc -c')
    done = laptop.tfherd("deploy", "-vvvv", "--set", "env.TOKEN=hunter2-hunter2")
    assert "TASK [tfherd.cluster.runtime" in done.out
    assert laptop.log("worker-1").endswith("15\n")
    assert "hunter2" not in done.said + (laptop.results / "run.json").read_text()
