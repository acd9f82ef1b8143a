"""python -m tests.sequences. Exits 1, and tells the whole story, if a sequence loses a result."""

import argparse
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from tests import released
from tests.lab import HostSpec, Lab
from tests.lab.cache import fill_cache
from tests.sequences import machine
from tfherd._base.paths import cache_dir


def on_one_lab(given: argparse.Namespace, number: int) -> Counter | str:
    program = released.program(given.release) if given.release else None
    share = len(range(number, given.sequences, given.labs))
    with (
        tempfile.TemporaryDirectory(prefix="sequences-", dir=cache_dir()) as folder,
        Lab(Path(folder, "lab"), map(HostSpec, machine.HOSTS)) as lab,
    ):
        try:
            return machine.run(lab, Path(folder), share, given.steps, 1000 * given.seed + number, program)
        except Exception as error:  # a cut that does not repeat itself makes Hypothesis raise a group
            return str(getattr(error, "exceptions", [error])[0]) or repr(error)


def main() -> None:
    parser = argparse.ArgumentParser("make sequences")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--sequences", type=int, default=100)
    parser.add_argument("--steps", type=int, default=10, help="at most, in each")
    parser.add_argument("--labs", type=int, default=2, help="that work at once")
    parser.add_argument("--release", metavar="COMMIT", help="try that commit in place of this checkout")
    given = parser.parse_args()
    fill_cache()
    with ProcessPoolExecutor(given.labs) as pool:
        outcomes = list(pool.map(on_one_lab, [given] * given.labs, range(given.labs)))
    counts = sum((each for each in outcomes if isinstance(each, Counter)), Counter())
    failures = [each for each in outcomes if isinstance(each, str)]
    print(*failures, *(f"{count:6,}  {what}" for what, count in sorted(counts.items())), sep="\n")
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
