"""The keeper's loop, with a clock and supervisords that are made up."""

import json
import shutil
import signal

import pytest

from launcher._keeper import loop
from launcher._keeper.remote import NoAnswer, Refused
from launcher._supervisor import start
from tests.launcher.staging import LAUNCH, record, staged
from tests.tfherd.builders import write

TASKS = ["ps-0", "worker-0", "worker-1"]


class Hosts:
    """`events` are by the second at which they happen."""

    def __init__(self, run, monkeypatch):
        self.run, self.now, self.events = run, 0.0, {}
        self.started, self.shut_down, self.failing = [], [], {}
        self._tasks = {}  # by name: its host, attempt and exit
        by_port = {each["port"]: host for host, each in run.plan()["supervisors"].items()}
        monkeypatch.setattr(loop, "_now", lambda: self.now)
        monkeypatch.setattr(loop.time, "sleep", self._sleep)
        monkeypatch.setattr(loop, "Supervisor", lambda where, secret: _Proxy(self, by_port[where["port"]]))

    def keep(self, events):
        self.events = dict(events)
        loop.Keeper(self.run).keep()
        return record(self.run)

    def end(self, *tasks, code=0, diagnosis=("", False)):
        for task in tasks:
            self._tasks[task]["exit"] = self._tasks[task]["exit"] or (code, self.now, diagnosis)

    def call(self, host, method, *arguments):
        if host in self.failing:
            raise self.failing[host]
        return getattr(self, f"_{method}")(host, *arguments)

    def _start(self, host, task, attempt):
        self.started.append(task)
        self._tasks[task] = {"host": host, "attempt": attempt, "exit": None}

    def _signal(self, host, task, number):
        self.end(task, code=-number)

    def _report(self, host, attempt, is_stalling, running):
        own = {
            name: t["exit"] for name, t in self._tasks.items() if (t["host"], t["attempt"]) == (host, attempt)
        }
        return {name: {"code": -9, "diagnosis": ["", False, f"{host} was rebooted"]} for name in running} | {
            name: {"code": ended[0], "age": self.now - ended[1], "diagnosis": ended[2]} if ended else {}
            for name, ended in own.items()
        }

    def _shutdown(self, host):
        self.shut_down.append((host, record(self.run)["state"]))
        self.failing[host] = Refused()

    def _sleep(self, seconds):
        self.now += seconds
        assert self.now < 1000, "the keeper never ended"
        for second in [second for second in self.events if second <= self.now]:
            self.events.pop(second)()


class _Proxy:
    def __init__(self, hosts, host):
        self.call = lambda *arguments: hosts.call(host, *arguments)


@pytest.fixture
def hosts_for(tmp_path, monkeypatch):
    def make(**keys):
        run = staged(tmp_path, **keys)
        start.freeze(run, LAUNCH)
        return Hosts(run, monkeypatch)

    return make


def test_tasks_start_in_order_and_the_last_record_comes_after_the_other_hosts_have_shut_down(hosts_for):
    hosts = hosts_for()
    final = hosts.keep({5: lambda: hosts.end("worker-0", "worker-1")})
    assert hosts.started == TASKS
    assert hosts.shut_down == [("b", "running")]
    assert (final["state"], final["id"], final["restarts"]) == ("succeeded", "one", 0)
    assert [task["exit_code"] for task in final["tasks"]] == [-signal.SIGTERM, 0, 0]


def test_a_crash_restarts_every_task_and_undoes_a_save_that_it_cut(hosts_for):
    hosts = hosts_for()

    def crash_while_saving():
        write(hosts.run.root / "model", {"w.index": "half", ".w.tempstate-kept/w.index": "whole"})
        hosts.end("worker-1", code=1)

    seen = []
    look = lambda: seen.append((hosts.run.root / "model/w.index").read_text())  # noqa: E731
    final = hosts.keep({5: crash_while_saving, 15: look, 20: lambda: hosts.end(*TASKS)})
    assert (hosts.started, seen) == (TASKS * 2, ["whole"])
    assert (final["state"], final["restarts"], final["id"]) == ("succeeded", 1, "one")


def test_a_failure_that_no_restart_can_help_ends_the_run_with_its_cause(hosts_for):
    hosts = hosts_for()
    final = hosts.keep({5: lambda: hosts.end("worker-1", code=2, diagnosis=("its flags are wrong", True))})
    assert (final["state"], hosts.started) == ("failed", TASKS)
    assert final["fault"]["cause"] == "worker-1 on b exited with code 2: its flags are wrong"


def test_the_record_follows_the_trainers_progress_until_a_stop_is_asked_for(hosts_for):
    hosts, seen = hosts_for(), []
    final = hosts.keep(
        {
            2: lambda: hosts.run.progress.write_text(
                json.dumps({"global_step": 7, "metrics": {"loss": 1.5}})
            ),
            4: lambda: seen.append(record(hosts.run)),
            5: hosts.run.stop_request.touch,
        }
    )
    assert [(each["state"], each["global_step"]) for each in [*seen, final]] == [
        ("running", 7),
        ("stopped", 7),
    ]


