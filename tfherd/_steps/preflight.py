"""Check the job and inventory, then look at the hosts."""

from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path

from _tfherd_shared.records import Document
from tfherd._base import events
from tfherd._base.errors import UserError
from tfherd._base.paths import shown
from tfherd._context import inventory_cache
from tfherd._context.needs import Needs
from tfherd._context.options import FACTS, ROLE_VARIABLES, ResolvedInventory
from tfherd._context.state import Request
from tfherd._context.step import HostStep, Step
from tfherd._context.store import Field, Store
from tfherd._hosts import facts, inventory
from tfherd._hosts.facts import SUPPORTED_SYSTEM
from tfherd._hosts.inventory import Cluster
from tfherd._hosts.problems import Problem
from tfherd._job import job_file
from tfherd._job.schema import Job
from tfherd._planning import checks, plan, render
from tfherd._report import status
from tfherd._results import recorded_job
from tfherd._results.checkpoint_choice import names_a_keras_file
from tfherd._steps import _litter, naming
from tfherd._transport import calls as _calls
from tfherd._transport import first_contact, selection
from tfherd._transport.become import Become
from tfherd._transport.link import CommandFailed, Unreachable, script

_DEFAULT_JOBS = (Path("job.yml"), Path("jobs/mnist.yml"))
_LIST_RUNS = '\nsection runs\nls "$home/runs" 2>/dev/null || true'


class _Seen(Store):
    runs = Field[list[str]]()  # by host, if a name was given


def read(step: Step) -> dict[str, object]:
    """Begins the state anew, so that each role acts on the job and the variables that it is given."""
    options, wanted = step.options, step.options.needed()
    step.state.begin()
    step.state.needs.write(wanted)
    step.state.may_be_limited.write(bool(options.limit) or options.is_our_playbook)
    if not wanted.job:
        return nothing_to_do(step.batch[0])
    default = next((path for path in _DEFAULT_JOBS if path.exists()), _DEFAULT_JOBS[0])
    path = Path(options.job or default).expanduser()
    is_by_name = (wanted.only_looks_in or wanted.is_one_off) and job_file._is_a_name(path)
    job = _named(path.name, options.set) if is_by_name else job_file.load(path, options.set)
    if lost := [each.partition("=")[0] for each in options.set_by_the_command if each not in options.set]:
        if not step.state.earlier_roles(job.name).has_told_of_set.exists:
            events.warn(
                f"{job.name}: the playbook's own tfherd_set takes the place of --set {', '.join(lost)}."
            )
        step.state.earlier_roles(job.name).has_told_of_set.write(True)
    job = job.for_export(names_a_keras_file(options.checkpoint)) if wanted.exports else job
    given = options.inventory
    sources = [Path(source) for source in given["inventory_sources"]]
    source_names = ", ".join(shown(source) for source in sources)
    step.state.role_variables.write(given.get("role_variables", {}))
    only_starts = wanted.starts and not wanted.decides_first
    configured = step.state.earlier_roles(job.name).variables_of_configure.get() if only_starts else None
    variables = _with_those_of_configure(given, configured or {})
    cluster = inventory.read(
        source_names, given["groups"], variables, [*ROLE_VARIABLES, *FACTS], given["origins"]
    )
    cluster = plan.fitted(job, cluster)
    _check(job, path, cluster, source_names, wanted, options.checkpoint)
    if strangers := [host for host in step.batch if host not in cluster.hosts]:
        raise UserError(f"{source_names} has no host {strangers[0]}. Run the play on the hosts that train.")
    private = [*selection.inventory_files(sources), *(Path(f).expanduser() for f in given["secret_files"])]
    resume_from = Path(options.resume_from).expanduser().absolute() if options.resume_from else None
    step.state.request.write(
        Request(
            job, cluster, Path.cwd() / "runs", private, resume_from, path.absolute(), options.wait, is_by_name
        )
    )
    inventory_cache.note_inventory(given)
    return {
        "chief": cluster.chief,
        "also_needed": [host for host in needed_hosts(step) if host not in step.batch],
        "has_weights": bool(job._flag_of_weights or resume_from),
        "detached": options.detach and step.earlier_roles.launch.exists,
        "resolves": step.may_be_anywhere and (wanted.is_one_off or wanted.name in ("logs", "shell")),
    }


