"""One deploy of a run at a time, by a lock on the chief's host that lasts no longer than this command."""

import getpass
import os
import platform

from tfherd import facts
from tfherd.errors import UserError
from tfherd.facts import RunOnHost
from tfherd.steps.context import HostStep, Step
from tfherd.transport.link import script


def take(step: HostStep) -> None:
    who = f"{getpass.getuser()} on {platform.node()}"
    # This is one of Ansible's workers, so its parent is the playbook.
    answer = step.link.hold(script("take_turn.sh"), step.notebook.path("turn"), os.getppid(), who=who)
    found, name = facts.sections(answer), step.job.name
    if "holder" in found:
        raise UserError(
            f"Another deploy of {name} is under way, by {found['holder']}. Deploy again to attach."
        )
    if "run.json" in found and RunOnHost.parse(found).record.get("launch") != step.found.run.record.get(
        "launch"
    ):
        raise UserError(f"Another deploy has just started {name}. Deploy again to attach.")


def give_up(step: Step) -> None:
    step.notebook.forget("turn")
