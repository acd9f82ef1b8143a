"""Faults, rivals and strangers. `make faults` has many more faults."""

import json
import re

from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from _tfherd_shared.records import START_MARKER
from tests.cluster.laptop import BIN, UNTIL_RELEASED, eventually
from tests.faults.deal import Deal, Fault
from tests.faults.kinds import KINDS, SHAPES
from tests.faults.play import Play


def play(laptop, workload, *faults):
    """A + stands before a fault that comes during the recovery from the one before."""
    dealt = tuple(Fault(KINDS[name.lstrip("+")], target, name.startswith("+")) for name, target in faults)
    return Play(laptop, Deal(workload, SHAPES["plain"], dealt, steps=60, seconds_a_step=0.6)).play()


def test_a_killed_sync_run_ends_with_the_same_weights_and_its_curves_do_not_double_back(lab, laptop_for):
    unbroken, killed = play(laptop_for(lab), "sync"), laptop_for(lab)
    faults = ("killed_task", "ps"), ("+killed_keeper", "keeper"), ("killed_tunnel", "worker")
    assert play(killed, "sync", *faults).weights == unbroken.weights
    curves = EventAccumulator(str(killed.results / "model/train")).Reload()
    assert [point.step for point in curves.Scalars("loss")] == list(range(1, 61))


def test_an_async_worker_restarts_alone_and_all_tasks_do_after_a_killed_supervisord(lab, laptop_for):
    laptop = laptop_for(lab)
    play(laptop, "async", ("killed_task", "worker"), ("killed_supervisord", "chief"))
    assert [laptop.log(task).count(START_MARKER) for task in ("worker-0", "worker-1")] == [2, 3]


def test_a_script_whose_disk_stays_full_fails_with_that_cause_and_then_resumes(lab, laptop_for):
    (blow,) = play(laptop_for(lab), "script", ("lasting_full_disk", "chief")).blows
    assert blow.ended_the_run


def test_a_new_chief_resumes_from_the_collected_checkpoint_and_falls_back_past_a_damaged_one(laptop):
    args = {"max_steps": 6, "batch_size": 4, "issync": False, "save_steps": 3}
    laptop.inventory(ps=[], workers=["node1"])
    laptop.job(args=args)
    laptop.tfherd("deploy")
    first = laptop.record()["id"]
    laptop.inventory(ps=[], workers=["node2"])
    resume = ("--resume-from", f"runs/{laptop.name}")
    laptop.job(args=args | {"max_steps": 9})
    laptop.tfherd("deploy", *resume)
    assert "resuming from model.ckpt-6" in laptop.log("worker-0")
    assert (laptop.record()["parent"], laptop.record()["global_step"]) == (first, 9)
    assert "nothing changed" in laptop.tfherd("deploy", *resume).out

    (laptop.run_folder("node2") / "model/model.ckpt-9.data-00000-of-00001").write_bytes(b"cut short")
    laptop.job(args=args | {"max_steps": 10})
    assert "model.ckpt-9 is damaged, so the run resumed from model.ckpt-6" in laptop.tfherd("deploy").err


def test_of_two_deploys_at_once_one_wins_and_the_other_says_why(laptop, laptop_for):
    rival = laptop_for(laptop.lab, laptop.name)
    rival.inventory(ps=["node1"], workers=["node1", "node2"])
    for each in (laptop, rival):
        each.script_job(UNTIL_RELEASED)
    started = [(each, each.start(each.argv("deploy", "--detach"))) for each in (laptop, rival)]
    said = [each.finish(process, code=None).said for each, process in started]
    (loser,) = [text for text in said if "Starting a new run" not in text]
    assert re.search("Another deploy|attaching to it", loser)
    laptop.release()
    laptop.tfherd("deploy")
    assert laptop.log("worker-1").count("waiting as") == 1
    assert laptop.leftovers() == {}


