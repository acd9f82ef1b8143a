"""python -m tests.schedules [--count N] [--seed SEED]"""

import argparse
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

from tests.schedules.world import World


def _play(seed: int) -> tuple[dict[str, str], Counter[str]]:
    world = World(seed).play()
    return world.checks.broken, world.counts


def main() -> None:
    parser = argparse.ArgumentParser("python -m tests.schedules")
    parser.add_argument("--count", type=int, default=10_000, help="play the seeds from 0 up to this")
    parser.add_argument("--seed", type=int, help="play this one alone, and tell what happens in it")
    parser.add_argument("--processes", type=int, help="by default one for each core")
    arguments = parser.parse_args()
    seeds = range(arguments.count) if arguments.seed is None else [arguments.seed]
    if arguments.seed is not None:
        for at, told in World(arguments.seed).play().story:
            print(f"{at:7.2f}  {told}")
    total, failed = Counter[str](), 0
    with ProcessPoolExecutor(arguments.processes) as pool:
        for seed, (broken, counts) in zip(seeds, pool.map(_play, seeds, chunksize=50), strict=True):
            total += counts
            failed += bool(broken)
            for promise, how in broken.items():
                print(f"Seed {seed} breaks '{promise}' {how}")
    for kind, count in total.most_common():
        print(f"{count:9,}  {kind}")
    print(f"{failed:,} of {len(seeds):,} schedules broke a promise")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
