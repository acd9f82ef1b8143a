"""Runs as another user meets them, and as they look on the cable. test_relay.py has the relay."""

import base64
import json
from contextlib import ExitStack

import pytest

from tests.cluster import sealing
from tests.cluster.laptop import ROOT, eventually
from tests.cluster.sealing import answers, needs_other_user

TASK = ROOT / "tests/scripts/greet_the_others.py"
ON_THE_HOST = ("127.0.0.1", "127.0.0.2", "127.0.0.3")
WEIGHTS = b"the chief's weights. " * 300  # of a length that base64 does not pad
ON_THE_CABLE = {
    "tasks": [b"a greeting from"],
    "keeper": [b"<methodCall>"],
    "checkpoint copies": [WEIGHTS[:42], base64.b64encode(WEIGHTS[:42])],
}
# The chief saves, and the other worker asks for a copy as the shim does.
SCRIPT = """
    [ "$TASK" != worker-0 ] || cp weights "$MODEL/a.index"
    [ "$TASK" != worker-1 ] || (
        cd "${TFHERD_STATUS%/*}/requests" || exit
        for _ in $(seq 300); do
            [ ! -e "$MODEL/../tmp/chief_model/a.index" ] || exec echo "has a copy"
            [ -e 1.request ] || { echo '{"path": "a", "is_list": false}' >1; mv 1 1.request; }
            sleep 0.2
        done
    ) &
    exec "$HOME"/.tfherd/layers/tools-*/bin/python3 -I greet.py "$@"
"""


def greeting_job(laptop, script=SCRIPT, **keys):
    laptop.without_tensorflow()
    laptop.write("code/greet.py", TASK.read_text())
    laptop.write("code/weights", WEIGHTS)
    laptop.script_job(script, **keys)


def log_of(laptop, task):
    return "".join(laptop.on_host(host.name, f"logs/{task}.log") for host in laptop.lab.hosts)


def all_have_met(log, tasks=("ps-0", "worker-0", "worker-1")):
    return all(f"answered b'a greeting from {b}'" in log(a) for a in tasks for b in tasks if a != b)


def assert_no_port_answers_another_user(laptop):
    lab = laptop.lab
    for host, peer in [(lab["node1"], lab["node2"]), (lab["node2"], lab["node1"])]:
        plan = json.loads(laptop.on_host(host.name, f"hosts/{host.name}/frozen/plan.json"))
        tasks = json.loads(laptop.on_host("node1", "run.json"))["tasks"]
        ports = {task["port"] for task in tasks if task["host"] == host.name}
        ports |= {plan["supervisors"][host.name]["port"], plan["links"]["hosts"][host.name]["tunnel_port"]}
        assert host.listening_ports() == ports
        assert answers(host.other_user, [*ON_THE_HOST, host.address], ports) == {}
        for elsewhere in (peer, lab["node3"]):
            assert answers(elsewhere.other_user, [host.address], ports) == {}
    assert not [task for task in tasks if "another user" in log_of(laptop, task["name"])]


def assert_the_key_is_in_its_file_alone(laptop):
    hosts = laptop.lab["node1"], laptop.lab["node2"]
    key = laptop.on_host("node1", "hosts/node1/frozen/tunnel.pem").splitlines()[2].encode()
    files = [path for host in hosts for path in laptop.run_folder(host.name).rglob("*")]
    files += [*laptop.folder.parent.rglob("*")]  # with what the commands printed
    for host in hosts:
        files += [
            host.root / f"proc/{pid}/{each}" for pid in host.processes() for each in ("cmdline", "environ")
        ]
        assert (
            "PRIVATE KEY" not in host.other_user.run(f"cat {host.home}/.tfherd/runs/*/hosts/*/*/*.pem").stdout
        )
    assert [path.name for path in files if key in _content(path)] == ["tunnel.pem"] * len(hosts)


def _content(path):
    try:
        return path.read_bytes() if path.is_file() else b""
    except OSError:  # it has just gone
        return b""


def assert_a_taken_port_gets_nothing(laptop):
    """The ps has a caller on its own host, and one on another."""
    host = laptop.lab["node1"]
    port = json.loads(laptop.on_host("node1", "run.json"))["tasks"][0]["port"]
    hold = host.disk / f"hold-{laptop.name}-ps-0"
    hold.touch()
    host.kill(next(pid for pid, words in host.processes().items() if "greet.py" in words and "=ps " in words))

    def refusals():
        return [
            log_of(laptop, task).count("ps-0: ConnectionRefusedError") for task in ("worker-0", "worker-1")
        ]

    with eventually(lambda: sealing.take_port(host.other_user, "127.0.0.1", port)) as taken:
        before = refusals()
        eventually(lambda: all(now > then + 3 for now, then in zip(refusals(), before, strict=True)))
        host.run(f"bash -c 'echo unguarded >/dev/tcp/127.0.0.1/{port}'")
        heard = b""
        while not heard:
            with taken.accept()[0] as caller:
                heard = caller.recv(4096)
        assert heard == b"unguarded\n"
    hold.unlink()
    eventually(lambda: all_have_met(lambda task: log_of(laptop, task).rpartition("=== tfherd starts")[2]))


