"""Check the job and inventory, then look at the hosts."""

from dataclasses import replace
from pathlib import Path

from tfherd._base import events
from tfherd._base.errors import UserError, suggest
from tfherd._base.paths import ROLES, shown
from tfherd._context import inventory_cache
from tfherd._context.step import HostStep, Request, Step
from tfherd._hosts import facts, inventory
from tfherd._hosts.facts import SUPPORTED_SYSTEM
from tfherd._hosts.problems import Problem
from tfherd._job import job_file
from tfherd._planning import checks, plan
from tfherd._report import status
from tfherd._transport import calls as _calls
from tfherd._transport import selection
from tfherd._transport.link import Link, Unreachable, script

# The roles' own variables. Every other tfherd_* variable must be a host setting.
ROLE_VARIABLES = [
    f"tfherd_{name}"
    for name in (
        *("job", "set", "role", "json", "restart", "fresh", "resume_from", "adopt", "relay", "detach"),
        *("task", "tail", "follow", "events_only", "all", "force", "runtimes"),
        *("checkpoint", "split", "files"),
        *("format", "inputs", "outputs", "examples", "samples", "tolerance"),
    )
]
_DEFAULT_JOBS = (Path("job.yml"), Path("jobs/mnist.yml"))


def read(step: Step) -> dict[str, object]:
    """Besides the role's arguments, the action hands this step Ansible's view of the inventory."""
    given = step.arguments
    step.notebook.clear()
    default = next((path for path in _DEFAULT_JOBS if path.exists()), _DEFAULT_JOBS[0])
    path = Path(given["job"] or default).expanduser()
    job = job_file.load(path, given["set"])
    if given["purpose"] == "export":
        job = job.for_export()
    sources = [Path(source) for source in given["inventory_sources"]]
    source_names = ", ".join(shown(source) for source in sources)
    cluster = inventory.read(
        source_names, given["groups"], given["variables"], ROLE_VARIABLES, given["origins"]
    )
    private = [*selection.inventory_files(sources), *(Path(f).expanduser() for f in given["secret_files"])]
    request = Request(
        _purpose(given["purpose"], given["run_tags"], given["skip_tags"]),
        job,
        cluster,
        Path.cwd() / "runs",
        private,
        Path(given["resume_from"]).expanduser().absolute() if given.get("resume_from") else None,
        path.absolute(),
    )
    if request.purpose in ("evaluate", "predict") and not job.built_in:
        raise UserError(
            f"{shown(path)}: {request.purpose} is for the built-in trainer, and this job has a command. "
            "Use your script's own way to test."
        )
    if request.is_one_off:
        job_file.check_folders(job, path, trains=False)
    elif not request.only_looks_in:
        job_file.check_folders(job, path)
        plan.check(job, cluster, source_names)
        if request.purpose in ("plan", "doctor", "deploy") and (doubt := plan.too_few_ps(job, cluster)):
            events.warn(f"{source_names}: {doubt}")
    system = facts.laptop_system()
    for host in cluster.hosts.values():
        if host.is_laptop and system != SUPPORTED_SYSTEM and request.purpose != "plan":
            raise UserError(f"{source_names}: {checks.laptop_as_host(host.name, system)}")
    step.notebook.write("request", request)
    inventory_cache.note_inventory(given)

    # With --limit, the plan is still for the whole cluster, and the run's record is still the chief's.
    needed = {"code": [], "data": [], "runtime": []}.get(request.purpose, cluster.task_hosts)
    if request.only_looks_in or request.is_one_off:
        needed = [cluster.chief]
    return {
        "chief": cluster.chief,
        "also_needed": [host for host in needed if host not in step.play_hosts],
        "has_weights": bool(job.finetune or request.resume_from),
    }


def _purpose(of_playbook: str, run_tags: list[str], skip_tags: list[str]) -> str:
    """Tags make a deploy into one role alone, or some."""
    if of_playbook != "deploy" or (run_tags == ["all"] and not skip_tags):
        return of_playbook
    for tag in [*run_tags, *skip_tags]:
        if tag not in (*ROLES, "all", "always", "tagged", "untagged"):
            raise UserError(f"There is no tag {tag!r}. {suggest(tag, ROLES)}")
    return run_tags[0] if len(run_tags) == 1 and run_tags[0] in ROLES else "roles"


def show_plan(step: Step) -> None:
    job = step.job
    unread = step.versions("VERSION" if job.code else None, "VERSION" if job.data else None)
    if job.finetune:
        unread = replace(unread, weights="VERSION/CHECKPOINT")
    provisional = plan.make(job, step.cluster, step.facts_or_guesses(), unread)
    for task in provisional.tasks:  # they may come from a vault
        task.env.update(dict.fromkeys(step.cluster.hosts[task.host].settings.env, "(hidden)"))
    events.output((status.plan_as_json if step.arguments["json"] else status.plan_as_text)(provisional))


def probe(step: HostStep) -> None:
    """Notes a failure for the doctor, so that all hosts' problems are told at once."""
    if step.request.is_one_off and not step.is_chief:
        return
    host = step.cluster.hosts[step.host]
    settings = host.settings
    wants_gpus = settings.gpus and step.job.gpus_per_worker and host.name in step.cluster.workers
    try:
        output = Link(host.name, step.connection).run(
            script("probe.sh"),
            home=settings.home,
            name=step.job.name,
            wants_gpus="yes" if wants_gpus else "no",
            python=settings.python or "",
            data_on_hosts=step.job.data_on_hosts or "",
            brief="yes" if step.request.only_looks_in else "",
            stamps_results="yes" if step.request.purpose == "fetch" else "",
        )
        step.notebook.write(f"facts-{host.name}", facts.parse(output, host))
        inventory_cache.note_pipe(host.name, step.connection.pipe)
        if step.is_chief and step.found.has_results and _may_resume(step):
            step.learn(model_is_lost=_model_is_lost(step))
    except Unreachable as error:
        step.notebook.write(f"problem-{host.name}", error.problem)
    except UserError as error:
        cause, _, cure = str(error).removeprefix(f"{host.name}: ").partition(". ")
        cure = cure or "A host needs a POSIX shell and its basic utilities."
        step.notebook.write(f"problem-{host.name}", Problem(host.name, "probe", cause, cure))


def _may_resume(step: HostStep) -> bool:
    starts_afresh = step.request.purpose == "deploy" and step.arguments.get("fresh")
    return not (step.request.only_looks_in or step.request.is_one_off or starts_afresh)


def _model_is_lost(step: HostStep) -> bool:
    try:
        with _calls.to(step.link) as calls:
            return bool(calls("history.model_is_lost"))
    except _calls.NoTools:  # whatever took the tools may have taken the model too
        step.notebook.write(f"no-tools-{step.host}", True)
        return not step.link.run('ls -A "$run/model" 2>/dev/null | sed 1q')
