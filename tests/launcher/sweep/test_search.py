import errno
import json
import math
import os
import random

import pytest

from launcher._sweep.search import JOURNAL, Search

GRID = {"over": {"args.lr": ["1e-1", "1e-2", "1e-3"], "env.NET": ["a", "b"]}, "maximize": "score"}
RANGE = {"over": {"args.x": {"linear": [0.0, 1.0]}}, "maximize": "score", "trials": 8}


@pytest.fixture
def opened(tmp_path):
    def search(sweep, first_number=1, built_in=False, **changes):
        return Search(tmp_path, "s", {**sweep, **changes}, first_number, built_in)

    return search


def run(search, *scores, state="succeeded"):
    """One trial, as the keeper would."""
    trial = search.draw()
    for count in range(1, len(scores) + 1):
        if search.report(trial, 10 * count, [(10 * n, score) for n, score in enumerate(scores[:count], 1)]):
            state = "pruned"
            break
    search.finish(trial, state, "exit code 1" if state == "failed" else None, ["score"] if scores else [])
    return trial


def points(search):
    return [tuple(search.texts(trial).values()) for trial in search.trials]


def test_a_grid_gives_each_point_once_across_keepers_and_begins_with_every_choice(opened):
    search = opened(GRID, first_number=7)
    run(search, 1), run(search, state="failed")
    search.note(search.draw(), "running", "gpu2")
    before = search.record()
    search = opened(GRID)
    assert search.record() == before
    assert search.trials[2] == {
        "name": "s-trial-009",
        "number": 9,
        "state": "running",
        "settings": {"args.lr": 0.001, "env.NET": "a"},
        "host": "gpu2",
        "step": 0,
        "score": None,
        "cause": None,
    }
    while search.undrawn():
        search.draw()
    assert points(search)[:3] == [("1e-1", "a"), ("1e-2", "b"), ("1e-3", "a")]
    assert len(set(points(search))) == len(search.trials) == before["planned"] == 6


def test_part_of_a_finite_space_and_then_more_of_it_repeat_no_point(opened):
    sweep = {**GRID, "over": {"args.n": {"int": [1, 8]}, "env.NET": ["a", "b"]}}
    for trials, total in ((5, 5), (15, 15), (99, 16)):
        search = opened(sweep, trials=trials)
        while search.undrawn():
            run(search, 1.0)
        assert len(set(points(search))) == len(search.trials) == total


def test_tpe_closes_in_on_the_best_with_four_trials_at_a_time_and_keeps_off_those_that_fail(opened):
    search = opened({"over": {"args.lr": {"log": [1e-9, 1e3]}}, "minimize": "score", "trials": 80})
    while len(search.trials) < 80:
        for trial in [search.draw() for _ in range(4)]:
            power = math.log10(trial["settings"]["args.lr"])
            search.report(trial, 1, [(1, abs(power + 4))])
            search.finish(trial, "failed" if power > 0 else "succeeded", "diverged", ["score"])
    late = [trial["score"] for trial in search.trials[-40:]]
    # By chance a quarter would be that near, and this many one time in 2,000.
    assert sum(score is not None and score < 1.5 for score in late) >= 20
    assert all(len(text) <= 9 for (text,) in points(search))


def test_a_poor_trial_is_stopped_after_its_warm_up_by_what_an_earlier_keeper_saw(opened):
    search = opened(RANGE)
    good = [0.5 + n / 100 for n in range(20)]
    run(search, *good), run(search, *good)
    assert run(search, *[0.1] * 20)["state"] == "succeeded"
    search = opened(RANGE, early_stopping=True)
    poor = run(search, *[0.1] * 20)
    assert (poor["state"], poor["step"], poor["score"]) == ("pruned", 40, 0.1)
    assert run(search, 0, 0, *[0.9] * 18)["state"] == "succeeded"
    assert run(search, *[math.nan] * 20)["state"] == "pruned"
    at_its_end = search.draw()
    assert not search.report(at_its_end, 20, [(n, 0.0) for n in range(20)])


@pytest.mark.parametrize(("built_in", "score"), [(True, 0.9), (False, 0.4)])
def test_the_trainer_scores_its_best_and_a_script_its_last(opened, built_in, score):
    search = opened(GRID, built_in=built_in)
    trial = search.draw()
    search.report(trial, 2, [(1, 0.2), (2, 0.9), (3, math.inf), (1, 0.1), (2, 0.4)])
    assert trial["score"] == score


