"""python -m tests.faults: many runs, each with several seeded faults, and a table of how they went."""

import argparse
import shutil
import sys
import tempfile
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.cluster.laptop import Laptop
from tests.faults import checks, labs, report
from tests.faults.deal import CHEAP, Deal, deal
from tests.faults.play import Outcome, Play
from tfherd._base.paths import cache_dir

_SECONDS_BETWEEN_FIRST_RUNS = 4  # or all labs would deploy at once


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("make faults")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--labs", type=int, default=12, help="that work at once")
    parser.add_argument("--only", type=int, nargs="*", help="the runs of these numbers")
    parser.add_argument("--list", action="store_true", help="print the runs and their faults, and end")
    parser.add_argument("--logs", type=Path, default=cache_dir() / "faults", help="of runs that go wrong")
    return parser.parse_args()


def _play_all(deals: dict[int, Deal], scratch: Path, at_once: int, logs: Path) -> list[Outcome | None]:
    installed = labs.install_layers(scratch, any(each.workload != CHEAP for each in deals.values()))

    def attempt(place: int, number: int) -> Outcome | None:
        time.sleep(_SECONDS_BETWEEN_FIRST_RUNS * place * (place < at_once))
        folder, began = scratch / str(number), time.monotonic()
        with labs.lab_for(deals[number], folder / "lab", installed) as lab:
            laptop = Laptop(folder / "laptop", lab, f"run{number}")
            play = Play(laptop, deals[number])
            try:
                outcome = play.play()
                if number and outcome.weights is not None:
                    unbroken = started[0].result()
                    checks.same_weights(outcome.weights, unbroken and unbroken.weights)
                said = report.of_outcome(outcome) or "finished"
            except Exception as error:
                outcome, kept = None, logs / str(number)
                labs.keep_logs(lab, folder, kept)
                (kept / "story").write_text("\n".join([*play.story, traceback.format_exc()]))
                said = f"WENT WRONG: {error}\n    See {kept}"
            finally:
                laptop.close()
        print(
            f"{number} ({time.monotonic() - began:.0f} s) {report.of_deal(deals[number])}\n    {said}",
            flush=True,
        )
        shutil.rmtree(folder, ignore_errors=True)
        return outcome

    started = {}
    with ThreadPoolExecutor(at_once) as pool:
        for place, number in enumerate(deals):
            started[number] = pool.submit(attempt, place, number)
    return [each.result() for each in started.values()]


def main() -> None:
    given = _arguments()
    deals = dict(enumerate(deal(given.seed, given.faults)))
    if unknown := {*(given.only or ())} - deals.keys():
        sys.exit(f"--only: there is no run {min(unknown)}. The last is {max(deals)}.")
    if given.only:
        has_sync = any(deals[number].workload == "sync" for number in given.only)
        deals = {number: deals[number] for number in [0] * has_sync + given.only}
    if given.list:
        print("\n".join(f"{number} {report.of_deal(each)}" for number, each in deals.items()))
        return
    cache_dir().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="faults-", dir=cache_dir()) as scratch:
        outcomes = dict(zip(deals, _play_all(deals, Path(scratch), given.labs, given.logs), strict=True))
    print(report.table([(deals[number], outcome) for number, outcome in outcomes.items() if outcome]))
    if wrong := [str(number) for number, outcome in outcomes.items() if not outcome]:
        again = f"--seed {given.seed} --faults {given.faults} --only {' '.join(wrong)}"
        sys.exit(f'{len(wrong)} went wrong, and are not in the table: make faults ARGS="{again}"')


main()
