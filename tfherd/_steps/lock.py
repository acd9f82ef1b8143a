"""One deploy or clean of a run at a time, by a lock on the chief's host that ends with this command."""

import getpass
import os
import platform
import secrets
import time

from tfherd._base.errors import UserError
from tfherd._context.step import HostStep, Step
from tfherd._hosts import facts
from tfherd._hosts.facts import RunOnHost
from tfherd._transport.link import script

_CLEANING = " (clean)"
_SECONDS_TO_LET_GO = 3


def acquire(step: HostStep) -> None:
    who = f"{getpass.getuser()} on {platform.node()}" + (_CLEANING if step.request.purpose == "clean" else "")
    # This is one of Ansible's workers, so its parent is the playbook.
    mark = step.notebook.once("lock-mark", lambda: secrets.token_hex(8))
    answer = step.link.hold(
        script("deploy_lock.sh"), step.notebook.path("lock"), os.getppid(), who=who, mark=mark
    )
    found, name = facts.sections(answer), step.job.name
    _refuse_beside(step, found)
    if "run.json" in found:
        now, before = RunOnHost.parse(found).record, step.found.run.record
        if now.get("launch") != before.get("launch"):
            what = f"Another deploy has just started {name}" if now else f"{name} has just been cleaned"
            raise UserError(f"{what}. {_cure(step)}")


def refuse_beside_a_deploy(step: HostStep) -> None:
    """Another inventory may make this host the chief. Hosts that share a home see our own lock."""
    ours = step.notebook.read("lock-mark") if step.notebook.has("lock-mark") else ""
    _refuse_beside(step, facts.sections(step.link.run(script("deploy_lock.sh"), only_looks="yes", mark=ours)))


def _refuse_beside(step: Step, found: dict[str, str]) -> None:
    if "holder" in found:
        deploy = "A deploy" if step.request.purpose == "clean" else "Another deploy"
        what = "A clean" if found["holder"].endswith(_CLEANING) else deploy
        holder = found["holder"].removesuffix(_CLEANING)
        raise UserError(f"{what} of {step.job.name} is under way, by {holder}. {_cure(step)}")


def _cure(step: Step) -> str:
    return (
        "Nothing was removed."
        if step.request.purpose == "clean"
        else "Deploy again to attach, or to start it."
    )


def release(step: Step) -> None:
    step.notebook.forget("lock")


def release_and_wait(step: Step) -> None:
    """So that nothing of ours is left on the host when the command ends."""
    deadline = time.monotonic() + _SECONDS_TO_LET_GO * step.notebook.has("lock")
    release(step)
    while not step.notebook.has("lock.ended") and time.monotonic() < deadline:
        time.sleep(0.02)
