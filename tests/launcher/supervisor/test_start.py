"""Bringing a run up, with a real supervisord and keeper on this machine's loopback."""

import fcntl
import json
import os
import re
import signal
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from launcher._store import claims, work
from launcher._supervisor import start
from tests.cluster.laptop import eventually
from tests.launcher.staging import LAUNCH, VERSIONS, record, staged
from tests.tfherd.builders import cluster
from tfherd._runtime import layers


@pytest.fixture
def port():
    """The first of a few that are free."""
    return next(
        first
        for first in range(20000 + os.getpid() % 1000 * 8, 32000, 4)
        if all(map(_is_free, range(first, first + 4)))
    )


def _is_free(port):
    return not claims._is_busy(port)


def alone(home, port, **keys):
    return staged(home, cluster("", "a", a={"tfherd_port": port, "tfherd_python": "/bin/sh"}), **keys)


def launcher(run, command):
    home, shipped = run.root.parents[1], layers.Layers.of("tf1.14")
    (home / "layers").mkdir(exist_ok=True)
    for name, layer in ((VERSIONS.tools, shipped.tools), (VERSIONS.tfherd, shipped.tfherd)):
        if not (home / "layers" / name).exists():
            (home / "layers" / name).symlink_to(layers.unpacked(layer))
    argv = [home / "layers" / VERSIONS.tools / "bin/python3", "-sPm", "launcher", command, run.root, run.host]
    env = {"PATH": os.defpath, "PYTHONPATH": str(home / "layers" / VERSIONS.tfherd)}
    return subprocess.run(argv, input=json.dumps(LAUNCH), env=env, capture_output=True, text=True, check=True)


def run_to_the_end(run):
    launcher(run, "bring-up")
    assert claims.is_running(run.root)
    assert not run.record.exists()  # nothing runs before the keeper
    launcher(run, "start-keeper")
    assert record(run)["launch"] == "l1"
    eventually(lambda: not claims.is_running(run.root))
    return record(run)


def test_a_run_comes_up_runs_its_task_and_leaves_no_process(tmp_path, port):
    run = alone(tmp_path, port, command=["sh", "-c", "echo in $PWD"])
    assert run_to_the_end(run)["state"] == "succeeded"
    assert (run.root / "logs/worker-0.log").read_text().endswith(f"in {run.root}/work\n")
    assert _is_free(port + 1)


def test_a_task_ends_the_run_for_good_by_its_status_and_not_by_its_words(tmp_path, port):
    words = 'echo "error: This worker was given GPU 0"'
    status = """[ ! -e tried ] || echo '{"final_cause": "it cannot"}' >"$TFHERD_STATUS"; : >tried; exit 2"""
    final = run_to_the_end(alone(tmp_path, port, command=["sh", "-c", f"{words}; {status}"]))
    assert (final["state"], final["restarts"]) == ("failed", 1)
    assert final["fault"]["cause"].endswith("exited with code 2: it cannot")


def test_nothing_starts_or_is_moved_if_a_planned_port_has_been_taken(tmp_path, port):
    run = alone(tmp_path, port)
    with socket.create_server(("127.0.0.1", port)):
        assert start.bring_up(run, LAUNCH) == [f"port={port}"]
    assert not run.frozen.exists()
    assert not (run.root / "id").exists()


def test_a_second_start_beside_the_first_is_refused(tmp_path, port):
    run = alone(tmp_path, port)
    with (run.own / "lock").open("w") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        with pytest.raises(start.CannotStart, match="Another deploy has just started"):
            start.bring_up(run, LAUNCH)


def test_freezing_keeps_the_step_and_drops_what_was_only_of_the_last_start(tmp_path, port):
    run = alone(tmp_path, port)
    start.freeze(run, LAUNCH)
    run.progress.write_text(json.dumps({"global_step": 7, "max_steps": 9, "warnings": ["old"]}))
    run.stop_request.touch()
    start.freeze(run, LAUNCH | {"launch": "l2"})
    (run.staged / "worker-0.sh").write_text("configured since")
    assert (run.read_progress(), run.stop_request.exists()) == ({"global_step": 7}, False)
    assert run.launch()["launch"] == "l2"
    assert "exec" in (run.frozen / "worker-0.sh").read_text()


def test_a_keeper_with_no_supervisord_says_so_and_not_the_secret(tmp_path, port):
    run = alone(tmp_path, port)
    start.freeze(run, LAUNCH)
    with pytest.raises(start.CannotStart, match="supervisord did not answer") as caught:
        start.start_keeper(run)
    assert LAUNCH["secret"] not in str(caught.value)


def test_without_flock_a_live_supervisord_still_refuses_a_second_start(tmp_path, port, monkeypatch):
    run = alone(tmp_path, port)
    start.freeze(run, LAUNCH)
    run.live.write_text(claims.live_line(run))
    monkeypatch.setattr(fcntl, "flock", lambda *_: None)
    with pytest.raises(start.CannotStart, match="Another deploy has just started"):
        start.bring_up(run, LAUNCH)


def test_hosts_whose_flock_is_their_own_fill_a_shared_folder_once(tmp_path, port, monkeypatch):
    def slowly(*arguments):
        filled.append(True)
        time.sleep(0.3)
        return fill(*arguments)

    run, fill, filled = alone(tmp_path, port), work.fill, []
    monkeypatch.setattr(fcntl, "flock", lambda *_: None)
    monkeypatch.setattr(work, "fill", slowly)
    with ThreadPoolExecutor() as hosts:
        list(hosts.map(start._prepare, [run] * 3, [LAUNCH] * 3))
    assert filled == [True]


WAITING = "echo >>starts; until [ -e release ]; do sleep 0.05; done"


def pid_of(run, name):
    if name == "parent":
        return int(run.live.read_text().split()[1])
    if name == "supervisord":
        return int((run.own / "supervisord.pid").read_text())
    return int(
        re.findall(rf"spawned: '{name}' with pid (\d+)", (run.own / "supervisord.log").read_text())[-1]
    )


def test_a_run_outlives_its_keeper_its_supervisord_and_their_parent(tmp_path, port):
    run = alone(tmp_path, port, command=["sh", "-c", WAITING])
    starts, log = run.root / "work/starts", run.root / "logs/keeper.log"
    launcher(run, "bring-up")
    launcher(run, "start-keeper")
    eventually(lambda: record(run)["phase"] == "running" and starts.exists())

    os.kill(pid_of(run, "keeper"), signal.SIGKILL)
    eventually(lambda: "taking over" in log.read_text())
    assert starts.read_text() == "\n"

    os.kill(pid_of(run, "supervisord"), signal.SIGKILL)
    eventually(lambda: not claims.is_running(run.root) or starts.read_text() == "\n\n")
    assert record(run)["fault"]["cause"] == "The supervisord on a was killed by signal 9 (Killed)"

    os.kill(pid_of(run, "parent"), signal.SIGKILL)
    eventually(lambda: pid_of(run, "parent") == pid_of(run, "supervisord"))
    (run.root / "work/release").touch()
    eventually(lambda: not claims.is_running(run.root))
    assert (record(run)["state"], record(run)["restarts"]) == ("succeeded", 1)