@pytest.mark.parametrize(
    ("how", "words", "soonest", "latest"),
    [(NoAnswer, "did not answer", 90, 100), (Refused, "no longer runs", 20, 24)],
)
def test_a_silent_host_is_waited_for_and_one_that_refuses_is_not(hosts_for, how, words, soonest, latest):
    hosts = hosts_for()
    final = hosts.keep({5: lambda: hosts.failing.update(b=how())})
    assert (final["state"], final["fault"]["host"], final["tasks"][2]["state"]) == ("failed", "b", "lost")
    assert words in final["fault"]["cause"]
    assert soonest <= final["ended_at"] <= latest


def test_a_run_that_loses_its_model_goes_on_under_a_new_id(hosts_for):
    hosts = hosts_for()

    def lose():
        shutil.rmtree(hosts.run.root / "model")
        hosts.end("worker-0", code=1)

    final = hosts.keep({5: lose, 20: lambda: hosts.end(*TASKS)})
    assert final["parent"] == "one" != final["id"] == (hosts.run.root / "id").read_text()


def test_writing_to_the_model_is_progress_and_silence_is_a_stall(hosts_for):
    hosts = hosts_for(stall_timeout=10, restarts=0)
    final = hosts.keep({8: lambda: write(hosts.run.root / "model", {"a": ""})})
    assert "no progress for 10 s" in final["fault"]["cause"]
    assert 18 <= final["ended_at"] <= 23


class Killed(Exception):
    pass


def kill():
    raise Killed


def test_the_next_keeper_goes_on_with_the_running_tasks_and_the_count_of_restarts(hosts_for):
    hosts = hosts_for()
    with pytest.raises(Killed):
        hosts.keep({5: lambda: hosts.end("worker-1", code=1), 15: kill})
    before = record(hosts.run)
    final = hosts.keep({20: lambda: hosts.end(*TASKS)})
    assert (final["state"], final["restarts"], hosts.started) == ("succeeded", 1, TASKS * 2)
    assert final["started_at"] == before["started_at"]
    assert final["tasks"][0]["started_at"] == before["tasks"][0]["started_at"]


def test_a_host_that_has_lost_its_tasks_is_blamed_and_not_the_task_that_missed_them(hosts_for):
    hosts = hosts_for(restarts=0)

    def reboot():
        hosts.failing["b"] = NoAnswer()
        del hosts._tasks["worker-1"]

    final = hosts.keep({5: reboot, 7: lambda: hosts.end("worker-0", code=1), 9: hosts.failing.clear})
    assert final["fault"] == {"cause": "b was rebooted", "task": None, "host": "b"}


def kill_after(hosts, method):
    """The keeper dies just after its first such call."""
    call = hosts.call

    def call_and_die(host, name, *arguments):
        answer = call(host, name, *arguments)
        if name == method:
            hosts.call = call
            kill()
        return answer

    hosts.call = call_and_die


def test_the_next_keeper_does_not_take_the_signals_of_the_last_for_a_crash(hosts_for):
    hosts = hosts_for()
    kill_after(hosts, "signal")
    with pytest.raises(Killed):
        hosts.keep({5: hosts.run.stop_request.touch})
    final = hosts.keep({})
    assert (final["state"], final["restarts"], final["fault"]) == ("stopped", 0, None)


def test_the_next_keeper_does_not_blame_a_host_that_the_last_has_let_go(hosts_for):
    hosts = hosts_for(restarts=0)
    kill_after(hosts, "shutdown")
    with pytest.raises(Killed):
        hosts.keep({5: lambda: hosts.end("worker-1", code=1)})
    final = hosts.keep({})
    assert final["fault"]["cause"] == "worker-1 on b exited with code 1"
    assert [task["exit_code"] for task in final["tasks"]] == [-signal.SIGTERM, -signal.SIGTERM, 1]


def test_the_next_keeper_blames_a_host_that_went_before_it_came(hosts_for):
    hosts = hosts_for()
    with pytest.raises(Killed):
        hosts.keep(
            {5: lambda: hosts.failing.update(b=NoAnswer()), 7: lambda: hosts.end("worker-0", code=1), 9: kill}
        )
    assert hosts.keep({})["fault"]["host"] == "b"


def test_a_host_that_refuses_for_a_moment_and_then_falls_silent_is_waited_for(hosts_for):
    hosts = hosts_for()
    events = {5: lambda: hosts.failing.update(b=Refused()), 7: lambda: hosts.failing.update(b=NoAnswer())}
    final = hosts.keep(events | {60: hosts.failing.clear, 80: lambda: hosts.end(*TASKS)})
    assert (final["state"], final["restarts"]) == ("succeeded", 1)
