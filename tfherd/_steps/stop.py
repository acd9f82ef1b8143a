"""End the run: through its keeper, so that the trainer saves, and then whatever is left."""

from _tfherd_shared.records import is_live
from tfherd._base import events
from tfherd._base.errors import UserError
from tfherd._context.step import HostStep, Step
from tfherd._context.store import Field, Store
from tfherd._planning import redeploy
from tfherd._report import status
from tfherd._steps import _reboots, watch
from tfherd._transport.link import script


class _Stopping(Store):
    keeper_host = Field[str]()  # if the run was running


def check(step: Step) -> None:
    left_out = [host for host in step.cluster.task_hosts if host not in step.play_hosts]
    if (
        left_out
        and not step.job._takes_any_hosts
        and any(found.run.launches for found in step.all_facts().values())
    ):
        raise UserError(f"A run must stop on all its hosts, but {leaving_out(step, left_out)}")


def leaving_out(step: Step, hosts: list[str]) -> str:
    if step.state.may_be_limited.get():
        return f"--limit leaves out {', '.join(hosts)}. Remove --limit."
    return (
        f"this play leaves out {', '.join(hosts)}. "
        "Check the play's `hosts:` and `serial:`, and whether an earlier task failed there."
    )


def ask_keeper(step: HostStep) -> bool:
    if not step.reached(step.host) or not is_live(redeploy.standing(step.found.run)):
        return False
    keeper = step.cluster.keeper
    is_awaited = redeploy.is_expected_back(step.found.run)
    if (step.may_be_anywhere or is_awaited) and keeper != step.host and keeper in step.play_hosts:
        return False  # one request is enough, and the keeper's host is the last to end
    _Stopping(step.state.folder).keeper_host.write(step.host)
    if not step.check_mode:
        step.link.run('touch "$run/stop"')
        if is_awaited:  # only the keeper can end its record, and run on_end
            _reboots.come_back(step)
            watch.look(step, after=_reboots.forgetting(step))
        watch.until_gone(step, "Stopping")
    return True


def sweep(step: HostStep) -> bool:
    """Supervisords that lost their keeper, or never had one because a deploy was cut off."""
    launches = step.found.run.launches if step.reached(step.host) else ()
    if step.reached(step.host) and (step.found.has_run or step.needs.only_looks_in) and not step.check_mode:
        forgetting = _reboots.forgetting(step, (step.state.launch.get() or {}).get("launch"))
        step.link.run(f"{forgetting}\n{script('end_supervisors.sh')}", launches=" ".join(launches))
    return bool(launches)


def conclude(step: Step) -> None:
    """The run may have another chief than this inventory's."""
    keeper_host = _Stopping(step.state.folder).keeper_host.get()
    step.earlier_roles.launch.forget()  # so that collecting it is no failure
    if not step.reached(step.cluster.chief) and not keeper_host:
        rest = (
            "Run stop again when it is back."
            if step.job._outlives_hosts or step.request.is_by_name
            else "If that host is up, its own tasks stop within a few minutes."
        )
        raise UserError(
            f"{step.cluster.chief}: it was not reached, so the run was stopped only on the other hosts. "
            + rest
        )
    if not keeper_host:
        holder = step.host_with_the_record()
        last = redeploy.standing(step.facts(holder).run) if holder else None
        why = status.headline(last) if last else f"there is no run named {step.job.name}"
        events.say("Stop", f"Nothing to stop: {why}")
    elif step.check_mode:
        events.say("Stop", f"Would stop {step.job.name}")
    else:
        later = redeploy.gone_on_from_its_spare(step.facts(keeper_host).run.record, step.all_facts())
        last = redeploy.standing(step.facts(next(later, keeper_host)).run)
        events.say("Stop", status.headline(last))
        events.say(
            "",
            "Its sweep goes on without it"
            if "trial" in last
            else "deploy resumes it; fetch brings the results home",
        )
