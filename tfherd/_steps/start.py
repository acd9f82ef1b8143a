"""Hand the run to the hosts: a supervisord on each, then the keeper on the chief's."""

import json
import random
import secrets
import time
from collections.abc import Iterator
from dataclasses import replace

from _tfherd_shared.claims import next_ticket
from _tfherd_shared.records import FORMAT, Document, Launch, new_run_id, trial_number
from tfherd._base import events
from tfherd._base.errors import UserError, raise_all
from tfherd._base.paths import shown
from tfherd._context.step import HostStep, Step
from tfherd._context.store import Field, Store
from tfherd._hosts.layout import version_folder
from tfherd._planning import redeploy, render
from tfherd._planning.redeploy import Decision
from tfherd._report import status
from tfherd._results.history import order, origin
from tfherd._steps import (
    _notes,
    _reboots,
    _verify,
    configure,
    folders,
    lock,
    network,
    preflight,
    runtime,
    spares,
    stop,
    watch,
)
from tfherd._transport import tunnel_key
from tfherd._transport.link import script

_MOST_TRIES = 5


class _Starting(Store):
    claim = Field[Document]()
    tries = Field[int]()
    plan_has_moved = Field[bool]()  # since the role configure: by host variables, or ports or GPUs taken
    taken = Field[list[str]]()  # by host: the ports and GPUs that others got first


def decide(step: Step) -> Decision:
    def work_out() -> Decision:
        if step.job.only_tests:
            raise UserError(f"{step.job.name} has mode: testing, so there is nothing to start. Run evaluate.")
        restart, fresh = step.options.restart, step.options.fresh
        if not (fresh or _adopts(step)):
            origin.refuse_another(step.job.name, _claim(step), _claims_in_the_way(step))
        decision = redeploy.decide(
            step.job,
            step.inputs(),
            step.dataset(),
            step.cluster.chief,
            step.all_facts(),
            restart=restart,
            fresh=fresh,
            resume_step=point.step if (point := step.resume_point()) else None,
        )
        left_out = [host for host in step.cluster.task_hosts if host not in step.play_hosts]
        if decision.action == "start" and left_out:
            raise UserError(f"A run must start on all its hosts, but {stop.leaving_out(step, left_out)}")
        held = spares.standing_in(step)
        return replace(decision, reason=spares.reason_to_start(step, held)) if held else decision

    return step.state.decision.once(work_out)


def prepare(step: Step) -> dict[str, bool]:
    decision = decide(step)
    starts = decision.action == "start"
    if starts and not step.check_mode:
        raise_all(problem for host in step.cluster.task_hosts for problem in _lacks(step, host))
    events.say("Start", decision.reason + (" (check mode: not done)" if starts and step.check_mode else ""))
    if step.request.resume_from and not step.resume_point():
        source = shown(step.request.resume_from)
        events.say(
            "",
            f"The run has gone on from {source} already, so --resume-from is ignored. "
            "To start from there again, give the job a new name.",
        )
    if decision.resumes and order.precedes(step.facts(step.cluster.chief).run.record, step.results.record()):
        folder = f"runs/{step.job.name}"
        events.warn(
            f"{folder}/ has a later state of this run than {step.cluster.chief}, and is kept. "
            f"To resume from that later state, deploy with --resume-from {folder}."
        )
    if decision.action == "collect" and step.facts(step.cluster.chief).model_is_lost:
        events.warn(f"{step.cluster.chief}: its model folder has been changed or lost since the run ended.")
    if starts and not (step.resume_point() or step.options.fresh or step.job.sweep):
        spares.warn_of_lost_training(step, decision.resumes)
    if starts:
        spares.warn_of_a_return(step)
        warn_of_open_ports(step)
    if not starts or step.check_mode:
        return {"test_network": False}
    if not (decision.resumes or step.resume_point() or step.options.fresh or step.job.sweep):
        _mention_collected_results(step)
    launch = _launch(step, decision)
    code = step.snapshot("code")
    git = origin.commit_of(step.request.job_file, step.job.code, code.files if code else ())
    launch |= {"secret": secrets.token_hex(24), "tunnel_key": tunnel_key.new(), "git": git}
    step.state.launch.write(launch | _for_the_queue(step, launch["launch"]) if step.is_queued else launch)
    return {
        "test_network": not (network.was_exact(step) or network.has_worked(step))
        and network.prepare(step, step.play_hosts)
    }