def test_the_runs_hosts_get_in_at_a_scripts_own_port_and_allow_from_at_the_tasks_too(laptop):
    laptop.inventory(ps=["node1"], workers=["node2"])
    serve = (
        "import http.server, os, tensorflow as tf, json; task = json.loads(os.environ['TF_CONFIG']);"
        "server = tf.train.Server(task['cluster'], task['task']['type'], 0);"
        "http.server.HTTPServer(('', 8000), http.server.SimpleHTTPRequestHandler).serve_forever()"
    )
    laptop.job(command=["python", "-c", serve], cluster="tf_config", allow_from=["node3"])
    assert "every user of node3 can call the tasks' ports" in laptop.tfherd("deploy", "--detach").err
    target = laptop.lab["node1"]
    ports = eventually(lambda: 8000 in target.listening_ports() and target.listening_ports())
    assert len(ports) == 3  # TensorFlow's, that of supervisord and the tunnel, and the script's own

    def answers(caller, port):
        ask = (
            f'exec 3<>/dev/tcp/{target.address}/{port}; printf "GET / HTTP/1.0\\r\\n\\r\\n" >&3; head -c1 <&3'
        )
        script = f"timeout 20 bash -c '{ask}' | wc -c"
        done = laptop.lab[caller].run(script).stdout if caller else laptop.run(["sh", "-c", script]).out
        return done.strip() == "1"

    assert {port for port in ports if answers("node2", port)} == {8000}
    assert {port for port in ports if answers("node3", port)} == {8000, min(ports)}
    assert not any(answers(None, port) for port in ports)  # from the laptop
    for path in laptop.run_folder("node1").rglob("*"):
        assert path.is_symlink() or path.stat().st_mode & 0o077 == 0 or "/code/" in str(path), path


def test_stop_ends_escaped_children_spares_other_processes_and_goes_past_a_dead_chief(laptop):
    laptop.inventory(ps=["node2"], workers=["node1"])
    laptop.script_job(f'python -c "import os, time; os.setsid(); time.sleep(999)" & {UNTIL_RELEASED}')
    laptop.tfherd("deploy", "--detach")
    host = laptop.lab["node2"]
    eventually(lambda: any("setsid" in command for command in host.processes().values()))
    (supervisor,) = [pid for pid, command in host.processes().items() if "supervisord" in command]
    laptop.lab["node1"].set_cable(up=False)
    laptop.environment["ANSIBLE_SSH_CONTROL_PATH_DIR"] += "/anew"
    kept = laptop.tfherd("clean", "--", "--timeout=2", code=None)
    host.kill(supervisor)
    bystander = host.run("nohup sleep 998 >/dev/null 2>&1 & echo $!").stdout.strip()
    live = laptop.run_folder("node2") / "hosts/node2/live"
    live.write_text(live.read_text().replace(f" {supervisor} ", f" {bystander} "))  # as if its id were reused
    try:
        refusal = laptop.tfherd("stop", "--", "--timeout=2", code=1).err
    finally:
        laptop.lab["node1"].set_cable(up=True)
    assert "its chief was not reached. Run stop first" in kept.err
    assert "stopped only on the other hosts" in refusal
    assert list(host.processes().values()) == ["sleep 998"]


def test_a_vaults_value_reaches_the_task_and_nothing_else(laptop):
    secret = "s3cret $(x) {{ y }} é"
    laptop.write("key", "open sesame")
    laptop.write("host_vars/node2.yml", f"tfherd_env: {{TOKEN: !unsafe '{secret}'}}")
    laptop.run([BIN / "ansible-vault", "encrypt", "--vault-password-file=key", "host_vars/node2.yml"])
    laptop.script_job(f'printf %s "${{TOKEN:-}}" >"$HOME/token-$RUN"; {UNTIL_RELEASED}')
    vault = ("--", "--vault-password-file=key")
    said = laptop.tfherd("deploy", "--detach", "-vvvv", *vault, "--diff").said
    token = laptop.lab["node2"].disk / f"token-{laptop.name}"
    assert eventually(lambda: token.exists() and token.read_text()) == secret
    said += json.dumps(laptop.leftovers(), default=list) + laptop.tfherd("plan", "--json", *vault).said
    laptop.release()
    said += laptop.tfherd("deploy", *vault).said
    said += "".join(path.read_text() for path in laptop.results.rglob("*") if path.is_file())
    assert "s3cret" not in said


def test_bad_flags_of_a_script_are_not_retried(laptop):
    laptop.job(command=["python", "-c", "import argparse; argparse.ArgumentParser().parse_args()"])
    assert "exited with code 2: its flags are wrong" in laptop.tfherd("deploy", code=1).err
    assert laptop.record()["restarts"] == 0
