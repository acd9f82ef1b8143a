"""`ls` of many runs, against `status` of one."""

import json
import os
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.deploying import PROGRAM
from benchmarks.speed.deploys import NO_TENSORFLOW
from benchmarks.speed.rig import rig, tfherd
from benchmarks.speed.rows import Row, in_turn

_RUNS = 200
_DATA_FILES = 200


def many_runs(rounds: int) -> Iterator[Row | str]:
    """One real run on all 8 hosts, and copies of its folders under other names: 1,600 folders in all."""
    with rig(8) as on:
        on.change_a_line()
        (on.folder / "data").mkdir()
        for number in range(_DATA_FILES):
            (on.folder / f"data/{number}").write_bytes(os.urandom(100))
        job = {"code": "code", "data": "data", "read_only_data": True, "command": "sh task.sh"}
        on.set_up([], on.names, NO_TENSORFLOW, **job)
        on.seconds(tfherd("deploy"))
        on.wait_until_idle()
        status = partial(on.seconds, tfherd("status"))
        ls = partial(on.seconds, f"exec '{PROGRAM}' ls -i hosts.yml")
        for width, work in ((1, "one host each"), (len(on.names), "all of them")):
            for number in range(1, _RUNS):
                for host in (on.names[number % 8 :] if width == 1 else on.names)[:width]:
                    runs = on.lab[host].disk / ".tfherd/runs"
                    _copy(runs, f"run{number}", host if width == 1 else None, on.lab["node0"].disk)
            first = ls()
            if (listed := (on.folder / "output").read_text().count(" succeeded ")) != _RUNS:
                raise RuntimeError(f"ls has listed {listed} runs, and there are {_RUNS}.")
            yield in_turn(f"`ls` of {_RUNS} runs on 8 hosts, on {work}", "s", 2, 5 * rounds, ls, status)
            yield f"The first `ls` of runs on {work} took {first:.2f} s."


def _copy(runs: Path, name: str, only_host: str | None, chiefs_disk: Path) -> None:
    shutil.rmtree(runs / name, ignore_errors=True)
    shutil.copytree(runs / "bench", runs / name, symlinks=True, copy_function=os.link)
    if only_host or (runs / name / "run.json").exists():
        record = json.loads((chiefs_disk / ".tfherd/runs/bench/run.json").read_bytes()) | {"name": name}
        if only_host:
            record["tasks"] = [record["tasks"][0] | {"host": only_host}]
        (runs / name / "run.json").unlink(missing_ok=True)
        (runs / name / "run.json").write_text(json.dumps(record, indent=2))
