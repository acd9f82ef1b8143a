"""The scheduler, with hosts that are made up."""

from dataclasses import asdict

import pytest

from _tfherd_shared.placement import Candidate, Demand
from launcher._keeper.remote import Failed, NoAnswer
from launcher._queue import remote_disk, scheduler
from launcher._queue.scheduler import Request


class Host:
    """It has one slot. `answers` are to the calls to come, each a function."""

    def __init__(self, name, endpoint, secret, wanted, tell):
        self.name, self.wanted, self.answers = name, wanted, []
        self.offer = {"free": [0], "ahead": [], "obstacles": [], "is_changing": False}
        self.why_left_out, self.is_gone = "", False

    def supervisor(self, run):
        return self

    def call(self, *arguments):
        return self.answers.pop(0)() if self.answers else [2222]

    def call_now(self):
        self.offer = self.offer and self.offer | {"free": [0]}


def failing(error):
    def fail():
        raise error

    return fail


@pytest.fixture
def waiting_for(monkeypatch):
    def make(workers):
        monkeypatch.setattr(scheduler, "Host", Host)
        demand = Demand([Candidate(host, host, [], slots=1) for host in "ab"], 1, workers)
        plan = {
            "queue": {"demand": asdict(demand), "addresses": {host: host for host in "ab"}},
            "supervisors": {host: {"address": host} for host in "ab"},
        }
        made = scheduler.Scheduler(plan, "a", "")
        made.ask("run", Request())
        return made

    return make


def test_if_one_host_refuses_all_is_given_back_and_the_run_goes_on_waiting(waiting_for):
    queue = waiting_for(2)
    queue.hosts["b"].answers = [list]
    assert queue.take("run") is None
    assert queue.hosts["a"].wanted() == {"most": 1, "held": [], "latest": 1}
    assert [task["host"] for task in queue.take("run").tasks] == ["a", "b"]
    assert queue.hosts["a"].wanted() == {"most": 0, "held": [2], "latest": 2}


def test_an_offer_may_change_while_a_later_host_is_asked(waiting_for):
    queue = waiting_for(2)
    queue.hosts["b"].answers = [lambda: setattr(queue.hosts["a"], "offer", None) or [2222]]
    assert len(queue.take("run").tasks) == 2


def test_a_host_that_cannot_claim_is_left_out_for_another(waiting_for):
    queue = waiting_for(1)
    queue.hosts["a"].answers = [failing(Failed("No space left on device"))]
    assert queue.take("run") is None
    assert [task["host"] for task in queue.take("run").tasks] == ["b"]
    assert queue.why_it_cannot_fit("a") == ("a", "It cannot do without a: No space left on device")


def test_only_the_last_record_is_insisted_on(waiting_for):
    host, disk = waiting_for(1).hosts["a"], remote_disk.RemoteDisk("run")
    disk.move_to(host)
    host.answers = [failing(NoAnswer()), failing(NoAnswer()), list]
    with pytest.raises(OSError, match="out of reach"):
        disk.write({})
    disk.insist()
    disk.write({})
    assert host.answers == []
