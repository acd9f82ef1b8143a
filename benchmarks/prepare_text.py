"""Time `tfherd prepare text` on a generated file with the rows, size and vocabulary of DBpedia's."""

import csv
import multiprocessing
import os
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.deploying import PROGRAM
from tfherd._base import wording

_ROWS, _CLASSES, _WORDS, _DIFFERENT_WORDS = 560_000, 14, 50, 1_000_000
_MOST_SECONDS, _MOST_BYTES = 60, 500e6


def write(path: Path) -> None:
    import numpy as np

    chance = np.random.default_rng(0)
    words = np.array(
        [
            np.base_repr(number + 36**3, 36).title() + "é," * (number % 7 == 3)
            for number in range(_DIFFERENT_WORDS)
        ],
        object,
    )
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        for row in range(_ROWS):
            chosen = words[(_DIFFERENT_WORDS ** chance.random(_WORDS)).astype(int)]  # by Zipf's law
            writer.writerow(
                [row * _CLASSES // _ROWS + 1, " ".join(chosen[:3]), f'{" ".join(chosen[3:])}\n"end".']
            )


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, "train.csv")
        # Apart, since a child's peak memory begins at its parent's.
        writer = multiprocessing.Process(target=write, args=[source])
        writer.start()
        writer.join()
        began = time.monotonic()
        process = os.posix_spawn(
            PROGRAM, ["tfherd", "prepare", "text", str(source), f"{scratch}/data"], os.environ
        )
        _, status, usage = os.wait4(process, 0)
        seconds, peak = time.monotonic() - began, usage.ru_maxrss * 1024  # Linux counts KiB
        met = status == 0 and seconds < _MOST_SECONDS and peak < _MOST_BYTES
        work = f"{_ROWS:,} rows, {wording.size(source.stat().st_size)}"
        print(f"{work}: {seconds:.0f} s and {wording.size(peak)}; {'met' if met else 'MISSED'}")
    sys.exit(not met)


if __name__ == "__main__":
    main()
