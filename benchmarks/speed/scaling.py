"""What a second machine gives on a slow network, in time and in test accuracy, on Fashion-MNIST."""

import json
import shutil
import statistics
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks import deploying
from benchmarks.speed.rig import Rig, rig, tfherd
from benchmarks.speed.rows import Row, in_turn
from tfherd._comparing import curves

_MEGABITS = 200
_BATCH, _EPOCH, _EPOCHS = 64, 54_000, 2
_NEVER = 10**6
_SEEDS = (1, 2, 3)
_ENOUGH = 0.9  # test accuracy
_STEPS_OF_A_CURVE, _STEPS_TO_A_POINT, _SECONDS_OF_SYNC = 1500, 150, 200
_AUTO: dict[str, Any] = {"local_steps": "auto"}

Curve = list[tuple[float, float]]  # seconds since the start, and test accuracy


@dataclass(frozen=True)
class Trained:
    seconds: float
    accuracy: float
    curve: Curve


def second_machine(rounds: int, source: Path) -> Iterator[Row | str]:
    with _two_hosts(source) as on:
        scores: dict[int, list[float]] = {1: [], 2: []}

        def speed(workers: int, **args: Any) -> float:
            run = _train(on, workers, seed=len(scores[workers]) + 1, **args)
            scores[workers].append(_test_accuracy(on))
            return _EPOCHS * _EPOCH / run.seconds

        title = f"2 workers with `auto` against 1, at {_MEGABITS} Mbit/s"
        yield in_turn(title, "images/s", 1.6, rounds, partial(speed, 2, **_AUTO), partial(speed, 1))
        yield _gap("2 workers with `auto` against 1", scores[2], scores[1], 1.5)


def same_accuracy(source: Path) -> Iterator[str]:
    with _two_hosts(source) as on:

        def score(**args: Any) -> float:
            _train(on, 2, **args)
            return _test_accuracy(on)

        for net in ("mnist_cnn", "normed:logits"):
            local = [score(net=net, seed=seed, **_AUTO) for seed in _SEEDS]
            exact = [score(net=net, seed=seed, megabits=0) for seed in _SEEDS]  # any link gives the same
            yield _gap(f"{net}, `auto` against exact sync", local, exact, 0.5)


def accuracy_by_time(source: Path, picture: Path) -> Iterator[Row | str]:
    with _two_hosts(source) as on:
        # No setting is chosen by these runs, so they may validate on the test set.
        shutil.copy(on.folder / "data/test.tfrecords", on.folder / "data/val.tfrecords")

        curve = partial(_train, on, epochs=0, max_steps=_STEPS_OF_A_CURVE, steps_to_val=_STEPS_TO_A_POINT)
        runs = {"1 worker": curve(1), "2 workers, local_steps: auto": curve(2, **_AUTO)}
        # These would take over ten minutes each.
        cut_short = partial(curve, 2, steps_to_val=_STEPS_TO_A_POINT // 3, timeout=_SECONDS_OF_SYNC)
        runs |= {"2 workers, sync": cut_short(), "2 workers, sync, fp16_wire": cut_short(fp16_wire=True)}
    _plot({name: run.curve for name, run in runs.items()}, picture)
    reached = {
        name: [at for at, accuracy in run.curve if accuracy >= _ENOUGH][:1] for name, run in runs.items()
    }
    alone, together, *_ = reached.values()
    if together:
        title = f"Time to {_ENOUGH:.0%} test accuracy, 2 workers against 1"
        title += "" if alone else ", which had not got there by its end"
        yield Row(title, "s", 1, together, alone or [runs["1 worker"].curve[-1][0]])
    for name, run in runs.items():
        when = f"{_ENOUGH:.0%} after {reached[name][0]:.0f} s" if reached[name] else f"never {_ENOUGH:.0%}"
        yield f"{name}: {when}; {run.accuracy:.2%} after {run.curve[-1][0]:.0f} s."


@contextmanager
def _two_hosts(source: Path) -> Iterator[Rig]:
    with rig(2) as on:
        on.give_a_core_each()
        deploying.tfherd("prepare", "idx", source, on.folder / "data")
        _train(on, 2, megabits=0, epochs=0, max_steps=1, net="normed:logits")  # which ships all
        yield on


def _train(on: Rig, workers: int, megabits: int = _MEGABITS, timeout: int = 0, **more: Any) -> Trained:
    for host in on.lab.hosts:
        host.limit_link(megabits)
    args = {"batch_size": _BATCH, "epochs": _EPOCHS, "max_steps": _NEVER, "steps_to_val": _NEVER, **more}
    on.set_up([], on.names[:workers], code="code", data="data", args=args, timeout=timeout)
    on.seconds(tfherd("deploy", "--fresh --detach"))
    on.wait_until_idle()
    folder = on.lab[on.names[0]].disk / ".tfherd/runs/bench"
    record = json.loads((folder / "run.json").read_bytes())
    if record["state"] != "succeeded" and not (timeout and "timeout" in record["fault"]["cause"]):
        raise RuntimeError(f"{record['fault']}\n{(folder / 'logs/worker-0.log').read_text()[-3000:]}")
    points = curves.read(folder / "model")["val_accuracy"].points
    curve = [(point.time - record["started_at"], point.value) for point in points]
    found = Trained(record["ended_at"] - record["started_at"], curve[-1][1], curve)
    told = [record.get(key) for key in ("time_shares", "local_steps", "advice")]
    print(
        f"{workers} {more}: {found.seconds:.1f} s, {found.accuracy:.2%}", *told, file=sys.stderr, flush=True
    )
    return found


def _test_accuracy(on: Rig) -> float:
    on.seconds(tfherd("evaluate", "--split=test --checkpoint=latest"))
    return float(json.loads((on.folder / "runs/bench/evaluation/evaluation.json").read_bytes())["top1"])


def _gap(work: str, ours: list[float], theirs: list[float], target: float) -> str:
    one, other = ([100 * each for each in scores] for scores in (ours, theirs))
    gap = statistics.mean(one) - statistics.mean(other)
    listed = " against ".join(", ".join(f"{each:.2f}" for each in those) for those in (one, other))
    verdict = "within" if gap >= -target else "A MISS, beyond"
    return f"Test accuracy of {work}: {listed}. The means differ by {gap:+.2f} points, {verdict} {target}."


def _plot(by_name: dict[str, Curve], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((8, 4.2), layout="constrained")
    axes = figure.subplots()
    for (name, curve), colour in zip(
        by_name.items(), ("#000000", "#009e73", "#d55e00", "#0072b2"), strict=True
    ):
        axes.plot(
            [at for at, _ in curve], [100 * each for _, each in curve], "o-", color=colour, label=name, ms=4
        )
    axes.axhline(100 * _ENOUGH, color="#8c8c8c", linestyle=":")
    axes.set(xlabel="Seconds since the start", ylabel="Test accuracy, %", xlim=(0, None))
    axes.set_title(f"mnist_cnn on Fashion-MNIST, with links of {_MEGABITS} Mbit/s", loc="left")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower right")
    figure.savefig(path, dpi=110)
