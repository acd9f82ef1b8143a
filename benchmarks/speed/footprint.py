"""Memory on the laptop, and what supervision costs on a host."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from benchmarks.speed.deploys import NO_TENSORFLOW
from benchmarks.speed.rig import Rig, rig, tfherd
from benchmarks.speed.rows import Row
from tests.lab.host import Host

_SECONDS_WATCHED = 15


def laptop(rounds: int) -> Iterator[Row | str]:
    with rig(100, share_a_home=True) as on:
        on.set_up([], on.names[:1], NO_TENSORFLOW, command="true")
        on.seconds(tfherd("deploy"))
        for hosts, files in ((10, 2000), (100, 2000), (10, 20_000)):
            for number in range(files):
                (on.folder / f"code/{number}").write_text(str(number))
            job = {"name": f"memory{hosts}-{files}", "code": "code", "command": "true"}
            on.set_up([], on.names[:1], NO_TENSORFLOW, **job)
            on.seconds(tfherd("role code"))
            on.set_up([], on.names[:hosts], NO_TENSORFLOW, **job)
            yield f"Laptop memory, {hosts} hosts and {files:,} files: {peak_megabytes(on):.0f} MB."


def supervision(rounds: int) -> Iterator[Row | str]:
    with rig(3) as on:
        on.set_up(
            on.names[:1],
            on.names[1:],
            NO_TENSORFLOW,
            command="sleep 600",
            cluster="manual",
            stall_timeout=600,
        )
        on.seconds(tfherd("deploy", "--detach"))
        time.sleep(2)
        for title, host in (("the chief's host", "node1"), ("another host", "node2")):
            share, megabytes = cost_on(on.lab[host], _SECONDS_WATCHED)
            yield f"Supervision on {title}: {share:.1%} of a core, {megabytes:.0f} MB."


def cost_on(host: Host, seconds: float) -> tuple[float, float]:
    """The share of a core, and the megabytes, of all our processes there. Tasks must not be Python."""
    ours = [host.root / f"proc/{pid}" for pid, command in host.processes().items() if "python" in command]
    if not ours:
        raise RuntimeError(f"Nothing of tfherd's runs on {host.name}.")
    before = sum(map(_cpu_seconds, ours))
    time.sleep(seconds)
    return (sum(map(_cpu_seconds, ours)) - before) / seconds, sum(map(_megabytes, ours))


def peak_megabytes(on: Rig) -> float:
    process, peak = on.start(tfherd("deploy", "--detach")), 0.0
    while process.poll() is None:
        peak = max(peak, sum(map(_megabytes, _family(Path("/proc", str(process.pid))))))
        time.sleep(0.2)
    on.finish(process)
    on.wait_until_idle()
    return peak


def _family(process: Path) -> Iterator[Path]:
    yield process
    with suppress(OSError):
        for listing in list(process.glob("task/*/children")):
            for child in listing.read_text().split():
                yield from _family(process.with_name(child))


def _megabytes(process: Path) -> float:
    """Pages that processes share are counted once among them."""
    with suppress(OSError, IndexError):
        kilobytes = re.findall(r"^Pss: +(\d+)", (process / "smaps_rollup").read_text(), re.MULTILINE)[0]
        return int(kilobytes) / 1000
    return 0


def _cpu_seconds(process: Path) -> float:
    """With those of its children that have ended, such as nvidia-smi."""
    ticks = (process / "stat").read_text().rpartition(") ")[2].split()[11:15]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
