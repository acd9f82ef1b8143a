"""status, logs, fetch, tensorboard, stop and clean."""

import json
import os
import random
import re
import signal
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.cluster import jobs
from tests.cluster.laptop import UNTIL_RELEASED, eventually
from tests.trainer.harness import run_script

MEGABYTE = 1_000_000
GET = """import sys, urllib.request as web
print(web.build_opener(web.ProxyHandler({})).open(sys.argv[1]).read().decode())"""


def _steps_on_board(laptop, url, run):
    answer = laptop.run(
        [sys.executable, "-c", GET, f"{url}data/plugin/scalars/scalars?run={run}&tag=loss"], None
    )
    return [step for _, step, _ in json.loads(answer.out or "[]")]


def test_a_day_with_a_long_run(laptop, laptop_for):
    jobs.long(laptop, {"save_steps": 15, "steps_to_val": 20})
    laptop.tfherd("deploy", "--detach")
    board = laptop.start(laptop.argv("tensorboard"))
    url = eventually(lambda: re.search(r"http://127\.0\.0\.1:\d+/", laptop.output(board)))[0]
    first = eventually(lambda: _steps_on_board(laptop, url, "validation"))
    later = eventually(lambda: _steps_on_board(laptop, url, "validation")[len(first) :])
    assert first + later == list(range(20, later[-1] + 1, 20))
    assert not list(laptop.results.glob("model/*.index"))
    assert laptop.press_ctrl_c(board, code=0).err == ""

    table = laptop.tfherd("status").out
    assert re.search(r"ps-0 +node1 +running +- +- +CPU", table)
    assert re.search(r"worker-1 +node2 +running +\d+/100,000 +[\d.]+ examples/s +CPU", table)
    assert "is running" in laptop.tfherd("clean", code=1).err

    laptop.tfherd("fetch")
    assert run_script("read_results.py", laptop.results / "model")["global_step"] % 15 == 0
    laptop.tfherd("stop")
    assert "never collected" in laptop.tfherd("clean", code=1).err

    second = laptop_for(laptop.lab, laptop.name)
    second.environment["TFHERD_CACHE"] = str(second.folder / "empty cache")
    second.job(data="not here")
    second.inventory(ps=["node1"], workers=["node1", "node2"])
    second.tfherd("fetch")
    saved = run_script("read_results.py", second.results / "model")["global_step"]
    assert (second.record()["state"], second.record()["global_step"]) == ("stopped", saved)

    # A save that a full disk cut short, under the name of the checkpoint that is here.
    data = f"model/model.ckpt-{saved}.data-00000-of-00001"
    good = (second.results / data).read_bytes()
    os.truncate(laptop.run_folder("node1") / data, len(good) // 2)
    assert "is not whole" in second.tfherd("fetch").err
    assert (second.results / data).read_bytes() == good

    assert f"no laptop holds {data}" in laptop.tfherd("clean", code=1).err
    second.tfherd("fetch", "--all")
    assert (second.results / "hosts/node1" / data).stat().st_size == len(good) // 2
    laptop.tfherd("clean")
    assert not any(laptop.run_folder(host).exists() for host in ("node1", "node2"))
    board = second.start(second.argv("tensorboard"))
    url = eventually(lambda: re.search(r"http://127\.0\.0\.1:\d+/", second.output(board)))[0]
    assert eventually(lambda: _steps_on_board(second, url, "train"))
    assert "there is no run named" in second.press_ctrl_c(board, code=0).err


def test_logs_are_prefixed_and_followed_to_the_end(laptop):
    laptop.without_tensorflow()
    laptop.script_job(f'seq 3; {UNTIL_RELEASED}; printf "{{{{ 1 }}}} [b]bye"')
    laptop.tfherd("deploy", "--detach")
    following = laptop.start(laptop.argv("logs", "-f"))
    eventually(lambda: laptop.output(following).count("waiting") == 3)
    laptop.release()
    lines = laptop.finish(following).out.splitlines()
    for task in ("ps-0    ", "worker-0", "worker-1"):
        own = [line.removeprefix(f"{task} | ") for line in lines if line.startswith(task)]
        assert own[1:4] + own[5:] == ["1", "2", "3", "released", "{{ 1 }} [b]bye"]

    last = laptop.tfherd("logs", "worker-1", "--tail", "2", "--", "--timeout=20").out
    assert last == "worker-1 | released\nworker-1 | {{ 1 }} [b]bye\n"
    assert "Did you mean worker-1?" in laptop.tfherd("logs", "worker1", code=1).err
    laptop.lab["node2"].power_off()  # under the connection that the last command left open
    without = laptop.tfherd("logs", "--", "--timeout=3")
    assert "Warning: node2: SSH cannot connect" in without.err
    assert "worker-0 | released" in without.out


def _processes_with(text):
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):  # it has just ended
            found += [path.parent.name] * (os.fsencode(text) in path.read_bytes())
    return found


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP, signal.SIGKILL])
def test_nothing_goes_on_following_once_the_command_is_ended(laptop, number):
    laptop.without_tensorflow()
    laptop.script_job(UNTIL_RELEASED)
    laptop.tfherd("deploy", "--detach")
    laptop.environment["TMPDIR"] = str(laptop.write("scratch/kept", "").parent)
    following = laptop.start(laptop.argv("logs", "-f"))
    eventually(lambda: laptop.output(following).count("waiting") == 3)
    assert eventually(lambda: _processes_with(laptop.folder / "hosts.yml")[2:])  # Ansible, and two workers
    os.killpg(following.pid, number)
    assert laptop.finish(following, code=None).err == ""
    eventually(lambda: not _processes_with(laptop.folder / "hosts.yml"))
    assert number == signal.SIGKILL or os.listdir(laptop.folder / "scratch") == ["kept"]