def _named(name: str, settings: Sequence[str]) -> Job:
    """All that is known of the job until the hosts have told the run's record."""
    document: Document = {}
    for setting in settings:
        job_file._apply(setting, document)
    return recorded_job.revised({}, None, document.get("name", name), {}, [])


def refuse_an_unknown_name(step: Step) -> None:
    """One that neither a host nor runs/ has. It is as likely a job file's, mistyped."""
    seen = {host: _Seen(step.state.folder, host).runs.get() or [] for host in step.all_facts()}
    name, is_taken = step.job.name, naming.Named(step.state.folder).sweep.exists
    names = {each for listed in seen.values() for each in listed}
    is_known = name in names or step.results.folder.is_dir() or is_taken
    if is_known or not (step.request.is_by_name and seen):
        return
    files = [each for each in (f"{name}.yml", f"{name}.yaml", f"jobs/{name}.yml") if Path(each).is_file()]
    near = files or get_close_matches(name, sorted(names), 3)
    cure = f"Did you mean {' or '.join(near)}?" if near else "`tfherd ls` lists the runs."
    problems = filter(None, (step.state.host(host).problem.get() for host in step.cluster.hosts))
    raise UserError(
        "\n".join(
            [
                f"{name}: the hosts that were reached have no run of that name. {cure}",
                "Or is it a job file that is missing? Name a job file, as in jobs/mnist.yml.",
                *map(str, problems),
            ]
        )
    )


def nothing_to_do(host: str) -> dict[str, object]:
    """In place of any step's answer, so that the tasks which ask it are skipped."""
    return {"chief": host, "keeper": host, "also_needed": []} | dict.fromkeys(
        ("has_weights", "test_network", "locks", "again", "resolves"), False
    )


def conclude(step: Step) -> None:
    if messages := step.state.failures().messages(step.batch):
        raise UserError("\n".join(messages))


def needed_hosts(step: Step) -> list[str]:
    """With --limit, the plan is still for the whole cluster, and the run's record is still the chief's."""
    if step.may_be_anywhere:
        return []
    if step.needs.only_looks_in or step.needs.is_one_off:
        return [step.cluster.chief]
    return step.cluster.task_hosts if step.needs.whole_cluster and step.needs.hosts else []


def _with_those_of_configure(
    given: ResolvedInventory, configured: dict[str, Document]
) -> dict[str, Document]:
    """A start is of what was configured, so host variables given to that role alone hold for it too."""
    for host, own in given.get("role_variables", {}).items():
        for name in (name for name in own if configured.get(host, {}).get(name, own[name]) != own[name]):
            raise UserError(
                f"{host}: the roles configure and start are given different {name} values. "
                "Give both the same."
            )
    return {host: own | configured.get(host, {}) for host, own in given["variables"].items()}


def _check(job: Job, path: Path, cluster: Cluster, source_names: str, wanted: Needs, checkpoint: str) -> None:
    """What is wrong whatever the hosts are like."""
    if wanted.is_one_off and not wanted.exports:
        naming.refuse_a_script(job, shown(path), wanted.name, checkpoint)
    if wanted.is_one_off:
        job_file.check_folders(job, path, trains=False)
    elif not wanted.only_looks_in:
        job_file.check_folders(job, path)
        plan.check(job, cluster, source_names)
        if (wanted.all_checks or not wanted.hosts) and (doubt := plan.too_few_ps(job, cluster)):
            events.warn(f"{source_names}: {doubt}")
    system = facts.laptop_system()
    for host in cluster.hosts.values():
        if host.is_laptop and system != SUPPORTED_SYSTEM and wanted.hosts:
            raise UserError(f"{source_names}: {checks.laptop_as_host(host.name, system)}")


