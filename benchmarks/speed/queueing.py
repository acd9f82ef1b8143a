"""The queue and sweeps, on simulated GPUs. Each task notes its own start and end, by the lab's one clock."""

import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import NamedTuple

from benchmarks.speed.deploys import NO_TENSORFLOW
from benchmarks.speed.footprint import cost_on
from benchmarks.speed.rig import Rig, rig, tfherd
from benchmarks.speed.rows import Row
from tests.cluster import nvidia_smi

_HOSTS, _GPUS_EACH = 4, 2
_TRIALS, _SECONDS_A_TRIAL = 40, 20
_WAITING = 200
_SECONDS_TO_SETTLE, _SECONDS_WATCHED, _SECONDS_OF_PATIENCE = 10, 30, 300
_FREE, _TAKEN = nvidia_smi.Card(), nvidia_smi.Card(used=9000, busy=90, computing=True)
_TASK = """
began=$(date +%s.%N)
touch "$HOME/began-$began"
for step in $(seq "${STEPS:-1}"); do
    echo "{\\"step\\": $step, \\"score\\": ${NUMBER:-0}}" >>"$MODEL/metrics.jsonl"
    sleep "$SECONDS_A_STEP"
done
until [ -e "$HOME/released" ]; do sleep 0.1; done
echo "$began $(date +%s.%N) $CUDA_VISIBLE_DEVICES" >>"$HOME/spans"
"""


class _Span(NamedTuple):
    began: float
    ended: float
    gpu: str


def sweep(rounds: int) -> Iterator[Row | str]:
    ideal = _TRIALS * _SECONDS_A_TRIAL / (_HOSTS * _GPUS_EACH)
    lengths, gaps = [], []
    with _gpu_hosts(_HOSTS, _GPUS_EACH) as on:
        for number in range(rounds):
            _release(on)
            _set_job(on, f"sweep{number}", 4, _SECONDS_A_TRIAL / 4, sweep=_grid(_TRIALS))
            on.seconds(tfherd("deploy", "--detach"))
            spans = _take_spans(on, _TRIALS)
            lengths.append(max(span.ended for span in spans) - min(span.began for span in spans))
            gaps += _gaps(spans)
    work = f"{_TRIALS} trials of {_SECONDS_A_TRIAL} s on {_HOSTS * _GPUS_EACH} GPUs, against the ideal"
    yield Row(work, "s", 1.15, lengths, [ideal])
    yield from _hand_overs("from a trial to the next", gaps)


def hand_over(rounds: int) -> Iterator[Row | str]:
    """On one GPU, a plain run is followed by three that were deployed with --wait."""
    after_plain, after_queued = [], []
    with _gpu_hosts(1, 1) as on:
        for number in range(2 * rounds):
            (on.lab[on.names[0]].disk / "released").unlink(missing_ok=True)
            for place in range(4):
                # Uneven, so that ends fall anywhere between a keeper's looks.
                _set_job(on, f"run{number}-{place}", 1, 4 + (4 * number + place) * 0.37 % 2)
                on.seconds(tfherd("deploy", "--detach --wait" if place else "--detach"))
            _release(on)
            first, *others = _gaps(_take_spans(on, 4))
            after_plain.append(first)
            after_queued += others
    yield from _hand_overs("from a plain run to one that waits", after_plain)
    yield from _hand_overs("from a queued run to the next", after_queued)


