"""python -m tests.simulation [--faults N] [--first SEED] [--seed SEED]"""

import argparse
import sys
from collections import Counter

from tests.simulation.world import outcomes


def main() -> None:
    parser = argparse.ArgumentParser("python -m tests.simulation")
    parser.add_argument("--faults", type=int, default=10_000, help="play seeds until so many have struck")
    parser.add_argument("--first", type=int, default=0, help="the seed to begin with")
    parser.add_argument("--seed", type=int, help="play this one alone, and tell what happens in it")
    parser.add_argument("--processes", type=int, help="by default one for each core")
    arguments = parser.parse_args()
    seeds = range(arguments.first, arguments.first + arguments.faults)
    if arguments.seed is not None:
        seeds = range(arguments.seed, arguments.seed + 1)
    total, played, failed, seconds = Counter[str](), 0, 0, 0.0
    for seed, outcome in zip(seeds, outcomes(seeds, processes=arguments.processes), strict=True):
        for at, told in outcome.story if len(seeds) == 1 else ():
            print(f"{at:7.2f}  {told}")
        for promise, how in outcome.broken.items():
            print(f"Seed {seed} breaks '{promise}' {how}", flush=True)
        total, seconds = total + outcome.counts, seconds + outcome.cpu_seconds
        played, failed = played + 1, failed + bool(outcome.broken)
        if total["faults"] >= arguments.faults:
            break
    for kind, count in total.most_common():
        print(f"{count:9,}  {kind}")
    print(f"{failed:,} of {played:,} seeds broke a promise, in {seconds:.0f} s of one core")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