def show_plan(step: Step) -> None:
    job = step.job
    unread = step.versions("VERSION" if job.code else None, "VERSION" if job.data else None)
    if job._flag_of_weights:
        unread = replace(unread, weights="VERSION/CHECKPOINT")
    provisional = step.make_plan(unread)
    step.state.plan.write(provisional)
    for number, task in enumerate(provisional.tasks):  # they may come from a vault
        hidden = dict.fromkeys(step.cluster.hosts[task.host].settings.env, "(hidden)")
        provisional.tasks[number] = replace(task, env=task.env | hidden, setup=task.setup and "(hidden)")
    events.output((status.plan_as_json if step.options.json else status.plan_as_text)(provisional))


def probe(step: HostStep) -> None:
    """Notes a failure for the doctor, so that all hosts' problems are told at once."""
    if not step.needs.hosts or (step.needs.is_one_off and not (step.is_chief or step.may_be_anywhere)):
        return
    if step.state.host(step.host).problem.exists:  # a second look would only wait as long again
        return
    try:
        problem = first_contact.watched(step.link_with(), lambda: _look(step))
    except Unreachable as error:
        problem = error.problem
    except CommandFailed as error:
        cure = error.cure or "A host needs a POSIX shell and its basic utilities."
        problem = Problem(step.host, "probe", error.cause.rstrip("."), cure)
    if problem:
        step.state.host(step.host).problem.write(problem)


def _look(step: HostStep) -> Problem | None:
    host, of_the_login = step.cluster.hosts[step.host], {}
    if isinstance(step.connection, Become):
        of_the_login["SSH_CONNECTION"] = step.connection.ssh_connection(host.name)
        if problem := step.connection.problem(host.name):
            return problem
    settings = host.settings
    wants_gpus = settings.gpus and step.job.gpus_per_worker and host.name in step.cluster.workers
    runs_tasks = host.name in step.cluster.task_hosts and not step.needs.only_looks_in
    output = step.link_with(**of_the_login).run(
        script("probe.sh") + _LIST_RUNS * step.request.is_by_name,
        home=settings.home,
        name=step.job.name,
        wants_gpus="yes" if wants_gpus else "no",
        python=settings.python or "",
        data_on_hosts=step.job.data_on_hosts or "",
        brief="yes" if step.needs.only_looks_in else "",
        trying_setup=render._trying(settings.setup if runs_tasks else ""),
        wants_libraries="yes" if runs_tasks and step.job.requirements else "",
        wants_cron="yes" if step.job.resume_after_reboot or step.needs.lists_problems else "",
        skips_python="" if step.publishes_facts else "yes",
        stamps_results="yes" if step.needs.all_histories else "",
    )
    try:
        step.state.host(host.name).facts.write(facts.parse(output, host))
    except facts.Unreadable as error:
        return Problem(host.name, "probe", error.cause, error.cure)
    if step.request.is_by_name:
        _Seen(step.state.folder, host.name).runs.write(facts.sections(output)["runs"].splitlines())
    inventory_cache.note_pipe(host.name, step.connection.pipe)
    if step.found.has_results and _may_resume(step):
        _litter.overlook(step)
        if step.is_chief or (step.may_be_anywhere and step.found.run.record):
            step.learn(model_is_lost=_model_is_lost(step))
    return None


def _may_resume(step: HostStep) -> bool:
    starts_afresh = step.needs.decides_first and step.options.fresh
    return not (step.needs.only_looks_in or step.needs.is_one_off or starts_afresh)


def _model_is_lost(step: HostStep) -> bool:
    try:
        with _calls.to(step.link) as calls:
            return bool(calls("history.model_is_lost"))
    except _calls.NoTools:  # whatever took the tools may have taken the model too
        step.state.host(step.host).has_broken_tools.write(True)
        return not step.link.run('ls -A "$run/model" 2>/dev/null | sed 1q')