def warn_of_open_ports(step: Step) -> None:
    if step.job.allow_from:
        events.warn(
            f"allow_from: every user of {', '.join(step.job.allow_from)} can call the tasks' ports, "
            "unencrypted, and so read and write your files. Hosts behind NAT do not need it for their tasks."
        )


def stop_earlier(step: HostStep) -> bool:
    return _starts(step) and decide(step).stops_first and stop.ask_keeper(step)


def bring_up(step: HostStep) -> bool:
    if not _starts(step):
        return not step.nothing_to_start if step.check_mode else _rejoin(step) | _adopt(step)
    if step.host not in step.cluster.task_hosts:
        stop.sweep(step)
        return False
    if step.found.run.launches or step.found.run.may_come_back:
        stop.sweep(step)
    if step.found.run.launches or decide(step).stops_first:
        _verify.doubt_versions(step)
    if _Starting(step.state.folder).plan_has_moved.exists:
        configure.stage(step)
    only_by_keyword = step.environment.keys() - {*step.job.env, *step.cluster.hosts[step.host].settings.env}
    if only_by_keyword and (lost := render.overridden(sorted(only_by_keyword), step.plan().on(step.host))):
        events.warn(
            f"{step.host}: the tasks do not get {', '.join(lost)} from environment:, Ansible's keyword. "
            "Use tfherd_env."
        )
    runtime.make_sound(step)
    may_be_chief = step.is_chief or (step.job._takes_any_hosts and step.to_finetune())
    for kind in ("code", "data", "weights") if may_be_chief else ("code", "data"):
        folders.make_sound(step, kind)
    launch = json.dumps(step.state.launch.read()).encode()
    with events.bar(f"Starting on {step.host}"):
        said = step.link.tell(launch, f"{script('end_supervisors.sh')}\nlauncher bring-up", launches="")
    taken, notes = said.splitlines()
    if not taken:
        _reboots.add_line(step, step.state.launch.read()["launch"])
    step.learn(has_results=True)
    _notes.tell(step, "Start", json.loads(notes))
    _Starting(step.state.folder, step.host).taken.write(taken.split())
    return not taken


def review(step: Step) -> dict[str, bool]:
    """Jobs deployed at the same moment may plan on the same ports and GPUs. The later plans again."""
    hosts = step.cluster.task_hosts if _starts(step) else []
    taken = {host: found for host in hosts if (found := _Starting(step.state.folder, host).taken.read())}
    if taken:
        tries = (_Starting(step.state.folder).tries.get() or 0) + 1
        _Starting(step.state.folder).tries.write(tries)
        what = "; ".join(f"{host}: {', '.join(found).replace('=', ' ')}" for host, found in taken.items())
        if tries == _MOST_TRIES:
            raise UserError(
                f"Other processes keep taking the ports or GPUs planned for this run ({what}). Deploy again."
            )
        events.say("Start", f"Planning again, since others were quicker to take {what}")
        step.state.plan.forget()
    return {"again": bool(taken)}


def withdraw(step: HostStep) -> None:
    ending = f"{_reboots.forgetting(step)}\n{script('end_supervisors.sh')}"
    step.link.run(ending, launches=step.state.launch.read()["launch"])
    time.sleep(random.uniform(0, 3))  # or two jobs could keep making way for each other
    preflight.probe(step)


def start_keeper(step: HostStep) -> bool:
    if step.check_mode:
        return False
    if _starts(step):
        watch.look(step, after="launcher start-keeper")
        if waiting := step.found.run.record.get("state") == "queued" and step.found.run.record["waiting"]:
            events.say("Queue", status.place_in_the_queue(waiting))
    lock.release(step)
    step.earlier_roles.launch.write(step.found.run.record["launch"])
    events.emit(events.Event("submitted", step.job.name, shown(step.request.job_file)))
    return _starts(step)


