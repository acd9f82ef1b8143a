"""One deploy or clean of a run at a time, by a lock on the chief's host that ends with this command."""

import getpass
import os
import platform
import secrets
import time
from pathlib import Path

from tfherd._base.errors import UserError
from tfherd._context.step import HostStep, Step
from tfherd._context.store import Field, Store
from tfherd._hosts import facts
from tfherd._hosts.facts import RunOnHost
from tfherd._transport.link import script

_CLEANING = " (clean)"
_SECONDS_TO_LET_GO = 3


class _Held(Store):
    token = Field[Path]()  # the lock lasts as long as that file does


class _Playbook(Store):
    mark = Field[str]()  # by which later roles, and hosts that share a home, know our lock


def acquire(step: HostStep) -> None:
    who = f"{getpass.getuser()} on {platform.node()}" + (_CLEANING if step.needs.cleans else "")
    # A new name each time, or an earlier role's holder could take it for its own and never let go.
    token = step.state.folder / f"lock-{secrets.token_hex(8)}"
    _Held(step.state.folder).token.write(token)
    # This is one of Ansible's workers, so its parent is the playbook.
    answer = step.link.hold(script("deploy_lock.sh"), token, os.getppid(), who=who, mark=_mark(step))
    found, name = facts.sections(answer), step.job.name
    _refuse_beside(step, found)
    if "run.json" in found:
        now, before = RunOnHost.parse(found).record, step.found.run.record
        if now.get("launch") != before.get("launch"):
            what = f"Another deploy has just started {name}" if now else f"{name} has just been cleaned"
            raise UserError(f"{what}. {_cure(step)}")


def refuse_beside_a_deploy(step: HostStep) -> None:
    """Another inventory may make this host the chief. Hosts that share a home see our own lock."""
    answer = step.link.run(script("deploy_lock.sh"), only_looks="yes", mark=_mark(step))
    _refuse_beside(step, facts.sections(answer))


def _mark(step: Step) -> str:
    return _Playbook(step.earlier_roles.folder).mark.once(lambda: secrets.token_hex(8))


def _refuse_beside(step: Step, found: dict[str, str]) -> None:
    if "holder" in found:
        deploy = "A deploy" if step.needs.cleans else "Another deploy"
        what = "A clean" if found["holder"].endswith(_CLEANING) else deploy
        holder = found["holder"].removesuffix(_CLEANING)
        raise UserError(f"{what} of {step.job.name} is under way, by {holder}. {_cure(step)}")


def _cure(step: Step) -> str:
    return (
        "Nothing was removed."
        if step.needs.cleans
        else "Wait for it to finish, then deploy again to follow the run or to start it."
    )


def release(step: Step) -> None:
    if token := _Held(step.state.folder).token.get():
        token.unlink(missing_ok=True)


def release_and_wait(step: Step) -> None:
    """So that nothing of ours is left on the host when the command ends."""
    token = _Held(step.state.folder).token.get()
    if not (token and token.exists()):
        return
    deadline = time.monotonic() + _SECONDS_TO_LET_GO
    release(step)
    while not os.path.exists(f"{token}.ended") and time.monotonic() < deadline:
        time.sleep(0.02)
