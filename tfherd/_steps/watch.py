"""Follow the run on the chief's host."""

import json
import time
from contextlib import suppress

from _tfherd_shared.records import FINISHED, RunRecord, Trial
from tfherd._base import events
from tfherd._base.errors import UserError
from tfherd._base.paths import shown
from tfherd._context.step import HostStep, Step
from tfherd._context.store import Field, Store
from tfherd._hosts import facts
from tfherd._hosts.facts import RunOnHost
from tfherd._planning import redeploy
from tfherd._report import membership, status
from tfherd._results.history import spares
from tfherd._steps import _settling
from tfherd._transport.link import Unreachable

_SECONDS_BETWEEN_LOOKS = 0.5
_SECONDS_WHILE_QUEUED = 1.5  # which may be all night
_SECONDS_OF_PATIENCE = 120
_SECONDS_FOR_CRON = 600  # to start the run, once sshd is up


class _Told(Store):
    warnings = Field[list[str]]()
    finetune = Field[bool]()
    stopped_early = Field[bool]()
    advice = Field[bool]()
    follows_the_keeper = Field[bool]()  # whose host's facts are then the freshest


def record(step: Step) -> RunRecord:
    """The run's record, as last seen."""
    chief = step.cluster.chief
    found = redeploy.standing(step.facts(chief).run)
    if _Told(step.state.folder).follows_the_keeper.exists:
        found = redeploy.standing(step.facts(step.cluster.keeper).run)
    if not found:
        holder = step.host_with_the_record()
        unseen = [host for host in step.cluster.workers if step.may_be_anywhere and not step.reached(host)]
        cure = f"It may be on {unseen[0]}, which was not reached." if unseen else "Deploy it first."
        cure = (
            f"{holder} has a run of that name: list that host first in the group workers." if holder else cure
        )
        raise UserError(f"{chief}: there is no run named {step.job.name} in {step.facts(chief).home}. {cure}")
    return found


def look(step: HostStep, after: str = "") -> RunOnHost:
    run = RunOnHost.parse(facts.sections(step.link.run(f"{after}\nshow_run")))
    step.learn(run=run)
    return run


def show_status(step: Step) -> None:
    found = record(step)
    held = spares.newest(step.all_facts(), found["id"])
    if step.options.json:
        events.output(json.dumps({**found, **({"spare": held.summary()} if held else {})}, indent=2))
    else:
        events.output(status.status(found, step.all_facts(), held))


def follow(step: HostStep) -> None:
    if step.check_mode:
        events.say("Watch", "Would follow the run until it ends")
        return
    if step.host == step.cluster.keeper and step.found.run.record:
        _Told(step.state.folder).follows_the_keeper.write(True)
    if record(step)["launch"] in step.found.run.launches or redeploy.is_expected_back(step.found.run):
        events.emit(events.Event("submitted", step.job.name, shown(step.request.job_file)))
        until_gone(step, "Training", tells_of_hosts=True)
    _pass_on_news(step, record(step))
    if step.needs.tells_outcome:
        events.say("Run", status.headline(record(step)))


def look_everywhere(step: HostStep) -> None:
    """The run may have landed on any host since they were last looked at."""
    if step.reached(step.host) and not step.check_mode:
        with suppress(Unreachable):
            look(step)


def locate(step: Step) -> None:
    _settling.locate(step)


