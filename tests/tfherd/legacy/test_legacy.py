"""Released names that have moved or retired."""

import pytest

from tests.tfherd import local
from tests.tfherd.builders import read, write
from tfherd import lineage
from tfherd._runtime import layers
from tfherd._transport import selection, snapshot
from tfherd._transport.piped import Piped
from tfherd.steps import preflight
from tfherd.steps.context import HostStep, Step
from tfherd.steps.notebook import Notebook
from tfherd.transport import folders
from tfherd.transport.link import Link, script
from tfherd.transport.order import Order


def record(chief, started_at, seeded=False, run_id="one"):
    tasks = [{"name": "worker-0", "host": chief}]
    versions = {"weights": "abc" if seeded else None}
    return {"id": run_id, "started_at": started_at, "tasks": tasks, "versions": versions}


@pytest.mark.parametrize(
    ("on_host", "left_behind", "parted"),
    [
        pytest.param(record("b", 30), False, False, id="resumed where it was"),
        pytest.param(record("c", 30, seeded=True), False, False, id="moved on"),
        pytest.param(record("a", 10), True, True, id="the former chief"),
        pytest.param(record("a", 10, seeded=True), True, True, id="a former chief that was seeded too"),
        pytest.param(record("a", 30), False, True, id="resumed from the former chief's own checkpoint"),
        pytest.param(record("a", 10, run_id="two"), False, False, id="another run"),
        pytest.param({}, False, False, id="no run"),
    ],
)
def test_a_hosts_copy_is_placed_against_the_collected_one(on_host, left_behind, parted):
    collected = record("b", 20)
    assert lineage.was_left_behind(on_host, collected) == left_behind
    assert lineage.has_parted(on_host, collected) == parted
    assert not lineage.has_parted(on_host, {})


def test_a_snapshot_is_still_pushed_by_the_released_function(tmp_path):
    root = write(tmp_path / "code", {"a": "1", "sub/b": "2"})
    link = local.link(write(tmp_path / "home", {}))
    folders.push(
        link, snapshot.take(root, selection.data(root)), "incoming", "runs/v", [], lambda share: None
    )
    assert read(tmp_path / "home/runs/v") == read(root)


@pytest.mark.parametrize("has_rsync", [False, True])
def test_a_folder_is_still_pulled_by_the_released_function(tmp_path, monkeypatch, has_rsync):
    write(tmp_path / "home/runs/digits", {"model/a": "1", "model/a.tempstate": "", "other": ""})
    link = local.link(tmp_path / "home")
    if has_rsync:
        monkeypatch.undo()  # the real cache has rsync
        link = Link(
            "a",
            Piped(["/bin/sh", "-c"]),
            home=str(tmp_path / "home"),
            tools=str(layers.unpacked(layers.tools())),
        )
    order = Order(
        "runs/digits", ["model"], ["*.tempstate"], "*", write(tmp_path / "here", {}), tmp_path / "new"
    )
    assert folders.pull(link, order, lambda share: None) > 0
    assert read(order.waiting) == {"model/a": "1"}


def test_a_step_that_is_made_from_a_notebook_still_runs(tmp_path):
    write(tmp_path, {"job.yml": "name: digits\ncommand: 'true'"})
    inventory = {
        "groups": {"workers": ["a"]},
        "variables": {"a": {"tfherd_home": str(tmp_path)}},
        "origins": {},
    }
    arguments = {
        "job": str(tmp_path / "job.yml"),
        "purpose": "status",
        "inventory_sources": [],
        "secret_files": [],
    }
    common = (Notebook(tmp_path / "notebook"), arguments | inventory, False, False, ["a"])
    assert preflight.read(Step(*common))["chief"] == "a"
    step = HostStep(*common, host="a", connection=local.LocalConnection())
    preflight.probe(step)
    assert (step.request.purpose, step.request.only_looks_in, step.request.is_errand) == (
        "status",
        True,
        False,
    )
    assert step.layout.run == f"{tmp_path}/runs/digits"


def test_a_renamed_program_takes_its_released_variables(tmp_path):
    link = local.link(tmp_path)
    assert link.ask("knock.py", "knock", token="x", doors=[("127.0.0.1", 0)]).startswith("127.0.0.1 0 ")
    assert link.run(script("knock.sh"), token="x", doors="127.0.0.1:0").startswith("127.0.0.1 0 ")