def waiting(rounds: int) -> Iterator[Row | str]:
    gpus = _HOSTS * _GPUS_EACH
    with _gpu_hosts(_HOSTS, _GPUS_EACH) as on:
        _install(on, *[_TAKEN] * _GPUS_EACH)
        _set_job(on, "plain", 1, 1)
        on.seconds(tfherd("deploy", "--detach --wait"))
        for title, host in (("the keeper's host", on.names[0]), ("another host", on.names[1])):
            share, megabytes = _cost(on, host)
            yield f"A plain run that waits, on {title}: {share:.1%} of a core, {megabytes:.0f} MB."
        on.seconds(tfherd("stop"))
        on.wait_until_idle()

        _set_job(on, "sweep", 10_000, 5, sweep=_grid(_WAITING + gpus))
        on.seconds(tfherd("deploy", "--detach"))
        yield from _costs(on, "all GPUs are strangers'", rounds)
        _install(on, *[_FREE] * _GPUS_EACH)
        _await(lambda: sum(len([*host.disk.glob("began-*")]) for host in on.lab.hosts) == gpus)
        yield from _costs(on, f"{gpus} run", rounds)
        on.seconds(tfherd("stop"))


def _costs(on: Rig, meanwhile: str, rounds: int) -> Iterator[Row]:
    shares, megabytes = zip(*(_cost(on, on.names[0]) for _ in range(rounds)), strict=True)
    work = f"{_WAITING} trials wait, and {meanwhile}"
    yield Row(f"{work}: CPU", "% of a core", 1, [100 * share for share in shares], [2])
    yield Row(f"{work}: memory", "MB", 1, list(megabytes), [150])


def _cost(on: Rig, host: str) -> tuple[float, float]:
    time.sleep(_SECONDS_TO_SETTLE)
    return cost_on(on.lab[host], _SECONDS_WATCHED)


def _hand_overs(which: str, gaps: list[float]) -> Iterator[Row | str]:
    yield Row(f"A GPU's longest pause, {which}", "s", 1, [max(gaps)], [3])
    yield f"A GPU's pause {which}: median {statistics.median(gaps):.2f} s, of {len(gaps)}."


def _gaps(spans: list[_Span]) -> list[float]:
    in_turn = pairwise(sorted(spans, key=lambda span: (span.gpu, span.began)))
    gaps = [later.began - earlier.ended for earlier, later in in_turn if earlier.gpu == later.gpu]
    if min(gaps) < 0:
        raise RuntimeError(f"Two tasks had one GPU at once: {spans}")
    return gaps


def _take_spans(on: Rig, count: int) -> list[_Span]:
    """Once all has ended."""
    _await(lambda: not any(host.processes() for host in on.lab.hosts))
    spans = []
    for host in on.names:
        for began, ended, gpu in map(str.split, on.on_host(host, "spans").splitlines()):
            spans.append(_Span(float(began), float(ended), f"{host}/{gpu}"))
        (on.lab[host].disk / "spans").unlink(missing_ok=True)
    if len(spans) != count:
        raise RuntimeError(f"{len(spans)} tasks have run, in place of {count}.")
    return spans


def _await(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + _SECONDS_OF_PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise RuntimeError(f"The hosts were not done after {_SECONDS_OF_PATIENCE} s.")
        time.sleep(1)


def _grid(trials: int) -> dict[str, object]:
    return {"over": {"env.NUMBER": list(range(trials))}, "maximize": "score"}


def _set_job(on: Rig, name: str, steps: int, seconds_a_step: float, **keys: object) -> None:
    env = {"MODEL": "{{ model_dir }}", "STEPS": str(steps), "SECONDS_A_STEP": f"{seconds_a_step:.2f}"}
    job = {"name": name, "code": "code", "command": "sh task.sh", "cluster": "manual", "env": env}
    on.set_up([], on.names, NO_TENSORFLOW, **job, **keys)


def _release(on: Rig) -> None:
    for host in on.lab.hosts:
        (host.disk / "released").touch()


def _install(on: Rig, *cards: nvidia_smi.Card) -> None:
    for host in on.lab.hosts:
        nvidia_smi.install(host, *cards)


@contextmanager
def _gpu_hosts(hosts: int, gpus_each: int) -> Iterator[Rig]:
    with rig(hosts) as on:
        (on.folder / "code/task.sh").write_text(_TASK)
        _install(on, *[_FREE] * gpus_each)
        yield on
