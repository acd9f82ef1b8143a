import itertools
import shutil
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from tests.cluster.laptop import Laptop
from tests.lab import HostSpec, Lab
from tests.lab.cache import fill_cache, preinstall
from tfherd._base.paths import cache_dir
from tfherd._runtime import layers

_run_numbers = itertools.count(1)


@pytest.fixture(scope="session")
def new_lab():
    """A context manager for a lab of bare hosts. It fills the cache first: a lab has no internet."""
    fill_cache()
    layers.archive(layers.Layers.of("tf1.14").cuda)
    layers.archive(layers.Layers.of("tf2.15").runtime)

    @contextmanager
    def start(*specs: HostSpec):
        # In the cache, because /tmp may be in memory and each host unpacks 1.6 GB.
        folder = Path(tempfile.mkdtemp(prefix="lab-", dir=cache_dir()))
        try:
            with Lab(folder, specs) as lab:
                yield lab
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    return start


@pytest.fixture(scope="session")
def lab(new_lab):
    """Three hosts that the tests share. They have TensorFlow 1.14; tests of shipping it bring their own."""
    with new_lab(HostSpec("node1"), HostSpec("node2"), HostSpec("node3")) as started:
        for host in started.hosts:
            preinstall(host.disk, "tf1.14")
        yield started


@pytest.fixture
def laptop_for(tmp_path):
    """Make a laptop in front of a lab. Each has a run name of its own, unless it is given one."""
    with ExitStack() as stack:

        def make(lab: Lab, name: str | None = None) -> Laptop:
            number = next(_run_numbers)
            laptop = Laptop(tmp_path / f"laptop {number}", lab, name or f"run{number}")
            stack.callback(_tidy_hosts, laptop)
            stack.callback(laptop.close)
            return laptop

        yield make


@pytest.fixture
def laptop(lab, laptop_for):
    """With node1 as ps and worker 0, and node2 as worker 1."""
    made = laptop_for(lab)
    made.inventory(ps=["node1"], workers=["node1", "node2"])
    return made


def _tidy_hosts(laptop: Laptop) -> None:
    if not laptop.lab.folder.exists():  # the test had a lab of its own
        return
    for host in laptop.lab.hosts:
        for program in host.bin.iterdir():
            program.unlink()
        if host.init_pid is None or host.processes():
            host.power_off()
            host.power_on()
