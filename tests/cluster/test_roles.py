"""Each role alone, twice, with --limit, in check mode and under plain Ansible."""

import re

from tests.cluster.laptop import UNTIL_RELEASED, eventually
from tests.lab import HostSpec


def _everything(laptop):
    paths = (path for host in laptop.lab.hosts for path in host.disk.rglob("*"))
    return {path: path.lstat().st_mtime_ns for path in paths}


def _changed(done):
    return sum(map(int, re.findall(r"changed=(\d+)", done.out)))


def test_the_roles_one_by_one_make_a_whole_run_and_a_second_go_changes_nothing(new_lab, laptop_for):
    with new_lab(HostSpec("node1"), HostSpec("node2")) as lab:
        laptop = laptop_for(lab)
        laptop.without_tensorflow()
        laptop.inventory(ps=["node1"], workers=["node1", "node2"])
        laptop.write("data/a.txt", "1")
        laptop.script_job("echo done", data="data")

        assert "would install tools" in laptop.playbook("deploy", "--check", "--diff").out
        assert _everything(laptop) == {}
        assert "Run the role runtime first" in laptop.tfherd("role data", code=1).err
        assert "first: runtime, code, data, configure" in laptop.tfherd("role start", code=1).err
        assert "Deploy it first" in laptop.tfherd("role collect", code=1).err

        shipping = ["runtime", "code", "data", "configure"]
        for role in ["preflight", *shipping, "start", "watch", "collect"]:
            laptop.tfherd(f"role {role}")
        assert laptop.record()["state"] == "succeeded"

        before = _everything(laptop)
        for role in [*shipping, "collect"]:
            assert "up to date" in laptop.tfherd(f"role {role}").out
        assert "Nothing to stop" in laptop.tfherd("role stop").out
        assert "would remove the run" in laptop.tfherd("role clean", "--check").out
        assert _changed(laptop.playbook("deploy")) == 0
        assert _everything(laptop) == before

        assert "unused layers tfherd, tools" in laptop.tfherd("clean", "--runtimes").out
        assert [path.name for path in _everything(laptop) if path.is_file()] == ["claims.lock"] * 2
        assert "nothing to remove" in laptop.tfherd("role clean").out


def test_with_limit_one_host_is_changed_and_its_lists_describe_the_whole_cluster(laptop):
    laptop.script_job("true")
    laptop.tfherd("role configure", "--limit", "node2")
    one, two = (laptop.lab[host].address for host in ("node1", "node2"))
    script = laptop.on_host("node2", "hosts/node2/staged/worker-1.sh")
    assert f"--ps_hosts={one}:2222 " in script
    assert f"--worker_hosts={one}:2223,{two}:2222 " in script
    assert not laptop.run_folder("node1").exists()
    assert "--limit leaves out node1" in laptop.tfherd("role start", "--limit", "node2", code=1).err


def test_shipping_anew_leaves_a_running_job_alone_and_diff_shows_what_changes(laptop):
    laptop.without_tensorflow()
    laptop.write("data/kept", "1")
    laptop.write("data/edited", "old data\n")
    laptop.write("code/lib.txt", "old code\n")
    keys = {"data": "data", "env": {"DATA": "{{ data_dir }}", "TOKEN": "hunter2"}}
    laptop.script_job(f'{UNTIL_RELEASED}; cat lib.txt "$DATA/edited"', **keys)
    laptop.tfherd("deploy", "--detach")
    eventually(lambda: "waiting" in laptop.on_host("node2", "logs/worker-1.log"))
    processes = laptop.lab["node2"].processes()

    laptop.write("data/edited", "new data\n")
    laptop.write("code/lib.txt", "new code\n")
    listed = laptop.tfherd("role data", "--diff", "--limit", "node2").out
    assert re.findall(r"^  (\w+) +(\w+)$", listed, flags=re.MULTILINE) == [("changed", "edited")]
    changes = '{"tfherd_set": ["args.lr=0.1"]}'
    tagged = laptop.playbook("deploy", "--tags", "runtime,code,data,configure", "--diff", "-e", changes)
    assert _changed(tagged) == 5
    assert "+    --lr=0.1" in tagged.out
    assert "hunter2" not in laptop.tfherd("role configure", "--diff", "--set", "env.TOKEN=hunter22").said
    assert "--limit leaves out node1" in laptop.tfherd("role stop", "--limit", "node2", code=1).err

    tasks = {pid: command for pid, command in processes.items() if not command.startswith("sleep")}
    assert tasks.items() <= laptop.lab["node2"].processes().items()
    laptop.release()
    assert "succeeded" in laptop.tfherd("role watch", "--limit", "node2").out
    laptop.tfherd("fetch")
    assert laptop.log("worker-1").endswith("old code\nold data\n")