def _launch(step: Step, decision: Decision) -> Launch:
    chief, launch = step.facts(step.cluster.chief), secrets.token_hex(8)
    new_id = new_run_id()
    claim = _claim(step)
    if point := step.resume_point():
        version = step.version("weights")
        history = order.of_a_new_history(point.run_id, point.record, launch, new_id)
        return history | {"seed": version, "seeded_with": version, "spare_of": point.spare_of, "claim": claim}
    if not decision.resumes:
        records = (found.history or found.run.record for found in [chief, *step.all_facts().values()])
        before = next(filter(None, records), Launch())
        return order.of_a_new_history(before.get("id"), before, launch, new_id) | {"claim": claim}
    if decision.branches:
        lost = (
            "model folder has been changed or lost"
            if chief.run_id and chief.run.record
            else "id or record is lost"
        )
        events.say("", f"On {step.cluster.chief}, the run's {lost}, so it goes on under the new id {new_id}")
    is_anothers = chief.claim and not origin.is_same(chief.claim["origin"], claim["origin"])
    claim = claim | {"origin": chief.claim["origin"]} if is_anothers and not _adopts(step) else claim
    return order.of_a_resume(chief, launch, new_id if decision.branches else None) | {"claim": claim}


def _for_the_queue(step: Step, launch: str) -> Launch:
    facts = step.all_facts().values()
    waiting = [wish for found in facts for wish in found.other_claims.wishes]
    numbers = [trial_number(step.job.name, name) or 0 for found in facts for name in found.trials]
    sweeps = [found.run.record["sweep"] for found in facts if "sweep" in found.run.record]
    numbers += [trial["number"] for sweep in sweeps for trial in sweep["trials"]]  # some may be cleaned away
    return {"ticket": next_ticket(time.time(), waiting, launch), "first_trial": max(numbers, default=0) + 1}


def _claim(step: Step) -> Document:
    return _Starting(step.state.folder).claim.once(
        lambda: origin.claim(origin.of(step.request.job_file), step.inputs())
    )


def _claims_in_the_way(step: Step) -> dict[str, Document]:
    """A start replaces the run on the hosts of its tasks, and ends it on any other."""
    hosts = [step.cluster.chief, *step.all_facts()]
    found = {host: step.facts(host) for host in hosts if step.reached(host)}
    return {
        host: each.claim
        for host, each in found.items()
        if host in step.cluster.task_hosts or each.run.launches
    }


def _rejoin(step: HostStep) -> bool:
    """A host that was rebooted, and has no cron or none that has run yet."""
    is_wanted = step.job._outlives_hosts and step.host in step.cluster.task_hosts
    if not (is_wanted and decide(step).action == "attach") or step.found.run.launches:
        return False
    if not (step.found.run.may_come_back and _reboots.come_back(step) and watch.look(step).launches):
        events.warn(f"{step.host} is not taking part in the run at present. Deploy with --restart to add it.")
        return False
    events.say("", f"{step.host} is back, and joins the run again")
    return True


def _adopts(step: Step) -> bool:
    return step.start_options.adopt


def _adopt(step: HostStep) -> bool:
    """Without a start, which would migrate the run."""
    claim, before = _claim(step), step.found.claim
    if not step.found.has_results or (before and not (_adopts(step) and before["origin"] != claim["origin"])):
        return False
    writing = 'mkdir -p "$run/.tfherd"; cd "$run/.tfherd"; cat >"origin.$host"; mv "origin.$host" origin.json'
    step.link.tell(json.dumps({"format": FORMAT, **claim}).encode(), writing)
    return True


def _mention_collected_results(step: Step) -> None:
    if (step.results.folder / "model/checkpoint").exists():
        folder = f"runs/{step.job.name}"
        events.say(
            "",
            f"{step.cluster.chief} has no checkpoint; to resume from the fetched one, use --resume-from "
            f"{folder}",
        )


def _starts(step: Step) -> bool:
    return step.state.launch.exists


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
        if step.earlier_roles.configured.get() == origin.claim({}, step.inputs()):
            _Starting(step.state.folder).plan_has_moved.write(True)
        else:
            roles.append("configure")
    if roles:
        yield f"{host}: it is not up to date. Run these roles first: {', '.join(roles)}."
