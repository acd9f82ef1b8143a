"""The scheduler, with hosts that are made up."""

from dataclasses import asdict

import pytest

from _tfherd_shared.placement import Candidate, Demand
from launcher._keeper.remote import Failed, NoAnswer
from launcher._queue import remote_disk, scheduler
from launcher._queue.host import SILENT
from launcher._queue.scheduler import Request


class Host:
    """It has one slot. `answers` are to the calls to come, each a function."""

    def __init__(self, name, endpoint, secret, wanted, tell, may_reboot):
        self.name, self.wanted, self.answers = name, wanted, []
        self.offer = {"free": [0], "ahead": [], "obstacles": [], "is_changing": False}
        self.why_unfit = self.why_absent = ""

    @property
    def why_left_out(self):
        return self.why_unfit

    def await_call(self, seconds):
        pass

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
    def make(workers, earlier_keepers=0, hosts="ab", resumes=False, **more):
        monkeypatch.setattr(scheduler, "Host", Host)
        demand = Demand([Candidate(host, host, [], slots=1) for host in hosts], 1, workers, **more)
        plan = {
            "queue": {
                "demand": asdict(demand),
                "addresses": {host: host for host in hosts},
                "resumes_after_reboot": resumes,
            },
            "supervisors": {host: {"address": host} for host in hosts},
        }
        made = scheduler.Scheduler(plan, "a", "", earlier_keepers)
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


def away(host):
    host.offer, host.why_absent = None, "it does not answer"


def test_a_run_goes_on_without_an_absent_host_and_wishes_for_it_when_it_is_back(waiting_for):
    queue = waiting_for(2, min_workers=1)
    offer, b = queue.hosts["b"].offer, queue.hosts["b"]
    away(b)
    assert [task["host"] for task in queue.take("run").tasks] == ["a"]
    queue.hosts["a"].offer |= {"free": []}
    assert not queue.has_room_to_grow("run")
    b.offer, b.why_absent = offer | {"free": []}, ""
    assert (b.wanted()["most"], queue.hosts["a"].wanted()["most"]) == (1, 0)
    assert not queue.has_room_to_grow("run")
    b.offer = offer
    assert queue.has_room_to_grow("run")


def test_it_takes_fewer_workers_of_hosts_that_answer_only_after_a_while(waiting_for, monkeypatch):
    queue = waiting_for(2, min_workers=1)
    queue.hosts["b"].offer |= {"free": []}
    assert (queue.place(), queue.take("run")) == (False, None)
    monkeypatch.setattr(scheduler, "SETTLING", 0)
    assert len(queue.take("run").tasks) == 1


def test_no_gpu_is_kept_idle_for_a_run_that_waits_for_a_host(waiting_for):
    queue = waiting_for(2)
    assert queue.hosts["a"].wanted()["most"] == 1
    away(queue.hosts["b"])
    assert queue.hosts["a"].wanted()["most"] == 0


def test_a_new_keeper_gives_up_the_claims_of_the_last_but_for_those_it_takes_over(waiting_for):
    queue = waiting_for(1, earlier_keepers=1)
    queue.take_over("old", scheduler.Grant(7, []))
    wanted = queue.hosts["a"].wanted()
    assert wanted["held"] == [7]
    assert queue.take("run").number > wanted["latest"] > 10**6


def test_a_keeper_that_hears_none_of_several_hosts_blames_its_own(waiting_for):
    queue = waiting_for(3, hosts="abc")
    for host, blamed in (("b", "b"), ("c", "a")):
        queue.hosts[host].why_unfit = queue.hosts[host].why_absent = SILENT
        assert queue.why_it_cannot_fit(None)[0] == blamed


def test_a_keeper_that_comes_back_to_hosts_that_all_refuse_it_does_not_train_alone(waiting_for):
    queue = waiting_for(3, earlier_keepers=1, hosts="abc", resumes=True, min_workers=1)
    for name in "bc":
        away(queue.hosts[name])
        queue.hosts[name].only_refused_for = 20
    assert (queue.take("run"), queue.why_it_cannot_fit("a")) == (None, None)
    queue.hosts["b"].only_refused_for = queue.hosts["c"].only_refused_for = scheduler.BOOT + 1
    assert "no other host has the run" in queue.why_it_cannot_fit("a")[1]
    queue.hosts["c"].only_refused_for = 0
    assert len(queue.take("run").tasks) == 1
