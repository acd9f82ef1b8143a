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
        ours = {
            title: [
                host.root / f"proc/{pid}" for pid, command in host.processes().items() if "python" in command
            ]
            for title, host in (("the chief's host", on.lab["node1"]), ("another host", on.lab["node2"]))
        }
        before = {title: sum(map(_cpu_seconds, each)) for title, each in ours.items()}
        time.sleep(_SECONDS_WATCHED)
        for title, each in ours.items():
            share = (sum(map(_cpu_seconds, each)) - before[title]) / _SECONDS_WATCHED
            yield f"Supervision on {title}: {share:.1%} of a core, {sum(map(_megabytes, each)):.0f} MB."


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
    user, system = (process / "stat").read_text().rpartition(") ")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")
