"""Hand the run to the hosts: a supervisord on each, then the keeper on the chief's."""

import json
import random
import secrets
import time
from collections.abc import Iterator

from tfherd import events, redeploy, render
from tfherd.errors import UserError, raise_all
from tfherd.facts import Document
from tfherd.layout import version_folder
from tfherd.redeploy import Decision
from tfherd.results import move_aside
from tfherd.steps import network, preflight, runtime, stop, turn, watch
from tfherd.steps.context import HostStep, Step
from tfherd.transport.link import script

_MOST_TRIES = 5


def decide(step: Step) -> Decision:
    def work_out() -> Decision:
        if step.job.only_tests:
            raise UserError(f"{step.job.name} has mode: testing, so there is nothing to start. Run evaluate.")
        restart, fresh = step.arguments["restart"], step.arguments["fresh"]
        decision = redeploy.decide(
            step.job,
            step.inputs(),
            step.dataset(),
            step.cluster.chief,
            step.all_facts(),
            restart=restart,
            fresh=fresh,
            seed_step=seed.step if (seed := step.seed()) else None,
        )
        left_out = [host for host in step.cluster.task_hosts if host not in step.play_hosts]
        if decision.action == "start" and left_out:
            raise UserError(
                f"A run starts on all its hosts, and --limit leaves out {', '.join(left_out)}. Remove it."
            )
        return decision

    return step.notebook.once("decision", work_out)


def prepare(step: Step) -> dict[str, bool]:
    decision = decide(step)
    starts = decision.action == "start"
    if starts and not step.check_mode:
        raise_all(problem for host in step.cluster.task_hosts for problem in _lacks(step, host))
    events.say("Start", decision.reason + (" (check mode: not done)" if starts and step.check_mode else ""))
    if not starts or step.check_mode:
        return {"test_network": False}
    new_id = f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"
    chief = step.facts(step.cluster.chief)
    run_id = chief.run.record.get("id", chief.run_id) if decision.resumes else new_id
    if seed := step.seed():
        run_id = seed.run_id
        logs = step.results.folder / "logs"
        if step.results.run_id() == run_id and logs.exists():  # the new chief's would replace them
            move_aside(logs, f"until-step-{seed.step}" if seed.step else "earlier")
    elif not decision.resumes and not step.arguments["fresh"]:
        _mention_collected_results(step)
    step.notebook.write(
        "launch", {"id": run_id, "launch": secrets.token_hex(8), "secret": secrets.token_hex(24)}
    )
    return {
        "test_network": not (network.was_exact(step) or network.has_worked(step))
        and network.prepare(step, step.play_hosts)
    }


def stop_earlier(step: HostStep) -> bool:
    return _starts(step) and decide(step).stops_first and stop.ask_keeper(step)


def bring_up(step: HostStep) -> bool:
    if not _starts(step):
        return step.check_mode and not step.nothing_to_start
    if step.host not in step.cluster.task_hosts:
        stop.sweep(step)
        return False
    launch: Document = step.notebook.read("launch")
    launch |= {"seed": step.version("weights")} if step.is_chief and step.seed() else {}
    body, earlier = f"{script('end_supervisors.sh')}\nlauncher bring-up", " ".join(step.found.run.launches)
    taken = step.link.tell(json.dumps(launch).encode(), body, launches=earlier).split()
    step.notebook.write(f"taken-{step.host}", taken)
    return not taken


def review(step: Step) -> dict[str, bool]:
    """Jobs deployed at the same moment may plan on the same ports and GPUs. The later plans again."""
    hosts = step.cluster.task_hosts if _starts(step) else []
    taken = {host: found for host in hosts if (found := step.notebook.read(f"taken-{host}"))}
    if taken:
        tries = step.notebook.once("tries", lambda: 0) + 1
        step.notebook.write("tries", tries)
        what = "; ".join(f"{host}: {', '.join(found).replace('=', ' ')}" for host, found in taken.items())
        if tries == _MOST_TRIES:
            raise UserError(f"Others keep taking what was planned for this run ({what}). Deploy again.")
        events.say("Start", f"Planning again, since others were quicker to take {what}")
        step.notebook.forget("plan")
    return {"again": bool(taken)}


def withdraw(step: HostStep) -> None:
    step.link.run(script("end_supervisors.sh"), launches=step.notebook.read("launch")["launch"])
    time.sleep(random.uniform(0, 3))  # or two jobs could keep making way for each other
    preflight.probe(step)


def start_keeper(step: HostStep) -> bool:
    if step.check_mode:
        return False
    if _starts(step):
        watch.look(step, after="launcher start-keeper")
    turn.give_up(step)
    events.emit(events.Event("submitted"))
    return _starts(step)


def _mention_collected_results(step: Step) -> None:
    if (step.results.folder / "model/checkpoint").exists():
        folder = f"runs/{step.job.name}"
        events.say(
            "", f"{step.cluster.chief} has no checkpoint; --resume-from {folder} would go on from that one"
        )


def _starts(step: Step) -> bool:
    return step.notebook.has("launch")


def _lacks(step: Step, host: str) -> Iterator[str]:
    found = step.facts(host)
    roles = ["runtime"] if runtime.missing_layers(step, host) else []
    shipped_by = {
        "code": "code",
        "data": "data",
        **({"weights": "data"} if host == step.cluster.chief else {}),
    }
    for kind, role in shipped_by.items():
        version = step.version(kind)
        if (
            version
            and version_folder(step.job.name, kind, version) not in found.folders
            and role not in roles
        ):
            roles.append(role)
    if render.host_files(step.job, step.plan(), step.inputs(), host)["digest"] != found.staged:
        roles.append("configure")
    if roles:
        yield f"{host}: it is not up to date. Run these roles first: {', '.join(roles)}."
