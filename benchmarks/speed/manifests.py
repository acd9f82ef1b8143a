"""What checking against manifests costs: with many files, and in a warm deploy."""

import os
import shlex
import time
from collections.abc import Iterator
from functools import partial

from benchmarks.speed.deploys import NO_TENSORFLOW, forget_hashes, warm_deploy
from benchmarks.speed.footprint import peak_megabytes
from benchmarks.speed.rig import rig, tfherd
from benchmarks.speed.rows import Row, in_turn
from tests import released
from tfherd._runtime import layers

_FILES, _FILES_A_FOLDER, _BYTES = 100_000, 1000, 4000


def many_files(rounds: int) -> Iterator[Row | str]:
    """With a script, which costs most, since it gets a copy of its own."""
    with rig(1) as on:
        for number in range(_FILES):
            path = on.folder / f"data/class-{number // _FILES_A_FOLDER}/{number:06}.jpg"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(os.urandom(_BYTES))
        disk, tools = on.lab["node0"].disk, layers.tools()
        rsync = f"'{layers.unpacked(tools)}/bin/rsync' -a --rsync-path=.tfherd/layers/{tools.id}/bin/rsync"

        def deploy(name: str, **data: str) -> str:
            on.set_up([], on.names, NO_TENSORFLOW, name=name, command="true", **data)
            return tfherd("deploy", "--fresh")

        def put_away(path: str) -> None:
            """Not deleted: ext4 is slow to make files among those that it has just freed."""
            if (disk / path).exists():
                (disk / path).rename(disk / f"away-{time.time_ns()}")
            os.sync()

        def forget() -> None:
            forget_hashes()
            put_away(".tfherd/runs/many")

        def added(is_first: bool) -> float:
            without = on.seconds(deploy("none"))
            forget() if is_first else os.sync()
            return on.seconds(deploy("many", data="data")) - without

        def bare(is_first: bool) -> float:
            put_away("bare") if is_first else os.sync()
            return on.seconds(f"{rsync} data/ node0:bare")

        on.seconds(deploy("none"))
        for is_first, which, times in ((True, "first", rounds), (False, "repeated", 3 * rounds)):
            work = f"What {_FILES:,} files add to a {which} deploy"
            yield in_turn(work, "s", 3, times, partial(added, is_first), partial(bare, is_first))
        forget()
        deploy("many", data="data")
        yield f"Laptop memory in a first deploy of {_FILES:,} files: {peak_megabytes(on):.0f} MB."


def against_no_checks(rounds: int) -> Iterator[Row | str]:
    """Against the release of format 1, which checked nothing. One deploy varies by more than the target."""
    if not released.is_there(released.FORMAT_1):
        return
    with rig(3) as on:
        earlier = (
            f"exec {shlex.join(released.program(released.FORMAT_1))} deploy job.yml -i hosts.yml --fresh"
        )
        measures = (
            partial(warm_deploy, on, "ours", tfherd("deploy", "--fresh")),
            partial(warm_deploy, on, "earlier", earlier),
        )
        for measure in measures:
            measure()
        yield in_turn("Warm deploy, against no checks of manifests", "s", 1.1, 8 * rounds, *measures)
