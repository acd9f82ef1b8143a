from dataclasses import replace

import pytest

from tests.tfherd.builders import facts
from tfherd._hosts.facts import RunOnHost
from tfherd._results.history import spares
from tfherd._results.history.spares import Original


def record(run_id="one", launches=("l1",), step=20, **more):
    found = {"id": run_id, "launch": launches[-1], "launches": [*launches], "global_step": step}
    return found | {"state": "running", "ended_at": None, "started_at": 0} | more


def spare(names=(), taken_at=0, **about):
    return {
        "record": record(**about),
        "taken_at": taken_at,
        "files": {name: {"mtime_ns": 5} for name in names},
    }


FRESH = record("two", ("l1", "l2"), parent="one")


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        ({}, "b"),
        ({"run": RunOnHost(record())}, None),
        ({"run": RunOnHost(record(), is_copy=True)}, "b"),
        ({"run": RunOnHost(record("older", ("l0",)))}, None),  # nothing says that the spare came of it
        ({"history": FRESH}, None),
        ({"history": FRESH | {"spare_of": "a"}}, "b"),  # a resume from it that was cut off
        ({"spares": (spare(taken_at=1),)}, "c"),
        ({"spares": (spare(run_id="two", launches=("l1", "l2"), taken_at=-9000),)}, "c"),  # clocks differ
    ],
)
def test_a_spare_stands_in_only_for_the_last_history_when_no_host_has_that(other, expected):
    found = {"b": replace(facts("b"), spares=(spare(),)), "c": replace(facts("c"), **other)}
    assert getattr(spares.stranded(found), "host", None) == expected


NAMES = {"model/m-20.pt", "model/best/m-9.pt", "model/w.h5"}


@pytest.mark.parametrize(
    ("about", "times", "superseded"),
    [
        ({}, {"model/m-30.pt": 6, "model/w.h5": 6}, {"model/m-20.pt", "model/w.h5"}),
        ({}, {"model/m-10.pt": 4, "model/w.h5": 4}, set()),
        ({"step": 10}, {"model/m-10.pt": 9, "model/w.h5": 9}, set()),  # a copy of an earlier fetch
        ({"run_id": "two"}, {"model/m-30.pt": 6}, set()),
        ({"ended_at": 1}, {"model/m-30.pt": 6}, NAMES),
        ({"ended_at": 1}, {"model/log.txt": 6}, set()),  # the chief has lost them
    ],
)
def test_only_later_saves_of_the_same_history_supersede_a_spares_files(about, times, superseded):
    assert spares.not_superseded(spare(NAMES), [Original(record(**about), times)]) == NAMES - superseded


def test_a_resume_takes_the_newest_save_of_each_series():
    times = {"model/m-9.pt": 1, "model/m-10.pt": 2, "model/best-3.pt": 0, "model/events.tfevents.1": 0}
    times |= {"model/events.tfevents.2": 1}
    assert set(spares.to_resume_from(times)) == times.keys() - {"model/m-9.pt"}


def test_an_edit_after_the_end_supersedes_nothing():
    edited = Original(record(ended_at=1), {"model/w.h5": 9})
    assert spares.not_superseded(spare(NAMES, ended_at=1), [edited]) == NAMES
