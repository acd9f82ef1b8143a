"""End the run: through its keeper, so that the trainer saves, and then whatever is left."""

from tfherd import describe, events, redeploy
from tfherd.errors import UserError
from tfherd.steps import watch
from tfherd.steps.context import HostStep, Step
from tfherd.transport.link import script


def check(step: Step) -> None:
    found = redeploy.standing(step.facts(step.cluster.chief).run)
    left_out = [host for host in step.cluster.task_hosts if host not in step.play_hosts]
    if found.get("state") == "running" and left_out:
        raise UserError(
            f"A run stops on all its hosts, and --limit leaves out {', '.join(left_out)}. Remove it."
        )


def ask_keeper(step: HostStep) -> bool:
    if not step.reached(step.host) or redeploy.standing(step.found.run).get("state") != "running":
        return False
    step.notebook.write("was-running", True)
    if not step.check_mode:
        step.link.run('touch "$run/stop"')
        watch.until_gone(step, "Stopping")
    return True


def sweep(step: HostStep) -> bool:
    """Supervisords that lost their keeper, or never had one because a deploy was cut off."""
    launches = step.found.run.launches if step.reached(step.host) else ()
    if launches and not step.check_mode:
        step.link.run(script("end_supervisors.sh"), launches=" ".join(launches))
    return bool(launches)


def conclude(step: Step) -> None:
    if not step.facts(step.cluster.chief).run.record:
        events.say("Stop", f"Nothing to stop: there is no run named {step.job.name}")
    elif not step.notebook.has("was-running"):
        events.say("Stop", f"Nothing to stop: {describe.headline(watch.record(step))}")
    elif step.check_mode:
        events.say("Stop", f"Would stop {step.job.name}")
    else:
        events.say("Stop", describe.headline(watch.record(step)))
        events.say("", "deploy resumes it; fetch brings the results home")
