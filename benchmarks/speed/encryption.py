"""What encryption costs: training against `encrypt: false`, and the tunnels' CPU time for a gigabyte."""

import re
import statistics
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from benchmarks.speed.footprint import _cpu_seconds
from benchmarks.speed.rig import Rig, rig, tfherd
from benchmarks.speed.rows import Row, in_turn
from benchmarks.speed.training import SMALL, _ours

_GIGABYTES = 3
_SENDER, _RECEIVER = "node0", "node2"


def cost(rounds: int) -> Iterator[Row | str]:
    with rig(3) as on:
        for encrypt in (True, False):
            yield _stream(on, encrypt)
        # On a slow link the ratio hardly varies.
        for megabits, warm_up, times in ((0, 8, rounds), (1000, 5, rounds), (200, 1, 1)):
            for host in on.lab.hosts:
                host.limit_link(megabits)
            train = partial(_ours, on, replace(SMALL, warm_up=warm_up))
            title = f"Small CNN at {megabits or 'unlimited'} Mbit/s, against `encrypt: false`"
            row = in_turn(title, "images/s", 0.9, times, train, partial(train, encrypt=False))
            speeds = " against ".join(f"{statistics.median(each):.4g}" for each in (row.ours, row.theirs))
            yield row if megabits else f"On unlimited links: {speeds} images/s, or {row.ratio:.2f}."


def _stream(on: Rig, encrypt: bool) -> str:
    job = {"code": "code", "command": "python stream.py", "args": {"gigabytes": _GIGABYTES}}
    on.set_up([_RECEIVER], [_SENDER], encrypt=encrypt, **job)
    on.seconds(tfherd("deploy", "--fresh --detach"))
    log = partial(on.on_host, _SENDER, ".tfherd/runs/bench/logs/worker-0.log")
    while not (speed := re.search(r"([\d.]+) Gbit/s", log())):
        if not on.lab[_SENDER].processes():
            raise RuntimeError(log())
        time.sleep(0.2)
    sending, receiving = (_tunnel_seconds(on, host) / _GIGABYTES for host in (_SENDER, _RECEIVER))
    on.seconds(tfherd("stop"))
    on.wait_until_idle()
    return (
        f"encrypt {encrypt}: a GB costs {sending:.2f} CPU seconds in the sending tunnel and {receiving:.2f} "
        f"in the receiving one. One connection carries {float(speed[1]):.1f} Gbit/s."
    )


def _tunnel_seconds(on: Rig, name: str) -> float:
    host = on.lab[name]
    (pid,) = (pid for pid, command in host.processes().items() if "_links.tunnel" in command)
    return _cpu_seconds(host.root / f"proc/{pid}")
