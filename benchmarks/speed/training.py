"""Images a second of 2 sync workers, against tf_cnn_benchmarks and against our own trainer."""

import json
import os
import re
import statistics
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.speed.rig import Rig, rig, tfherd
from benchmarks.speed.rows import Row, in_turn
from tfherd._data.records import write_images

_CLASSES = 1001  # as the peer's synthetic data has
_PEER_MODES = ("parameter_server", "distributed_replicated")
_MEGABITS = 200
_WORKERS = ["node0", "node1"]


@dataclass(frozen=True)
class Work:
    net: str
    peers_model: str
    size: int
    batch_size: int
    warm_up: int  # steps; four times as many are then timed


SMALL = Work("small:logits", "lenet", 28, 64, 15)
RESNET = Work("resnet:logits", "resnet50_v2", 224, 2, 2)
_ON_SLOW_LINKS = replace(SMALL, warm_up=2)


_WITH_AUTO = replace(SMALL, warm_up=75)
_SIMULATED = Work("simulated:logits", "", 8, 2, 50)


def _ours(
    on: Rig, work: Work, ps: int = 1, encrypt: bool = True, workers: Sequence[str] = _WORKERS, **more: Any
) -> float:
    data = on.folder / f"data{work.size}"
    if not data.exists():
        data.mkdir()
        pictures = ((n, os.urandom(3 * work.size**2)) for n in range(min(_CLASSES, 16 * work.batch_size)))
        write_images(data / "train.tfrecords", pictures)
        about = {"format": 1, "classes": list(map(str, range(_CLASSES))), "size": work.size, "channels": 3}
        (data / "dataset.json").write_text(json.dumps(about))
    last = 5 * work.warm_up
    args = {"net": work.net, "batch_size": work.batch_size, "optimizer": "sgd", "lr": 1e-4, "synthetic": True}
    args |= {"max_steps": last + 1, "log_frequency": work.warm_up, "save_steps": 10**6, "steps_to_val": 10**6}
    on.set_up(on.names[2 : 2 + ps], workers, code="code", data=data.name, args=args | more, encrypt=encrypt)
    speeds = re.findall(r"step (\d+): loss.* ([\d.]+) examples/s", _deployed(on)[0])
    if "local_steps" in more:
        print(_record(on).get("local_steps"), _record(on)["time_shares"], file=sys.stderr)
    return statistics.harmonic_mean(
        [float(speed) for step, speed in speeds if work.warm_up < int(step) <= last]
    )


def _peer(on: Rig, work: Work, folder: Path, mode: str) -> float:
    args = {
        "model": work.peers_model,
        "batch_size": work.batch_size,
        "variable_update": mode,
        "weight_decay": 0,
    }
    args |= {
        "num_warmup_batches": work.warm_up,
        "num_batches": 4 * work.warm_up,
        "display_every": work.warm_up,
    }
    args |= {"device": "cpu", "local_parameter_device": "cpu", "data_format": "NHWC"}
    on.set_up(on.names[2:3], _WORKERS, code=str(folder), command="python tf_cnn_benchmarks.py", args=args)
    # Each worker prints the whole cluster's speed, as it saw it.
    return statistics.mean(float(re.findall(r"total images/sec: ([\d.]+)", log)[0]) for log in _deployed(on))


def _deployed(on: Rig) -> list[str]:
    on.seconds(tfherd("deploy", "--fresh --detach"))
    on.wait_until_idle()
    record = _record(on)
    logs = [on.on_host(host, f".tfherd/runs/bench/logs/worker-{n}.log") for n, host in enumerate(_WORKERS)]
    if record["state"] != "succeeded":
        raise RuntimeError(f"{record['fault']}\n{logs[0][-3000:]}")
    return logs


def _record(on: Rig) -> Any:
    return json.loads(on.on_host(_WORKERS[0], ".tfherd/runs/bench/run.json"))


def _against_the_peer(
    on: Rig,
    title: str,
    target: float,
    work: Work,
    peer: Path | None,
    rounds: int,
    ours: Callable[[], float] | None = None,
    **more: Any,
) -> Iterator[Row | str]:
    if not peer:
        yield f"{title}: skipped, since --peer names no folder with tf_cnn_benchmarks.py."
        return
    tried = {mode: _peer(on, work, peer, mode) for mode in _PEER_MODES}
    best = max(tried, key=tried.__getitem__)
    listed = ", ".join(f"{speed:.4g} ({mode})" for mode, speed in tried.items())
    yield f"{title}: the peer's modes gave {listed}."
    yield in_turn(
        title,
        "images/s",
        target,
        rounds,
        ours or partial(_ours, on, work, **more),
        partial(_peer, on, work, peer, best),
    )