def test_stop_finds_a_run_whose_hosts_are_listed_otherwise_now(laptop):
    laptop.without_tensorflow()
    laptop.script_job(UNTIL_RELEASED)
    assert "is running" in laptop.tfherd("deploy", "--", "--skip-tags=watch").out
    assert "--limit leaves out node1" in laptop.tfherd("clean", "--force", "--", "--limit=node2", code=1).err
    laptop.inventory(ps=[], workers=["node1"])
    assert "also has tasks on node2" in laptop.tfherd("status").err
    laptop.inventory(ps=["node1"], workers=["node2", "node1"])
    assert "Did you mean stop?" in laptop.tfherd("deploy", "--", "--tags=stpo", code=1).err
    assert f"{laptop.name} stopped" in laptop.playbook("deploy", "--tags=stop").out
    assert laptop.leftovers() == {}


def test_fetch_moves_only_new_bytes_and_resumes_after_a_cut(laptop):
    laptop.without_tensorflow()
    laptop.script_job("exit 1", restarts=0)
    laptop.tfherd("deploy", code=1)
    host, noise = laptop.lab["node1"], random.Random(1)
    big = laptop.run_folder("node1") / "model/weights.h5"
    big.write_bytes(b"".join(noise.randbytes(MEGABYTE) for _ in range(300)))

    def cost_of_fetching():
        before = host.bytes_sent()
        laptop.tfherd("fetch")
        assert (laptop.results / "model/weights.h5").read_bytes() == big.read_bytes()
        return host.bytes_sent() - before

    cut = laptop.start(laptop.argv("fetch"))
    partial = laptop.results / ".incoming/node1.all/model/weights.h5"
    eventually(lambda: partial.exists() and partial.stat().st_size > 30 * MEGABYTE)
    (sender,) = [pid for pid, command in host.processes().items() if "/bin/rsync --server" in command]
    host.kill(sender)
    assert "Traceback" not in laptop.finish(cut, code=1).said
    assert not (laptop.results / "model/weights.h5").exists()
    assert cost_of_fetching() < 280 * MEGABYTE
    assert cost_of_fetching() < MEGABYTE / 10
    with big.open("ab") as file:
        file.write(noise.randbytes(MEGABYTE))
    assert cost_of_fetching() < 2 * MEGABYTE
    (laptop.results / "model/weights.h5").unlink()
    assert cost_of_fetching() > 300 * MEGABYTE
    big.unlink()


def test_a_file_that_is_being_rewritten_does_not_replace_the_good_one(laptop):
    laptop.without_tensorflow()
    laptop.inventory(ps=[], workers=["node1"])
    laptop.script_job(
        'echo good >"$MODEL/best.h5"; echo saved; until [ -e "$MODEL/../again" ]; do sleep 0.1; done\n'
        f'exec 3>"$MODEL/best.h5"; printf bet >&3; {UNTIL_RELEASED}; echo ter >&3'
    )
    laptop.tfherd("deploy", "--detach")
    eventually(lambda: "saved" in laptop.on_host("node1", "logs/worker-0.log"))
    laptop.tfherd("fetch")
    (laptop.run_folder("node1") / "again").touch()
    eventually(lambda: "waiting" in laptop.on_host("node1", "logs/worker-0.log"))
    following = laptop.start(laptop.argv("fetch", "--follow"))
    eventually(lambda: "waiting" in laptop.log("worker-0"))
    assert "still being written: model/best.h5" in laptop.tfherd("fetch").out
    assert (laptop.results / "model/best.h5").read_text() == "good\n"
    laptop.release()
    assert "still being written" not in laptop.finish(following).out
    assert (laptop.results / "model/best.h5").read_text() == "better\n"
    assert laptop.record()["state"] == "succeeded"


def test_clean_keeps_what_nobody_has_fetched_unless_forced(laptop):
    laptop.without_tensorflow()
    laptop.script_job('echo first >"$MODEL/weights"')
    laptop.tfherd("deploy", "--detach")
    laptop.tfherd("role watch")
    first = laptop.status()["id"]
    laptop.script_job("echo second >notes.txt")
    laptop.tfherd("deploy", "--fresh")

    refusal = laptop.tfherd("clean", code=1).err
    assert f"an earlier run of {laptop.name} were never collected" in refusal
    assert re.search("node1: no laptop holds work/notes.txt, .* Run fetch --all first", refusal)
    laptop.tfherd("fetch")
    assert (laptop.folder / f"runs/{laptop.name}.{first}/model/weights").read_text() == "first\n"
    assert "earlier run" not in laptop.tfherd("clean", code=1).err

    laptop.script_job(UNTIL_RELEASED)
    laptop.tfherd("deploy", "--fresh", "--detach")
    assert "is running" in laptop.tfherd("clean", code=1).err
    laptop.tfherd("clean", "--force")
    assert laptop.leftovers() == {}
    assert not any(laptop.run_folder(host).exists() for host in ("node1", "node2"))
