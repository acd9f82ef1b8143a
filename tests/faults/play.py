"""One dealt run on a lab: its faults in turn, what its user does if it ends, and the checks."""

import random
import shutil
import time
from dataclasses import dataclass, field
from pathlib import Path

from tests.cluster.laptop import Laptop
from tests.faults import checks, hosts, kinds
from tests.faults.checks import require
from tests.faults.deal import CHEAP, Deal, Fault
from tests.faults.hosts import Process
from tests.faults.strikes import Strikes
from tests.faults.user import CRONTAB, WORKERS, User
from tests.faults.watch import Watch
from tfherd._results import checkpoint_choice

_SECONDS_TO_NOTICE = 50  # after which the user of a run that waits for a host looks at its status


@dataclass
class Blow:
    """A fault that was dealt, and how it went."""

    fault: Fault
    host: str
    at: float
    promise: kinds.Promise
    tasks: list[Process] = field(default_factory=list)  # just before
    is_outlived: bool = False  # the run is to go on without that host, by min_workers
    ended_the_run: bool = False
    recovery: float | None = None  # seconds, if tasks were started again and no other fault came between

    @property
    def cause(self) -> tuple[str, str]:
        return self.host, self.fault.kind.cause


@dataclass
class Outcome:
    blows: list[Blow]
    weights: bytes | None  # of a sync run whose workers never changed