def test_a_number_that_is_spelt_otherwise_is_the_same_choice(opened):
    search = opened(GRID, over={"env.X": ["0.001", "0.01"]})
    run(search, 1), run(search, 2)
    search = opened(GRID, over={"env.X": ["1e-3", "1e-2", "1e-1"]})
    assert (search.undrawn(), search.texts(search.draw())) == (1, {"env.X": "1e-1"})


def test_an_unfinished_trial_is_not_better_than_one_that_succeeded(opened):
    search = opened(GRID)
    unfinished = search.draw()
    search.report(unfinished, 1, [(1, 10)])
    assert search.record()["best"] == "s-trial-001"
    run(search, 2)
    assert search.record()["best"] == "s-trial-002"


def test_a_pruned_trial_is_best_only_alone_and_a_failed_one_never(opened):
    search = opened(GRID)
    run(search, 9, state="failed")
    assert search.record()["best"] is None
    run(search, 5, state="pruned")
    assert search.record()["best"] == "s-trial-002"
    run(search, 1), run(search, 2), run(search, 2)
    assert search.record()["best"] == "s-trial-004"


def test_a_trial_that_ends_without_a_score_has_failed_and_says_why(opened):
    search = opened(GRID)
    search.finish(search.draw(), "succeeded", None, {"loss", "acc"})
    run(search), run(search, 1, math.nan)
    assert [trial["state"] for trial in search.trials] == ["failed"] * 3
    named, silent, diverged = (trial["cause"] for trial in search.trials)
    assert named == "it never reported score, only acc, loss. Correct sweep.maximize."
    assert "metrics.jsonl" in silent
    assert diverged == "its last score is not a finite number."
    json.dumps(search.record(), allow_nan=False)


def test_first_trials_that_all_fail_end_the_sweep_and_are_drawn_again_once_it_is_mended(opened):
    search = opened(GRID)
    for _ in range(4):
        assert not search.hopeless()
        run(search, state="failed")
    assert search.hopeless() == "the first 4 trials all failed. s-trial-001: exit code 1"
    assert not search.undrawn()
    opened(GRID)
    search = opened(GRID)
    assert (search.hopeless(), search.undrawn()) == (None, 6)
    assert search.draw()["number"] == 5


def test_one_result_keeps_a_sweep_going_and_a_short_one_is_hopeless_when_all_failed(opened):
    search = opened(RANGE)
    first = [search.draw() for _ in range(4)]
    run(search, 1)
    for trial in first:
        search.finish(trial, "failed", "no", [])
    assert (search.hopeless(), search.undrawn()) == (None, 3)
    search = opened(RANGE, trials=1, maximize="other")
    run(search, state="failed")
    assert search.hopeless() == "the only trial failed. s-trial-006: exit code 1"


def test_another_over_keeps_finished_trials_and_another_metric_begins_anew(opened):
    search = opened(GRID)
    run(search, 1), run(search, 2), search.draw()
    search = opened(GRID, over={"args.lr": ["1e-1", "1"], "env.NET": ["a"]})
    assert (len(search.trials), search.undrawn(), search.record()["best"]) == (2, 1, "s-trial-002")
    search = opened(GRID, over={"args.lr": {"log": [0.05, 1.0]}, "env.NET": ["a", "c"]}, trials=9)
    while search.undrawn():
        run(search, random.random())
    assert [trial["number"] for trial in search.trials] == [1, 2, *range(4, 11)]
    search = opened(GRID, maximize=None, minimize="score")
    assert not search.trials
    assert search.draw()["number"] == 11


def test_a_journal_cut_off_anywhere_opens_with_what_was_whole(opened, tmp_path):
    search = opened(RANGE)
    begun = (tmp_path / JOURNAL).stat().st_size
    run(search, 1, 2), run(search, 3)
    whole, found = (tmp_path / JOURNAL).read_bytes(), []
    for size in range(begun, len(whole), 61):
        (tmp_path / JOURNAL).write_bytes(whole[:size])
        search = opened(RANGE)
        found.append("".join(trial["state"][0] for trial in search.trials))
        run(search, 4)
    assert list(dict.fromkeys(found)) == ["", "q", "s", "sq", "ss"]


def test_a_full_disk_does_not_damage_the_journal(opened, tmp_path, monkeypatch):
    def half_written(descriptor):
        os.ftruncate(descriptor, os.fstat(descriptor).st_size - 9)
        raise OSError(errno.ENOSPC, "full")

    search = opened(RANGE)
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", half_written)
        with pytest.raises(OSError, match="full"):
            search.draw()
    run(search, 1)
    assert opened(RANGE).record()["best"] == "s-trial-001"
