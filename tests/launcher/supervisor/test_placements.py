"""A candidate's answers to its keeper, without a supervisord or a network between them."""

import shutil
import threading

import pytest

from launcher._keeper.remote import Failed, NoAnswer, Supervisor
from launcher._store.run_folder import RunFolder
from launcher._supervisor import placements, start
from tests.launcher.staging import LAUNCH, VERSIONS
from tests.tfherd.builders import cluster, facts, script_job, write
from tfherd._planning import plan, render


@pytest.fixture
def run(tmp_path):
    job, folder = script_job(), RunFolder(tmp_path / "runs/digits", "a")
    found = {"a": facts(home=str(tmp_path), address="127.0.0.1")}
    planned = plan.make_queued(job, cluster(ps="", workers="a"), found, VERSIONS, "a")
    write(folder.staged, render.host_files(job, planned, {}, "a"))
    start.freeze(folder, LAUNCH | {"ticket": "1"})
    return folder


def keeper_of(run, carry=lambda answer: answer):
    host = placements.Placements(None, run)
    keeper = Supervisor(run.plan()["supervisors"]["a"] | {"run": "digits"}, "")
    keeper._call = lambda method, call: carry(host.answer(call))
    return keeper


def test_a_host_whose_disk_was_wiped_does_not_say_that_the_run_has_no_results(run):
    keeper = keeper_of(run)
    assert keeper.call("disk", "has_results") is False
    shutil.rmtree(run.root)
    with pytest.raises(Failed, match="a has lost the run's folder"):
        keeper.call("disk", "has_results")


def test_a_call_does_not_get_the_answer_to_one_that_was_given_up(run, monkeypatch):
    answers, is_cut = iter([False, True]), threading.Event()
    monkeypatch.setattr(placements.ChiefDisk, "has_results", lambda self: is_cut.wait() and next(answers))

    def cut_once(answer):
        if not is_cut.is_set():
            is_cut.set()
            raise NoAnswer
        return answer

    keeper = keeper_of(run, cut_once)
    with pytest.raises(NoAnswer):
        keeper.call("disk", "has_results")
    assert keeper.call("disk", "has_results") is True