class Play:
    def __init__(self, laptop: Laptop, deal: Deal) -> None:
        self._laptop, self._lab, self._deal, self._shape = laptop, laptop.lab, deal, deal.shape
        self._chance = random.Random(deal.seed)
        self._user = User(laptop, deal)
        self._watch = Watch(self._user)
        self._strikes = Strikes(self._user, self._watch, self._chance)
        self._to_come = list(deal.faults)
        self._blows: list[Blow] = []
        self._since_deploy: list[Blow] = []
        self._rival: User | None = None
        self._began = time.monotonic()
        self.story: list[str] = []

    def play(self) -> Outcome:
        self._start()
        while self._to_come:
            self._await_the_moment()
            log = self._watch.keepers_log()
            blows = [self._strike()]
            while self._is_next_in_recovery() and blows[-1].promise == "goes on":
                self._watch.pause(self._chance.uniform(0.2, 40 if blows[-1].fault.kind.hits_host else 4))
                blows.append(self._strike())
            self._recover(blows, log)
        self._finish()
        self._check_the_hosts()
        return Outcome(self._blows, self._weights())

    def _tell(self, what: str) -> None:
        self.story.append(f"{time.strftime('%T')} ({time.monotonic() - self._began:.0f} s) {what}")

    def _start(self) -> None:
        self._user.prepare_hosts(self._shape.takes_any and self._chance.random() < 0.6)
        self._write_job()
        if not self._to_come:
            self._user.let_end(self._user.trials)
        elif self._to_come[0].kind.name == "killed_deploy":
            self._strikes.kill_on_laptop(
                ["deploy", *self._user.deploy_options()], self._chance.uniform(0.5, 6)
            )
            self._blows.append(Blow(self._to_come.pop(0), "the laptop", time.monotonic(), "goes on"))
        self._user.deploy()
        self._tell("deployed")
        if self._deal.has_a_rival:
            self._rival = self._user.rival()

    def _write_job(self) -> None:
        """A lasting full disk must use up the restarts, and nothing else may."""
        is_to_fail = self._to_come and self._to_come[0].kind.name == "lasting_full_disk"
        self._user.write_job(restarts=1 if is_to_fail else 2 * len(self._to_come) + 2)

    def _is_next_in_recovery(self) -> bool:
        return bool(self._to_come and self._to_come[0].in_recovery)

    def _await_the_moment(self) -> None:
        """While the tasks load, or at some step. Files are lost only once a spare is owed."""
        watch = self._watch
        self._await(lambda: watch.tasks, "tasks run")
        loses_files = any(fault.kind.loses_files for fault in self._to_come[:1] + self._in_its_recovery())
        if loses_files:
            self._await(lambda: watch.results.has_an_old_save(time.time()), "a checkpoint is 60 s old")
        elif not (self._is_next_in_recovery() or (not self._blows and self._chance.random() < 0.2)):
            self._await(watch.training(), "it trains")
        if self._shape.trial_workers:  # so that faults fall among trials that end
            self._user.let_end(len(self._blows) + 1)
        watch.pause(self._chance.uniform(0, 3 * self._deal.seconds_a_step))

    def _in_its_recovery(self) -> list[Fault]:
        later = self._to_come[1:]
        return later[: next((index for index, fault in enumerate(later) if not fault.in_recovery), None)]

    def _await(self, condition, what: str):
        """Of a run that is to go on."""

        def holds():
            if not (found := condition()) and self._has_ended():
                raise checks.Broken(f"it ended before {what}: {self._user.why_it_is_not_running()}")
            return found

        return self._watch.until(holds, what)

    def _has_ended(self) -> bool:
        return not (self._watch.processes or self._watch.timers)

    def _strike(self) -> Blow:
        fault, watch = self._to_come.pop(0), self._watch
        kind, tasks = fault.kind, []

        def strike() -> str | None:
            tasks[:] = watch.tasks
            return self._strikes.strike(fault)

        host = self._await(strike, f"the target of {kind.name} is there")
        has_keeper = host == self._user.keeper
        has_chief = host == watch.record().get("chief") or (host, "worker-0") in {
            (task.host, task.task) for task in tasks
        }
        is_replaceable = len(self._usable_hosts() - {host}) >= WORKERS
        promise = kinds.promise(kind, self._shape, has_keeper, has_chief, is_replaceable)
        has_room_in_time = len({*self._user.workers} - self._hosts_left_out() - {host}) >= WORKERS
        if (
            promise == "may end"
            and self._shape.takes_any
            and has_room_in_time
            and not (has_keeper or has_chief)
        ):
            promise = "may wait"  # for the GPU of a stranger, who never leaves
        blow = Blow(fault, host, time.monotonic(), promise, tasks)
        blow.is_outlived = self._shape.is_elastic and kind.is_a_loss and not (has_keeper or has_chief)
        if kind.loses_files:
            watch.results.note_loss(host, time.time())
        self._tell(f"{kind.name} on {host}, for the {fault.target}: {blow.promise}")
        self._blows.append(blow)
        self._since_deploy.append(blow)
        return blow

    def _recover(self, blows: list[Blow], log_before: str) -> None:
        watch, last = self._watch, blows[-1]
        ends_at = max([last.at, *(at for at, _ in watch.timers)])
        if last.is_outlived:
            began = self._await(watch.training(), "it trains without that host")
            last.recovery = began - last.at if len(blows) == 1 else None
            checks.went_on_in_time(last.recovery or 0)
        watch.until(lambda: not watch.timers, "the fault is over")
        training = watch.training(self._runs_that_go_on(blows), self._workers_to_expect())
        if last.promise == "goes on":
            began = self._await(training, "it trains again with all the workers that it can have")
        else:
            # Tasks train on for a while without their keeper, or until their next save.
            must_end = self._user.keeper in self._hosts_left_out() or last.fault.kind.fills_disk
            began = watch.until(lambda: self._has_stopped(last) or (not must_end and training()), "it ends")
            if began is True:
                self._go_on_by_hand(last)
                return
        self._tell("it trains")
        if len(blows) == 1 and not {*last.tasks} <= {*watch.tasks} and not last.is_outlived:
            has_restarted = {task.run for task in {*last.tasks} - {*watch.tasks}} & {
                e.run for e in watch.tasks
            }
            last.recovery = max(0.1, began - ends_at) if has_restarted else None
        if last.recovery and last.fault.kind.cause:
            checks.names_a_cause(watch.keepers_log().removeprefix(log_before), [last.cause])

    def _has_stopped(self, blow: Blow) -> bool:
        is_noticed = blow.promise == "may wait" and time.monotonic() - blow.at > _SECONDS_TO_NOTICE
        return self._has_ended() or (is_noticed and not self._watch.tasks)

    def _runs_that_go_on(self, blows: list[Blow]) -> set[str]:
        """A trial whose host is lost stays unfinished."""
        tasks = {task for blow in blows for task in blow.tasks}
        lost = self._hosts_left_out() if self._shape.trial_workers else set()
        return {task.run for task in tasks} - {task.run for task in tasks if task.host in lost}

    def _hosts_left_out(self) -> set[str]:
        return {e.host for e in self._since_deploy if not kinds.comes_back(e.fault.kind, self._shape)}

    def _usable_hosts(self) -> set[str]:
        return {*self._user.workers} - self._hosts_left_out() - self._user.taken_by_a_stranger

    def _workers_to_expect(self) -> int:
        return min(len(self._usable_hosts()), WORKERS) if self._shape.is_elastic else 1

    def _go_on_by_hand(self, blow: Blow) -> None:
        said = self._user.why_it_is_not_running()
        self._tell(f"it does not go on: {said}")
        checks.names_a_cause(said, [each.cause for each in self._since_deploy if each.promise != "goes on"])
        blow.ended_the_run = True
        self._fetch()
        self._strikes.free_disks()
        began = time.monotonic()
        self._deploy_again()
        if not self._is_next_in_recovery():
            blow.recovery = self._await(self._watch.training(), "it trains after the deploy") - began

    def _fetch(self) -> None:
        self._user.fetch()
        self._watch.results.check_fetched(self._laptop.results.parent)

    def _deploy_again(self) -> None:
        options = ["--restart"] * bool(self._watch.processes)
        wiped = {
            e.host for e in self._since_deploy if e.fault.kind.loses_files and not e.fault.kind.is_for_good
        }
        if self._shape.trial_workers and self._user.keeper in wiped:  # it can be fetched, but not resumed
            options = ["--fresh"]
        for host in (host for host in self._lab.hosts if not host.init_pid):
            if self._shape.trial_workers and host.name == self._user.keeper:  # it cannot do without
                host.power_on()
            else:
                self._user.do_without(host.name)
        self._since_deploy.clear()
        self._write_job()
        self._user.deploy(*options)
        self._tell(f"deployed again, on {self._user.ps} and {self._user.workers}")

    def _finish(self) -> None:
        self._user.let_end(self._user.trials)
        if self._shape.trial_workers and (lost := self._hosts_left_out()):
            self._end_the_sweep_without(lost)
        record = self._await_the_end()
        require(record["state"] == "succeeded", f"it should have finished, but: {record['fault']}")
        self._fetch()
        if self._shape.trial_workers:
            scores = [trial["score"] for trial in self._laptop.record()["sweep"]["trials"]]
            require(sorted(filter(None, scores)) == [*range(1, self._user.trials + 1)], f"scores: {scores}")
        elif self._deal.workload != CHEAP:
            step = checks.whole_step(self._laptop.results / "model")
            require(step >= self._deal.steps, f"it ended at step {step}")

    def _end_the_sweep_without(self, lost: set[str]) -> None:
        """And deploy again for the trials that were there. With resume_after_reboot, it waits for them."""

        def has_done_the_rest() -> bool:
            trials = self._watch.record()["sweep"]["trials"]
            done = [trial for trial in trials if trial["state"] == "succeeded" or trial["host"] in lost]
            return len(done) == self._user.trials

        self._await(has_done_the_rest, "the other trials have finished")
        if not self._shape.resumes:
            self._await_the_end()
        self._fetch()
        if len(self._watch.trials("succeeded")) < self._user.trials:
            self._deploy_again()

    def _await_the_end(self) -> dict:
        self._watch.until(lambda: self._watch.record().get("ended_at") or self._has_ended(), "it has ended")
        self._tell("ended")
        return self._watch.record()

    def _check_the_hosts(self) -> None:
        """Those that were lost for good too, as if repaired much later."""
        for host in self._lab.hosts:
            host.power_on()

        def is_tidy() -> bool:
            crontabs = {host.name: host.crontab() for host in self._lab.hosts if host.spec.cron}
            try:
                checks.nothing_is_left(self._laptop.leftovers(), crontabs, CRONTAB)
            except checks.Broken:
                if time.monotonic() > deadline:
                    raise
                return False
            return True

        deadline = time.monotonic() + 240  # a host waits up to 3 minutes for a keeper's host that boots
        self._watch.until(is_tidy, "nothing is left")
        journal = hosts.journal(self._lab)
        checks.no_gpu_was_shared(journal)
        self._watch.results.check_no_trial_ran_again(journal)
        if self._deal.workload == CHEAP:
            require(any(entry["event"] == "took" for entry in journal), "no task had a GPU")
        if self._rival:
            self._check_the_rival(self._rival)
        shutil.rmtree(self._lab["node1"].root / "small/runs" / self._laptop.name, ignore_errors=True)

    def _check_the_rival(self, rival: User) -> None:
        if hosts.record(self._lab[rival.keeper], rival.laptop.name).get("state") != "succeeded":
            losses = [blow for blow in self._blows if blow.fault.kind.is_a_loss]
            if not any(blow.host == rival.keeper and blow.fault.kind.loses_files for blow in losses):
                causes = [(blow.host, f"{blow.cause[1]}|rebooted") for blow in losses]
                checks.names_a_cause(f"(the rival) {rival.why_it_is_not_running()}", causes)

    def _weights(self) -> bytes | None:
        if self._deal.workload != "sync" or self._watch.has_had_other_workers:
            return None
        newest = checkpoint_choice.find(self._laptop.results, "at the end", best=False)
        return Path(f"{newest.prefix}.data-00000-of-00001").read_bytes()
