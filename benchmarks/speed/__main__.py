"""python -m benchmarks.speed. Exits 1 if a ratio misses its target."""

import argparse
import json
import sys
from collections.abc import Callable, Iterator
from dataclasses import asdict
from pathlib import Path

from benchmarks.speed import (
    deploys,
    encryption,
    footprint,
    listing,
    manifests,
    queueing,
    scaling,
    spares,
    training,
)
from benchmarks.speed.rows import Row, plot
from tests.lab.cache import fill_cache


def main() -> None:
    parts: dict[str, Callable[[int], Iterator[Row | str]]] = {
        "warm": deploys.warm,
        "many_hosts": deploys.many_hosts,
        "listing": listing.many_runs,
        "cold": deploys.cold,
        "slow_uplink": deploys.slow_uplink,
        "many_files": manifests.many_files,
        "checks": manifests.against_no_checks,
        "small": lambda rounds: training.small(rounds, peer),
        "resnet": lambda rounds: training.resnet(rounds, peer),
        "slow_links": lambda rounds: training.slow_links(rounds, peer),
        "local_steps": lambda rounds: training.local_steps(rounds, peer),
        "simulated": training.simulated,
        "second_machine": lambda rounds: scaling.second_machine(rounds, given.fashion_mnist),
        "same_accuracy": lambda _: scaling.same_accuracy(given.fashion_mnist),
        "accuracy_by_time": lambda _: scaling.accuracy_by_time(
            given.fashion_mnist, given.out / "accuracy.png"
        ),
        "spares": spares.copies,
        "encryption": encryption.cost,
        "sweep": queueing.sweep,
        "hand_over": queueing.hand_over,
        "waiting": queueing.waiting,
        "laptop": footprint.laptop,
        "supervision": footprint.supervision,
    }
    parser = argparse.ArgumentParser("make bench")
    parser.add_argument(
        "--peer", type=Path, help="a checkout of tensorflow/benchmarks, at cnn_tf_v1.14_compatible"
    )
    parser.add_argument("--fashion-mnist", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument(
        "--out", type=Path, default=Path("runs/bench"), help="other parts' results there are kept"
    )
    given = parser.parse_args()
    peer = given.peer and next(
        (each.parent.absolute() for each in given.peer.rglob("tf_cnn_benchmarks.py")), None
    )
    fill_cache()
    given.out.mkdir(parents=True, exist_ok=True)
    for name in given.only:
        found = [each if isinstance(each, str) else asdict(each) for each in parts[name](given.rounds)]
        (given.out / f"{name}.json").write_text(json.dumps({"format": 1, "found": found}))

    files = filter(Path.exists, (given.out / f"{name}.json" for name in parts))
    results = [each for file in files for each in json.loads(file.read_bytes())["found"]]
    rows = [Row(**each) for each in results if isinstance(each, dict)]
    print("| Work | Median (range) | Against | Ratio | Target |", "|---" * 5 + "|", *rows, "", sep="\n")
    print(*(each for each in results if isinstance(each, str)), sep="\n")
    if rows:
        plot(rows, given.out / "speed.png")
    sys.exit(not all(row.holds for row in rows))


main()
