"""Jobs for the built-in trainer, where the model is not the point."""

from tests.cluster.laptop import ROOT, Laptop


def small(laptop: Laptop, args: dict, **keys) -> None:
    """A linear net on the sample digits. The default net would save 40 MB each time."""
    laptop.write("code/own_nets.py", (ROOT / "tests/scripts/own_nets.py").read_text())
    laptop.job(code="code", args={"net": "own_nets:linear", "batch_size": 4, **args}, **keys)


def long(laptop: Laptop, args: dict, **keys) -> None:
    """It outlasts the test, and leaves the processor to the commands."""
    small(laptop, {"net": "own_nets:unhurried", "max_steps": 100000, **args}, **keys)
