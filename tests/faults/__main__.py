"""python -m tests.faults: many trials, each with a seeded fault, and a table of how they went."""

import argparse
import queue
import statistics
import sys
import tempfile
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from tests.cluster.laptop import Laptop
from tests.faults.trial import HOSTS, MODES, Outcome, Trial
from tests.lab import HostSpec, Lab
from tests.lab.cache import fill_cache
from tfherd._base.paths import cache_dir


def table(outcomes: list[Outcome]) -> str:
    rows = [
        "| Fault | Trials | Finished alone | Failed, naming the cause | Recovery: median, longest |",
        "|---" * 5 + "|",
    ]
    for fault in Trial.FAULTS:
        own = [each for each in outcomes if each.fault == fault]
        times = [each.recovery for each in own if each.recovery]
        finished = sum(each.state == "succeeded" for each in own)
        took = f"{statistics.median(times):.0f} s, {max(times):.0f} s" if times else "no restart"
        rows.append(
            f"| {fault.replace('_', ' ')} | {len(own)} | {finished} | {len(own) - finished} | {took} |"
        )
    return "\n".join(rows)


def main() -> None:
    parser = argparse.ArgumentParser("make faults")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=int, default=44)
    parser.add_argument("--labs", type=int, default=2, help="that work at once")
    parser.add_argument("--only", type=int, nargs="*", help="the trials of these numbers")
    given = parser.parse_args()
    fill_cache()
    labs: queue.Queue[Lab] = queue.Queue()
    faults = [*Trial.FAULTS, "kill"]  # 11, so that each meets every mode

    def attempt(number: int) -> Outcome | None:
        fault, mode = (
            (faults[number % len(faults)], MODES[number % len(MODES)]) if number else ("no_fault", "sync")
        )
        lab = labs.get()
        laptop = Laptop(scratch / f"laptop{number}", lab, f"trial{number}")
        try:
            outcome = Trial(laptop, mode, (given.seed, number)).run(fault)
            print(
                number,
                fault,
                mode,
                outcome.target,
                outcome.state,
                f"{outcome.recovery or 0:.0f} s",
                flush=True,
            )
            return outcome
        except Exception:
            print(number, fault, mode, "WENT WRONG", traceback.format_exc(), flush=True)
            for host in lab.hosts:
                print(host.name, laptop.on_host(host.name, "logs/keeper.log"), flush=True)
                host.power_off()
                host.power_on()
            return None
        finally:
            laptop.close()
            labs.put(lab)

    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="faults-", dir=cache_dir())))
        for number in range(given.labs):
            labs.put(
                stack.enter_context(Lab(scratch / f"lab{number}", map(HostSpec, sorted(HOSTS.values()))))
            )
        with ThreadPoolExecutor(given.labs) as pool:
            results = list(pool.map(attempt, [0, *(given.only or range(1, given.faults + 1))]))
    outcomes = [each for each in results if each]
    synchronous = [each.weights for each in outcomes if each.mode == "sync"]
    print(table(outcomes))
    print(f"{len(synchronous)} sync runs, one without a fault, gave {len(set(synchronous))} sets of weights")
    sys.exit(len(outcomes) < len(results) or len(set(synchronous)) != 1)


main()
