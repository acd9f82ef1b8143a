"""Remove a run from the hosts, and if asked the runtimes that no run uses."""

from collections.abc import Iterator

from tfherd import events, redeploy, wording
from tfherd.errors import UserError, raise_all
from tfherd.steps import stop
from tfherd.steps.context import HostStep, Step
from tfherd.transport.link import script

_FORCE = "--force deletes it all the same."


def look(step: HostStep) -> None:
    """Only the chief's model_dir is ever collected, and a script may have saved elsewhere."""
    may_hold_some = step.reached(step.host) and (step.found.run.record or step.job.command)
    strays = step.link.run(script("strays.sh")).splitlines() if may_hold_some else []
    step.notebook.write(f"strays-{step.host}", strays)


def check(step: Step) -> None:
    stop.check(step)
    if not step.arguments["force"]:
        hosts = [host for host in dict.fromkeys([step.cluster.chief, *step.play_hosts]) if step.reached(host)]
        # Hosts that share a home all see the same results.
        by_run = {step.facts(host).run.record.get("id", host): host for host in reversed(hosts)}
        raise_all(problem for host in reversed(by_run.values()) for problem in _objections(step, host))


def remove(step: HostStep) -> bool:
    if not step.reached(step.host):
        step.report("Clean", "not reached, so left as it is")
        return False
    stop.sweep(step)
    how = {
        "pretend": "yes" if step.check_mode else "",
        "runtimes": "yes" if step.arguments["runtimes"] else "",
    }
    removed = [line.split() for line in step.link.run(script("clean.sh"), **how).splitlines()]
    layers = [
        name.removeprefix("layers/").rpartition("-")[0] for _, name in removed if name.startswith("layers/")
    ]
    what = [f"the run {step.job.name}"] if len(removed) > len(layers) else []
    what += [f"the unused {'layer' if len(layers) == 1 else 'layers'} {', '.join(layers)}"] if layers else []
    size = wording.size(1024 * sum(int(kibibytes) for kibibytes, _ in removed))
    verb = "would remove" if step.check_mode else "removed"
    step.report("Clean", f"{verb} {' and '.join(what)} ({size})" if what else "nothing to remove")
    return bool(what)


def conclude(step: Step) -> None:
    if not step.reached(step.cluster.chief):
        raise UserError(
            f"{step.cluster.chief}: it was not reached, and keeps the run. Run clean when it is back."
        )
    if step.results.folder.exists() and not step.check_mode:
        events.say("", f"The results on this machine, in runs/{step.job.name}/, are kept")


def _objections(step: Step, host: str) -> Iterator[str]:
    name, found = step.job.name, step.facts(host)
    if redeploy.standing(found.run).get("state") == "running":
        yield f"{host}: {name} is running. Run stop and fetch first; {_FORCE}"
        return
    if found.run.launches and not step.reached(step.cluster.chief):
        yield f"{host}: {name} is running there, and its chief was not reached. Run stop first; {_FORCE}"
    if found.never_collected:
        how = "" if host == step.cluster.chief else f", with {host} as the first of the workers"
        which = name if "." in found.never_collected else f"an earlier run of {name}"
        yield f"{host}: the results of {which} were never collected. Run fetch first{how}; {_FORCE}"
    if strays := step.notebook.once(f"strays-{host}", lambda: list[str]()):
        whose = "its" if found.run.record else "the chief's"
        yield (
            f"{host}: the job wrote files outside {whose} model_dir, which are never collected: "
            f"{', '.join(strays[:3])}{', ...' if strays[3:] else ''} in {found.home}/runs/{name}/work. "
            f"Copy what you need; {_FORCE}"
        )
