"""Judge what the probe found: all problems of all hosts at once."""

import json
from dataclasses import asdict, replace

from _tfherd_shared import placement
from _tfherd_shared.records import Document
from tfherd._base import events, wording
from tfherd._base.errors import UserError
from tfherd._context.step import Step
from tfherd._context.store import Field, Store
from tfherd._hosts.layout import version_folder
from tfherd._hosts.problems import Problem, raise_blocking
from tfherd._planning import candidates, checks, gpus, redeploy
from tfherd._report import status
from tfherd._runtime import layers
from tfherd._steps import _settling, network, preflight, runtime, spares, start


class _Examined(Store):
    problems = Field[list[Problem]]()


def examine(step: Step) -> dict[str, object]:
    needs = step.needs
    if not needs.hosts:
        return preflight.nothing_to_do(step.batch[0])
    if needs.checks_devices and not step.job._has_tensorflow:
        raise UserError(
            f"--train checks TensorFlow, and the job has runtime: {step.job.runtime}. Leave out --train."
        )
    step.state.start_options.write(step.options)
    unreached = list(filter(None, (step.state.host(host).problem.get() for host in step.cluster.hosts)))
    _note_skipped_hosts(step, [found.host for found in unreached])
    _settling.locate(step)
    preflight.refuse_an_unknown_name(step)
    spares.stand_in(step)
    if needs.only_looks_in and not needs.any_host_will_do:
        spares.warn_of_former_chiefs(step)
    if holder := spares.host_to_resume_from(step):  # this step is then run again
        return preflight.nothing_to_do(step.batch[0]) | {"spare_on": holder}
    chooses_hosts = _chooses_hosts(step)
    needed = [step.cluster.chief] if needs.only_looks_in or needs.is_one_off else step.play_hosts
    if needs.any_host_will_do and step.all_facts():
        needed = []  # what can be reached is freed
    # A host that is not needed is worth a warning, no more.
    problems = [replace(found, blocks=found.host in needed) for found in unreached]
    if needs.only_looks_in and step.job.resume_after_reboot and not needs.any_host_will_do:
        expected = " If it is only rebooting, a run that was under way is expected back with it."
        problems = [replace(found, cure=found.cure + expected * found.blocks) for found in problems]
    if chooses_hosts:
        problems, unreached = _settling.leave_out(step, problems), []
        needed = step.play_hosts
    if needs.decides_first and not unreached:
        start.decide(step)  # which may refuse, before anything is shipped

    if step.needs.only_looks_in and step.reached(step.cluster.chief) and not spares.standing_in(step):
        recorded = [task["host"] for task in step.facts(step.cluster.chief).run.record.get("tasks", [])]
        if unlisted := [host for host in dict.fromkeys(recorded) if host not in step.cluster.hosts]:
            events.warn(
                f"The run also has tasks on {', '.join(unlisted)}. Add them to the inventory to reach those."
            )

    test_network = False
    if not step.needs.only_looks_in and not step.nothing_to_start:
        reached = [host for host in needed if step.reached(host)]
        found = [problem for host in reached for problem in checks.of_host(_case(step, host))]
        if needs.all_checks:
            step.snapshot("weights")  # which may refuse, before anything is shipped
        if needs.all_checks or chooses_hosts:
            found += [each for each in _gpu_problems(step) if each.host in reached]
        if needs.all_checks:
            found += [each for each in step.addresses().problems() if each.host in reached]
        problems += _settling.leave_out(step, found) if chooses_hosts else found
        reached = [host for host in reached if host in step.play_hosts]
        if chooses_hosts and needs.whole_cluster:
            _settling.choose_where_to_resume(step)
            _refuse_without_room(step, problems)
        if needs.all_checks:
            unusable = {found.host for found in problems if found.check in ("architecture", "glibc", "home")}
            is_known = needs.decides_first and network.has_worked(step)
            test_network = not is_known and network.prepare(
                step, [host for host in reached if host not in unusable]
            )
    _Examined(step.state.folder).problems.write(problems)
    changes = (needs.starts and not step.nothing_to_start) or (
        needs.cleans and step.reached(step.cluster.chief)
    )
    locks = changes and not step.check_mode
    return {
        "test_network": test_network,
        "locks": locks,
        "chief": step.cluster.chief,
        "keeper": step.cluster.keeper,
        "may_be_anywhere": step.may_be_anywhere,
        "resumes_a_spare": bool(spares.standing_in(step)),
    }


def _chooses_hosts(step: Step) -> bool:
    if step.needs.only_looks_in or step.needs.is_one_off:
        return False
    return step.job._takes_any_hosts or bool(step.job.min_workers) or _may_only_attach(step)


def _may_only_attach(step: Step) -> bool:
    """To a run that waits for the hosts which are down."""
    options, chief = step.start_options, step.cluster.chief
    if not (step.needs.decides_first and step.reached(chief)) or options.restart or options.fresh:
        return False
    return redeploy.outlasts_reboots(redeploy.standing(step.facts(chief).run))