def small(rounds: int, peer: Path | None) -> Iterator[Row | str]:
    rounds *= 3  # these ratios are close to their targets, and a run is short
    with rig(3) as on:
        yield from _against_the_peer(on, "Small CNN against tf_cnn_benchmarks", 1, SMALL, peer, rounds)
        from_records = partial(_ours, on, SMALL, synthetic=False)
        yield in_turn(
            "TFRecords against synthetic input",
            "images/s",
            0.95,
            rounds,
            from_records,
            partial(_ours, on, SMALL),
        )


def resnet(rounds: int, peer: Path | None) -> Iterator[Row | str]:
    with rig(3) as on:
        yield from _against_the_peer(on, "ResNet-50 against tf_cnn_benchmarks", 1, RESNET, peer, rounds + 2)


def slow_links(rounds: int, peer: Path | None) -> Iterator[Row | str]:
    with rig(4) as on:
        _ours(on, _ON_SLOW_LINKS, ps=2)  # which ships the runtime, before the links are slow
        yield from _wire_figures(on)
        for host in on.lab.hosts:
            host.limit_link(_MEGABITS)
        title = f"Small CNN at {_MEGABITS} Mbit/s, `fp16_wire`, against the peer"
        yield from _against_the_peer(on, title, 1.5, _ON_SLOW_LINKS, peer, rounds, fp16_wire=True)
        two, one = (partial(_ours, on, _ON_SLOW_LINKS, ps) for ps in (2, 1))
        yield in_turn(f"2 ps against 1, at {_MEGABITS} Mbit/s", "images/s", 1.6, rounds, two, one)


def local_steps(rounds: int, peer: Path | None) -> Iterator[Row | str]:
    with rig(3) as on:
        on.give_a_core_each()
        _ours(on, _ON_SLOW_LINKS)  # which ships the runtime, before the links are slow
        for host in on.lab.hosts:
            host.limit_link(_MEGABITS)
        title = f"Small CNN at {_MEGABITS} Mbit/s, `auto`, against the peer"
        ours = partial(_ours, on, _WITH_AUTO, local_steps="auto")
        yield from _against_the_peer(on, title, 8, _ON_SLOW_LINKS, peer, rounds, ours)


def simulated(rounds: int) -> Iterator[Row | str]:
    """Four workers cannot have a core each here, and need none: they mostly sleep."""
    with rig(4) as on:
        _ours(on, _ON_SLOW_LINKS, ps=0, workers=on.names)
        for host in on.lab.hosts:
            host.limit_link(1000)
        four = partial(_ours, on, _SIMULATED, ps=0, workers=on.names, local_steps="auto", save_steps=100)
        one = partial(_ours, on, replace(_SIMULATED, warm_up=25), ps=0, workers=on.names[:1], save_steps=100)
        title = "Simulated ResNet-50 at 1 Gbit/s: 4 workers against 4 times 1"
        yield in_turn(title, "images/s", 0.85, rounds, four, lambda: 4 * one())


def _wire_figures(on: Rig) -> Iterator[str]:
    ps, steps = on.lab[on.names[2]], 250
    for halved in (False, True):
        args = {
            "net": SMALL.net,
            "max_steps": steps,
            "steps_to_val": steps,
            "save_steps": steps,
            "fp16_wire": halved,
        }
        on.set_up([ps.name], _WORKERS, code="code", data="sample:mnist", args=args)
        before = ps.bytes_sent()
        weights = re.findall(r"has ([\d,]+) trainable", _deployed(on)[0])[0]
        each = (ps.bytes_sent() - before) / steps / len(_WORKERS) / 1e6
        accuracy = _record(on)["metrics"]["val_accuracy"]
        yield (
            f"fp16_wire {halved}: {accuracy:.1%} on the MNIST sample after {steps} steps; "
            f"the ps sends each worker {each:.2f} MB a step, for {weights} weights."
        )
