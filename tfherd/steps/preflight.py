"""Check the job and inventory, then look at the hosts."""

import platform
from collections.abc import Iterator
from pathlib import Path

from tfherd import describe, events, facts, inventory, job_file, plan, selection, wording
from tfherd.errors import UserError, raise_all
from tfherd.facts import SUPPORTED_SYSTEM, Facts
from tfherd.inventory import Cluster
from tfherd.paths import shown
from tfherd.steps import start
from tfherd.steps.context import HostStep, Request, Step
from tfherd.transport.link import Link, script

# The roles' own variables. Every other tfherd_* variable must be a host setting.
ROLE_VARIABLES = [f"tfherd_{name}" for name in ("job", "set", "restart", "fresh", "detach", "json", "role")]
_ONLY_LOOKING_IN = ("status", "stop", "watch", "collect")


def read(step: Step) -> None:
    """Besides the role's arguments, the action hands this step Ansible's view of the inventory."""
    given = step.arguments
    step.notebook.clear()
    path = Path(given["job"]).expanduser()
    job = job_file.load(path, given["set"])
    sources = [Path(source) for source in given["inventory_sources"]]
    source_names = ", ".join(shown(source) for source in sources)
    cluster = inventory.read(source_names, given["groups"], given["variables"], ROLE_VARIABLES)
    purpose = given["purpose"]
    if purpose not in _ONLY_LOOKING_IN:
        job_file.check_folders(job, path)
        plan.check(job, cluster, source_names)
    if purpose != "plan":
        _check_laptop(cluster, source_names)
    private = [
        *selection.inventory_files(sources),
        *(Path(file).expanduser() for file in given["secret_files"]),
    ]
    step.notebook.write("request", Request(purpose, job, cluster, Path.cwd() / "runs", private))


def show_plan(step: Step) -> None:
    job, cluster = step.job, step.cluster
    guessed = {name: facts.provisional(host) for name, host in cluster.hosts.items()}
    unread = step.versions("VERSION" if job.code else None, "VERSION" if job.data else None)
    provisional = plan.make(job, cluster, guessed, unread)
    events.output((describe.plan_as_json if step.arguments["json"] else describe.plan_as_text)(provisional))


def probe(step: HostStep) -> None:
    """Notes a failure for `judge`, so that all hosts' problems are told at once."""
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
        )
        step.notebook.write(f"facts-{host.name}", facts.parse(output, host))
    except UserError as error:
        step.notebook.write(f"problem-{host.name}", str(error))


def judge(step: Step) -> None:
    cluster, purpose = step.cluster, step.request.purpose
    failures = {
        host: step.notebook.read(f"problem-{host}") for host in cluster.hosts if not step.reached(host)
    }
    if purpose in _ONLY_LOOKING_IN:
        if cluster.chief in failures:
            raise UserError(failures[cluster.chief])
        for failure in failures.values():
            events.warn(failure)
        return
    unfit = [problem for host, found in step.all_facts().items() for problem in _unfit(step, host, found)]
    raise_all([*failures.values(), *unfit])
    if purpose == "deploy":
        hosts = wording.counted(len(cluster.hosts), "host")
        events.say("Check", f"{step.job.name}: job and inventory are valid; {hosts} reached")
        start.decide(step)  # before anything is shipped
        if not step.nothing_to_start:
            events.say("Plan", describe.task_counts(step.plan()))


def _check_laptop(cluster: Cluster, source: str) -> None:
    system = f"{platform.system()} {platform.machine()}"
    if system != SUPPORTED_SYSTEM and any(host.is_laptop for host in cluster.hosts.values()):
        raise UserError(f"{source}: {_cannot_train_here(system)}")


def _cannot_train_here(system: str) -> str:
    machine = f"a Mac ({system})" if system.startswith("Darwin") else system
    return (
        f"this machine cannot be a host: it is {machine}, and TensorFlow 1.14 needs x86-64 Linux.\n"
        "It can deploy to Linux hosts over SSH. Copy inventory/ssh.example.ini to hosts.ini, "
        "name your hosts in it, and run: make deploy INVENTORY=hosts.ini"
    )


def _unfit(step: Step, host: str, found: Facts) -> Iterator[str]:
    if found.system != SUPPORTED_SYSTEM and step.cluster.hosts[host].is_laptop:
        yield f"{host}: {_cannot_train_here(found.system)}"
    elif found.system != SUPPORTED_SYSTEM:
        yield f"{host}: it is {found.system}, and TensorFlow 1.14 needs x86-64 Linux. Use another host."
    if ":" in found.home:
        yield f"{host}: {found.home} has a ':' in it, which breaks PATH. Set tfherd_home to another folder."
    if host in step.cluster.task_hosts:
        given = {
            "tfherd_python": step.cluster.hosts[host].settings.python,
            "data_on_hosts": step.job.data_on_hosts,
        }
        for setting in found.missing_paths:
            yield f"{host}: {setting} is {given[setting]}, which is not there. Correct it, or remove it."