def until_gone(step: HostStep, label: str, tells_of_hosts: bool = False) -> None:
    """Until this host's supervisord, the run's last process, has exited."""
    run = step.found.run
    launch, told = run.record["launch"], run.record["restarts"]
    ended, lost = {trial["name"] for trial in _ended_trials(run.record)}, run.record["fault"]
    last_told = membership.Membership()
    with events.bar(label) as update:
        while launch in run.launches or redeploy.is_expected_back(run):
            now = run.record
            _tell_of_trials(now, ended)
            show_progress(now, update)
            _pass_on_news(step, now)
            if (
                now["state"] == "queued"
                and now["fault"]
                and not now["fault"]["task"]
                and now["fault"] != lost
            ):
                lost, told = now["fault"], now["restarts"]
                events.warn(f"{lost['cause']}. It is back in the queue.")
            elif now["restarts"] > told and now["fault"]:
                told = now["restarts"]
                used, allowed = told - now.get("restarts_earned", 0), now["job"]["restarts"]
                which = (
                    f"Restart {used} of {allowed}" if used <= allowed else "It restarts"
                )  # for a lost host
                events.warn(f"{now['fault']['cause']}. {which}.")
            for news in membership.news(last_told, now) if tells_of_hosts else ():
                events.say("Hosts", news)
            last_told = membership.noted(last_told, now)
            time.sleep(_SECONDS_WHILE_QUEUED if now["state"] == "queued" else _SECONDS_BETWEEN_LOOKS)
            run = look_patiently(step)
            if run.record.get("launch") != launch:
                raise UserError(
                    f"Another deploy has restarted {step.job.name}. Deploy again to follow its progress."
                )
            if run.record["id"] != now["id"]:
                events.warn(f"Its model folder was lost, so it starts over with the id {run.record['id']}.")
    _tell_of_trials(run.record, ended)


def _ended_trials(now: RunRecord) -> list[Trial]:
    trials = now["sweep"]["trials"] if "sweep" in now else []
    return [trial for trial in trials if trial["state"] in FINISHED]


def _tell_of_trials(now: RunRecord, told: set[str]) -> None:
    for trial in (trial for trial in _ended_trials(now) if trial["name"] not in told):
        told.add(trial["name"])
        events.say("Trial", status.outcome_of(trial, now["sweep"]["metric"]))


def _pass_on_news(step: Step, now: RunRecord) -> None:
    told = _Told(step.state.folder)
    if now.get("warnings") and told.warnings.get() != now["warnings"]:
        told.warnings.write(now["warnings"])
        events.warn(" ".join(now["warnings"]))
    if now.get("finetune") and not told.finetune.exists:
        told.finetune.write(True)
        for number, line in enumerate(now["finetune"]):
            events.say("" if number else "Finetune", line)
    if "stopped_early" in now and not told.stopped_early.exists:
        told.stopped_early.write(True)
        events.say("Train", f"Stopping early {now['stopped_early']}")
    if "advice" in now and not told.advice.exists:
        told.advice.write(True)
        events.say("Speed", now["advice"])


def show_progress(now: RunRecord, update: events.Progress) -> None:
    if "sweep" in now:
        update(len(_ended_trials(now)), now["sweep"]["planned"], status.progress(now))
        return
    total = now.get("max_steps") if "loss" in now["metrics"] else None
    update(now["global_step"], total, status.progress(now))


def look_patiently(step: HostStep, for_good: bool = False) -> RunOnHost:
    """With resume_after_reboot, it waits until the host is back, and the run on it."""
    for_good = for_good or redeploy.outlasts_reboots(step.found.run.record)
    run, deadline = _look_until_reached(step, for_good), time.monotonic() + _SECONDS_FOR_CRON
    if redeploy.is_expected_back(run):
        events.say("Hosts", f"Waiting for cron to start the run again on {step.host}")
    while redeploy.is_expected_back(run):
        if time.monotonic() > deadline:
            raise UserError(
                f"{step.host} is up, but cron has not started the run again. Deploy again to start it."
            )
        time.sleep(_SECONDS_WHILE_QUEUED)
        try:
            run = look(step)
        except Unreachable:  # it was only shutting down
            run, deadline = _look_until_reached(step, for_good), time.monotonic() + _SECONDS_FOR_CRON
    return run


def _look_until_reached(step: HostStep, for_good: bool) -> RunOnHost:
    deadline = None
    while True:
        try:
            return look(step)
        except Unreachable as error:
            if deadline is None:
                deadline = time.monotonic() + _SECONDS_OF_PATIENCE
                how_long = "until it is back" if for_good else f"for {_SECONDS_OF_PATIENCE} s"
                events.warn(f"Lost touch with {step.host}. Trying again {how_long}.")
            elif time.monotonic() > deadline and not for_good:
                raise UserError(
                    f"{error}\nThe run does not need this laptop. "
                    "Run the same command again to go on following it."
                ) from None
            time.sleep(2)