def _gpu_problems(step: Step) -> list[Problem]:
    found = step.facts_or_guesses()
    if step.request.waits or step.job._takes_any_hosts or step.job.min_workers:
        return candidates.problems(step.job, step.cluster, found)
    return gpus.choose(step.job, step.cluster, found)[1]


def _refuse_without_room(step: Step, problems: list[Problem]) -> None:
    chief, left_out = step.planned_chief(), step.state.left_out.get() or ()
    why = [str(problem) for problem in problems if problem.host in left_out]
    candidates.refuse_what_never_fits(step.job, step.demand(), chief, why)
    if step.needs.starts and not (step.request.waits or step.job.sweep):
        if chief and not step.resume_point() and step.facts(chief).run.record.get("has_results") is False:
            chief = None  # the keeper will let it go
        candidates.refuse_what_must_wait(step.job, step.demand(), step.all_facts(), chief)


def _note_skipped_hosts(step: Step, unreached: list[str]) -> None:
    """Nothing may wait for a host that a `when` keeps the role from."""
    skipped = [host for host in step.batch if not step.reached(host) and host not in unreached]
    if needed := [host for host in preflight.needed_hosts(step) if host in skipped]:
        raise UserError(
            f"{needed[0]}: the role is skipped there, and {step.job.name} needs that host. "
            "Run the role there too."
        )
    step.state.skipped_hosts.write(skipped)


def all_problems(step: Step) -> list[Problem]:
    return [*_Examined(step.state.folder).problems.read(), *network.problems(step)]


def judge(step: Step) -> None:
    if step.needs.hosts and not step.needs.checks_devices:  # whose report comes last, and tells all
        warnings = _leave_out_the_cut_off(step) if _chooses_hosts(step) else []
        tell(step, [*all_problems(step), *warnings], {})


def _leave_out_the_cut_off(step: Step) -> list[Problem]:
    """Unless the run needs them: then the network's own problems say more."""
    cut_off = network._cut_off(step)
    others = {*step.play_hosts} - {problem.host for problem in cut_off}
    if not (cut_off and placement.could_fit(step.demand(), others, step.planned_chief())):
        return []
    warnings = _settling.leave_out(step, cut_off)
    _refuse_without_room(step, warnings)
    return warnings


def tell(step: Step, found: list[Problem], more: Document) -> None:
    """Fails if any of them blocks. `more` goes into the JSON."""
    needs, order = step.needs, list(step.cluster.hosts)
    found = sorted(found, key=lambda problem: order.index(problem.host))
    without_cron = [problem.host for problem in found if problem.check == "cron"]
    if not step.job.resume_after_reboot:
        found = [problem for problem in found if problem.check != "cron"]
    blocking = [problem for problem in found if problem.blocks]
    if needs.lists_problems and step.options.json:
        listed = [asdict(problem) for problem in found]
        events.output(json.dumps({"ok": not blocking, "problems": listed, **more}, indent=2))
        if blocking:
            raise UserError(f"Found {wording.counted(len(blocking), 'problem')}.")
        return
    for problem in found:
        if not problem.blocks and (problem.check != "ports" or not needs.decides_first):
            events.warn(str(problem))
    if needs.lists_problems:
        start.warn_of_open_ports(step)
    if len(blocking) > 1:
        raise UserError("\n  ".join([f"{len(blocking)} problems on the hosts:", *map(str, blocking)]))
    raise_blocking(blocking)

    if needs.all_checks:
        hosts = wording.counted(len(step.play_hosts), "host")
        state = "reached" if step.nothing_to_start else "ready"
        events.say("Check", f"{step.job.name}: job and inventory are valid; {hosts} {state}")
        if without_cron and not step.job.resume_after_reboot:
            events.say(
                "", f"{', '.join(without_cron)}: no cron that works; only resume_after_reboot needs one"
            )
        if not step.nothing_to_start:
            events.say("Plan", status.task_counts(step.plan()))


def _case(step: Step, host: str) -> checks.Case:
    found, room_for = step.facts(host), step.needs.room_for
    least = most = 0
    if "runtime" in room_for:
        least = most = sum(layers.room_needed(layer) for layer in runtime.missing_layers(step, host))
    # The tasks work in a copy of the code, and a script in one of the data, which may be a reflink.
    for kind, copies in (("code", 2), ("data", 1 + step.job._copies_data)):
        version = step.version(kind) if kind in room_for else None
        if version and version_folder(step.job.name, kind, version) not in found.folders:
            most += copies * step.size(kind)
            least += 0 if found.versions_of(kind) else step.size(kind) * (copies if kind == "code" else 1)
    required = runtime._of_requirements(step, host) if "runtime" in room_for else None
    return checks.Case(
        step.job, step.cluster.hosts[host], found, host in step.cluster.task_hosts, least, most, required
    )