@needs_other_user
@pytest.mark.parametrize("kind", ["plain", "queued", "unencrypted"])
def test_other_users_get_nothing_and_the_cable_shows_nothing_unless_the_job_says_so(laptop, kind):
    greeting_job(laptop, **({"encrypt": False} if kind == "unencrypted" else {}))
    hosts = laptop.lab["node1"], laptop.lab["node2"]
    with ExitStack() as clocks:
        for host, hours in zip(hosts, (9, -7), strict=True):
            clocks.enter_context(sealing.clock_ahead(host, hours))
        with hosts[1].capture() as link:
            laptop.tfherd("deploy", "--detach", "-vvv", *(["--wait"] if kind == "queued" else []))
            eventually(lambda: all_have_met(lambda task: log_of(laptop, task)))
            eventually(lambda: "has a copy" in log_of(laptop, "worker-1"))
        seen = {sender for sender, texts in ON_THE_CABLE.items() if any(map(link.holds, texts))}
        assert seen == (set(ON_THE_CABLE) if kind == "unencrypted" else set())

        assert_no_port_answers_another_user(laptop)
        if kind == "plain":
            laptop.tfherd("fetch", "--all")
            assert_a_taken_port_gets_nothing(laptop)
        assert_the_key_is_in_its_file_alone(laptop)
        laptop.release()
        eventually(lambda: not laptop.leftovers())
    assert json.loads(laptop.on_host("node1", "run.json"))["state"] == "succeeded"


@needs_other_user
def test_the_local_default_is_closed_to_the_laptops_other_users(laptop, tmp_path):
    laptop.environment |= {"HOME": str(tmp_path), "TFHERD_CACHE": str(laptop.lab.folder.parent)}
    greeting_job(laptop, SCRIPT.splitlines()[-1])
    laptop.write("hosts.yml", (ROOT / "inventory/local.yml").read_text())
    run = tmp_path / ".tfherd/runs" / laptop.name

    def log(task):
        return _content(run / f"logs/{task}.log").decode()

    try:
        laptop.tfherd("deploy", "--detach")
        eventually(lambda: all_have_met(log))
        plan = json.loads((run / "hosts/localhost/frozen/plan.json").read_text())
        ports = [each["port"] for each in (*plan["tasks"], *plan["supervisors"].values())]
        assert answers(laptop.lab.other_user, [*ON_THE_HOST, "10.77.0.1"], ports) == {}
        assert answers(laptop.lab["node1"].other_user, ["10.77.0.1"], ports) == {}
        assert not [task for task in plan["tasks"] if "another user" in log(task["name"])]
    finally:
        (tmp_path / f"release-{laptop.name}").touch()
    eventually(lambda: json.loads((run / "run.json").read_text())["state"] == "succeeded")


@needs_other_user
def test_a_cluster_started_by_hand_lets_in_only_its_owner_and_the_hosts_that_it_lists(laptop, tmp_path):
    laptop.environment |= {"HOME": str(tmp_path), "TFHERD_CACHE": str(laptop.lab.folder.parent)}
    lab, here = laptop.lab, "10.77.0.1"

    def start(job, workers):
        flags = [f"--ps_hosts={here}:2301", "--worker_hosts", workers, f"--job_name={job}", "--task_index=0"]
        task = laptop.start([*laptop.program, "python", TASK, *flags])
        eventually(lambda: "listening" in laptop.output(task))
        return task

    ps = start("ps", "localhost:2302")
    worker = start("worker", f"localhost:2302,{lab['node1'].address}:2303")
    eventually(lambda: "heard b'a greeting from worker-0'" in laptop.output(ps))
    eventually(lambda: "heard b'a greeting from ps-0'" in laptop.output(worker))
    assert answers(lab.other_user, [*ON_THE_HOST, here], [2301, 2302]) == {}
    assert answers(lab["node2"].other_user, [here], [2301, 2302]) == {}
    assert "another user" not in laptop.output(ps) + laptop.output(worker)

    assert laptop.output(ps, "err") == ""
    assert f"Any user of {lab['node1'].address} can reach this task" in laptop.output(worker, "err")
    assert set(answers(lab["node1"].other_user, [here], [2301, 2302])) == {(here, 2302, "text")}
