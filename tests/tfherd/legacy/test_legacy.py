"""Released names that have moved or retired."""

import pytest

from tests.tfherd import local
from tests.tfherd.builders import read, write
from tfherd import lineage
from tfherd._transport import folders, selection, snapshot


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
