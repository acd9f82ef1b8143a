"""How soon a save has its spare, and what the copies cost training."""

import json
import re
import time
from collections.abc import Iterator
from functools import partial

from benchmarks.speed.rig import Rig, rig, tfherd
from benchmarks.speed.rows import Row, in_turn

_RUN = ".tfherd/runs/bench"
_SLOW_MEGABITS = 200


def _deploy(on: Rig, seconds: int, megabytes: int, every: int, folder: str) -> None:
    """The chief is on node0, and the ps and the spare are on node1."""
    args = {"seconds": seconds, "megabytes": megabytes, "every": every, "folder": folder}
    on.set_up(["node1"], ["node0"], code="code", command="python saving.py", args=args)
    on.seconds(tfherd("deploy", "--fresh --detach"))


def _log(on: Rig) -> str:
    return on.on_host("node0", f"{_RUN}/logs/worker-0.log")


def _speed(on: Rig, is_copied: bool) -> float:
    """Saves in its TMPDIR cost the script the same, and get no spare."""
    _deploy(on, 30, 100, 3, "{{ model_dir }}" if is_copied else "")
    while not (found := re.search(r"([\d.]+) steps/s", _log(on))):
        if not on.lab["node0"].processes():
            raise RuntimeError(_log(on))
        time.sleep(0.5)
    on.wait_until_idle()
    return float(found[1])


def _delay(on: Rig, megabytes: int) -> float:
    """Of the first save, when copies have saved up no time yet."""
    _deploy(on, 600, megabytes, 600, "{{ model_dir }}")
    run_id = on.on_host("node0", f"{_RUN}/id")
    while not (saved := re.search(r"saved at ([\d.]+)", _log(on))):
        time.sleep(0.1)
    while True:
        spares = (on.lab["node1"].disk / _RUN).glob(".tfherd/spares/*/spare.json")
        if any(json.loads(path.read_bytes())["record"]["id"] == run_id for path in spares):
            delay = time.time() - float(saved[1])
            on.seconds(tfherd("stop"))
            return delay
        time.sleep(0.2)


def copies(rounds: int) -> Iterator[Row | str]:
    with rig(2) as on:
        for link, megabytes in (("an unlimited link", 50), (f"a full link of {_SLOW_MEGABITS} Mbit/s", 10)):
            delay = _delay(on, megabytes)
            yield Row(f"Spare of a {megabytes} MB save, on {link}, against 60 s", "s", 1, [delay], [60])
            work = f"Training with spares of 100 MB saved every 3 s, on {link}"
            yield in_turn(
                work,
                "steps/s",
                0.95,
                max(1, rounds // 2),
                partial(_speed, on, True),
                partial(_speed, on, False),
            )
            for host in on.lab.hosts:
                host.limit_link(_SLOW_MEGABITS)
