"""Follow the run on the chief's host."""

import json
import time

from tfherd import describe, events, facts, redeploy
from tfherd.errors import UserError
from tfherd.facts import Document, RunOnHost
from tfherd.steps.context import HostStep, Step
from tfherd.transport.link import Unreachable

_SECONDS_BETWEEN_LOOKS = 0.5
_SECONDS_OF_PATIENCE = 120


def record(step: Step) -> Document:
    """The run's record, as last seen."""
    chief = step.cluster.chief
    found = redeploy.standing(step.facts(chief).run)
    if not found:
        raise UserError(
            f"{chief}: there is no run named {step.job.name} in {step.facts(chief).home}. Deploy it first."
        )
    return found


def look(step: HostStep) -> RunOnHost:
    run = RunOnHost.parse(facts.sections(step.link.run("show_run")))
    step.learn(run=run)
    return run


def show_status(step: Step) -> None:
    found = record(step)
    events.output(json.dumps(found, indent=2) if step.arguments["json"] else describe.status(found))


def follow(step: HostStep) -> None:
    if not step.is_chief or step.check_mode:
        return
    if record(step)["launch"] in step.found.run.launches:
        events.emit(events.Event("submitted"))
        until_gone(step, "Training")
    if step.request.purpose == "watch":
        events.say("Run", describe.headline(record(step)))


def until_gone(step: HostStep, label: str) -> None:
    """Until this host's supervisord, the run's last process, has exited."""
    run = step.found.run
    launch, told = run.record["launch"], run.record["restarts"]
    with events.bar(label) as update:
        while launch in run.launches:
            now = run.record
            total = now.get("max_steps") if "loss" in now["metrics"] else None
            update(now["global_step"], total, describe.progress(now))
            if now["restarts"] > told and now["fault"]:
                told = now["restarts"]
                events.warn(f"{now['fault']['cause']}. Restart {told} of {now['job']['restarts']}.")
            time.sleep(_SECONDS_BETWEEN_LOOKS)
            run = _look_patiently(step)
            if run.record.get("launch") != launch:
                raise UserError(
                    f"Another deploy has restarted {step.job.name}. Deploy again to attach to it."
                )


def _look_patiently(step: HostStep) -> RunOnHost:
    deadline = None
    while True:
        try:
            return look(step)
        except Unreachable as error:
            if deadline is None:
                deadline = time.monotonic() + _SECONDS_OF_PATIENCE
                events.warn(f"Lost touch with {step.host}. Trying again for {_SECONDS_OF_PATIENCE} s.")
            elif time.monotonic() > deadline:
                raise UserError(
                    f"{error}\nThe run does not need this laptop. Deploy again to attach."
                ) from None
            time.sleep(2)
