"""A new lab for each run. Its hosts have their layers already, as hard links to one real installation."""

import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tests.cluster.laptop import Laptop
from tests.faults import hosts
from tests.faults.deal import CHEAP, Deal
from tests.faults.user import HOSTS
from tests.lab import HostSpec, Lab
from tests.lab.cache import fill_cache
from tfherd._runtime import layers

_LAYERS = ".tfherd/layers"
_LOGS = ("logs/*", "run.json", ".tfherd/keeper.json", "hosts/*/*.log", "hosts/*/frozen/*.log")


def install_layers(folder: Path, with_tensorflow: bool) -> Path:
    """Returns where they are."""
    fill_cache()
    layers.archive(layers.Layers.of("none").runtime)
    with Lab(folder / "lab", [HostSpec(HOSTS[0])]) as lab:
        laptop = Laptop(folder / "laptop", lab, "layers")
        laptop.inventory(ps=[], workers=HOSTS[:1])
        for runtime in ("none", "tf1.14")[: 1 + with_tensorflow]:
            laptop.job(command="true", runtime=runtime, sweep={"over": {"env.X": [1]}, "maximize": "score"})
            laptop.tfherd("role runtime")
        return lab[HOSTS[0]].disk / _LAYERS


@contextmanager
def lab_for(deal: Deal, folder: Path, installed: Path) -> Iterator[Lab]:
    unused = ("tf1.14",) if deal.workload == CHEAP else ("python3.11",)
    unused += ("optuna",) * (not deal.shape.trial_workers)
    needed = [layer for layer in installed.iterdir() if not layer.name.startswith(unused)]
    with Lab(folder, [HostSpec(name, cron=deal.shape.resumes) for name in HOSTS]) as lab:
        for host in lab.hosts:
            (host.disk / _LAYERS).mkdir(parents=True)
            subprocess.run(["cp", "--archive", "--link", *needed, host.disk / _LAYERS], check=True)
        yield lab


def keep_logs(lab: Lab, laptops: Path, kept: Path) -> None:
    shutil.rmtree(kept, ignore_errors=True)
    files = {Path(path.name): path for ending in ("out", "err") for path in laptops.glob(f"*.{ending}")}
    for host in lab.hosts:
        for name in (path.name for path in host.disk.glob(".tfherd/runs/*")):
            run = hosts.run_folder(host, name)
            for path in (path for pattern in _LOGS for path in run.glob(pattern)):
                files[Path(host.name, name, path.relative_to(run))] = path
    for name, path in files.items():
        (kept / name).parent.mkdir(parents=True, exist_ok=True)
        (kept / name).write_text(hosts.read(path))
    (kept / "processes").write_text("".join(f"{each}\n" for each in hosts.processes(lab)))
