"""The campaign's own parts: each check can fail, and the deal is as the docs say."""

import json
import os
import subprocess
import sys
from collections import Counter

import pytest

from tests.faults import checks, kinds
from tests.faults.checks import Broken, Results
from tests.faults.deal import CHEAP, WITH_TENSORFLOW, deal
from tests.faults.kinds import KINDS, SHAPES
from tests.scripts.stepping import stepping


@pytest.fixture
def results():
    seen = Results()
    seen.note_save("run/model", 8, "node1", now=100)
    seen.note_save("run/model", 16, "node1", now=150)
    seen.note_finished("early", "node1", now=100)
    seen.note_finished("late", "node1", now=150)
    return seen


def test_a_loss_excuses_only_that_hosts_saves_of_the_last_minute(results, tmp_path):
    model = tmp_path / "run/model"
    model.mkdir(parents=True)
    (model / "ckpt-8.bin").write_bytes(stepping.weights(8))
    results.note_loss("node2", now=160)
    with pytest.raises(Broken, match="step 16, but fetch brought 8"):
        results.check_fetched(tmp_path)
    results.note_loss("node1", now=160)
    results.check_fetched(tmp_path)
    (model / "ckpt-8.bin").write_bytes(stepping.weights(8)[:-1])
    with pytest.raises(Broken, match="step 8, but fetch brought 0"):
        results.check_fetched(tmp_path)


def test_a_finished_trial_may_run_again_only_if_the_keepers_disk_went_within_a_minute(results):
    def started(trial, at):
        return [{"event": "started", "run": trial, "at": at}]

    results.note_loss("node1", now=160)
    results.check_no_trial_ran_again(started("early", 90) + started("late", 170))
    with pytest.raises(Broken, match="early had finished"):
        results.check_no_trial_ran_again(started("early", 170))


def test_two_tasks_on_one_gpu_are_seen_but_not_one_after_the_other(tmp_path):
    def start():
        code = (
            "from tests.scripts.stepping.stepping import take_gpus; take_gpus(); print(flush=True); input()"
        )
        given = {"NOTES": str(tmp_path), "MODEL": "run/model", "CUDA_VISIBLE_DEVICES": "0"}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        task = subprocess.Popen([sys.executable, "-c", code], env=os.environ | given, **pipes)
        task.stdout.readline()
        return task

    def check():
        checks.no_gpu_was_shared(map(json.loads, (tmp_path / "journal").read_text().splitlines()))

    start().communicate(b"\n")
    second = start()
    check()
    for task in (start(), second):
        task.communicate(b"\n")
    with pytest.raises(Broken, match="given again"):
        check()


@pytest.mark.parametrize(
    ("check", "right", "wrong"),
    [
        (checks.resumed, ("run", 9, 8), ("run", 1, 8)),
        (checks.names_a_cause, ("a was rebooted", [("a", "reboot")]), ("b was rebooted", [("a", "reboot")])),
        (checks.names_a_cause, ("a was rebooted", [("a", "reboot")]), ("a is silent", [("a", "reboot")])),
        (checks.names_a_cause, ("a was rebooted", [("a", "reboot")]), ("a was rebooted", [])),
        (checks.nothing_is_left, ({}, {}, ""), ({"a": ({}, {2222})}, {}, "")),
        (checks.nothing_is_left, ({}, {"a": "own\n"}, "own\n"), ({}, {"a": "@reboot x\nown\n"}, "own\n")),
        (checks.nothing_is_left, ({}, {"a": "own\n"}, "own\n"), ({}, {"a": ""}, "own\n")),
        (checks.same_weights, (b"1", b"1"), (b"1", b"2")),
        (checks.went_on_in_time, (90,), (91,)),
    ],
)
def test_a_check_can_fail(check, right, wrong):
    check(*right)
    with pytest.raises(Broken):
        check(*wrong)


@pytest.mark.parametrize(
    ("kind", "shape", "has_keeper", "has_chief", "promise"),
    [
        ("killed_keeper", "plain", True, True, "goes on"),
        ("power_cut", "plain", False, False, "may end"),
        ("power_cut", "resume", True, True, "goes on"),
        ("replaced_disk", "resume", False, False, "may wait"),
        ("host_lost_for_good", "min_workers", False, False, "goes on"),
        ("host_lost_for_good", "min_workers", False, True, "may end"),
        ("host_lost_for_good", "sweep", False, True, "goes on"),
    ],
)
def test_a_run_must_go_on_where_the_docs_say_so(kind, shape, has_keeper, has_chief, promise):
    assert kinds.promise(KINDS[kind], SHAPES[shape], has_keeper, has_chief, False) == promise


@pytest.mark.parametrize("seed", [1, 2])
def test_200_faults_cover_every_kind_and_shape_and_50_hit_tensorflow(seed):
    deals = deal(seed, 200)
    faults = [fault for each in deals for fault in each.faults]
    by_workload = Counter(each.workload for each in deals for _ in each.faults)
    assert len(faults) == 200
    assert by_workload.keys() == {CHEAP, *WITH_TENSORFLOW}
    assert 200 - by_workload[CHEAP] >= 50
    assert {(fault.kind, fault.target) for fault in faults} == {
        (kind, target) for kind in KINDS.values() for target in kind.targets
    }
    assert {each.shape for each in deals} == {*SHAPES.values()}
    assert sum(fault.in_recovery for fault in faults) >= 30
    assert deal(seed, 12) == deal(seed, 12) != deal(seed + 1, 12)
