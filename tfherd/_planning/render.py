"""The files that `configure` puts on a host. The same plan gives the same bytes."""

import hashlib
import json
import re
import shlex
from collections.abc import Collection
from dataclasses import asdict
from typing import Any

from _tfherd_shared import crontab
from _tfherd_shared.records import START_MARKER, Document, HostPlan, PlannedTask, SupervisorPlan
from _tfherd_shared.task_values import gap
from tfherd._base.paths import COLLECTION, VERSION
from tfherd._job.schema import Job
from tfherd._planning.plan import Plan, Task, guarding, name_of_the_chief, planned
from tfherd._runtime.catalog import GUARD_LIBRARY, OPTUNA_PACKAGES

_FORMAT = 1
_PROXIES = ("http_proxy", "https_proxy", "all_proxy", "grpc_proxy")  # gRPC would obey them
# What a login sets of these is meant for the host's own Python, or for another cluster.
_OF_THE_LOGIN = (
    *("PYTHONHOME", "PYTHONPATH", "PYTHONDONTWRITEBYTECODE"),
    *("PYTHONINSPECT", "PYTHONPLATLIBDIR", "PYTHONSAFEPATH", "TF_CONFIG"),
)
_UNSET = [
    *_OF_THE_LOGIN,
    *(
        "TFHERD_HOST",
        "TFHERD_LAUNCH",
        "TFHERD_PASSWORD",
        "TFHERD_PARENT",
        "TFHERD_RESTARTED",
    ),  # supervisord's
    *_PROXIES,
    *map(str.upper, _PROXIES),
]


def templates() -> Any:
    import jinja2  # here, so that commands that render nothing start sooner

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(COLLECTION / "templates"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["quote"] = shlex.quote
    return environment


def host_files(job: Job, plan: Plan, inputs: Document, host: str) -> dict[str, str]:
    """Contents by file name. `digest` stands for all the others."""
    environment = templates()
    environment.globals |= {"name": job.name, "host": host}

    files = {f"{task.name}.sh": launch_script(job, task) for task in plan.on(host) if not plan.queued}
    programs = [name.removesuffix(".sh") for name in files]
    if plan.queued:
        files["scripts.json"] = _scripts_with_gaps(job, plan.queued.scripts[host], plan, host)
        programs.append("task")  # never started; each task that is placed gets a copy
    if job._outlives_hosts:
        files[crontab.SCRIPT] = _launcher_script(job, plan, host, "come-back")
    if host == plan.keeper:
        for program, command in [("keeper", "keep"), *[("on_end", "on-end")] * bool(plan.on_end)]:
            programs.append(program)
            files[f"{program}.sh"] = _launcher_script(job, plan, host, command)
        files |= {"on_end.command": launch_script(job, plan.on_end, "on_end")} if plan.on_end else {}
    if plan._links and plan._links["hosts"][host]["tunnel_port"]:
        programs.append("tunnel")
        files["tunnel.sh"] = _tunnel_script(job, plan, host)
    files["supervisord.conf"] = environment.get_template("supervisord.conf.j2").render(
        programs=programs, port=plan.supervisors[host][1]
    )
    files["plan.json"] = json.dumps(_for_the_keeper(job, plan, inputs), indent=2) + "\n"
    return {**files, "digest": hashlib.sha256(json.dumps(files).encode()).hexdigest()}


def _launcher_script(job: Job, plan: Plan, host: str, command: str) -> str:
    layout, versions = plan.layouts[host], plan.versions
    packages = [layout.layer(versions.tfherd)]
    if versions.optuna and host == plan.keeper:
        packages.append(f"{layout.layer(versions.optuna)}/{OPTUNA_PACKAGES}")
    python = f"{layout.layer(versions.tools)}/bin/python3"
    script = templates().get_template("keeper.sh.j2")
    return str(
        script.render(
            name=job.name,
            host=host,
            tfherd=":".join(packages),
            python=python,
            run=layout.run,
            command=command,
        )
    )


def _tunnel_script(job: Job, plan: Plan, host: str) -> str:
    layout, script = plan.layouts[host], templates().get_template("tunnel.sh.j2")
    ours, tools = layout.layer(plan.versions.tfherd), layout.layer(plan.versions.tools)
    paths = {"frozen": f"{layout.own}/frozen", "guard": f"{ours}/{GUARD_LIBRARY}"}
    return str(script.render(name=job.name, host=host, tfherd=ours, python=f"{tools}/bin/python3", **paths))


def launch_script(job: Job, task: Task, called: str = "", run: str = "") -> str:
    """tfherd_setup comes before our variables, so that it can drop neither the guard nor the shim."""
    script = templates().get_template("launch.sh.j2")
    unset = [name for name in _UNSET if task.job != "on_end" or name.lower() not in _PROXIES]  # for a webhook
    return str(
        script.render(
            name=run or job.name,
            called=called or task.name,
            task=task,
            start_marker=START_MARKER,
            unset_before_setup=unset,
            running_setup=task.setup and _running(task.setup),
            unset=[name for name in unset if not (task.setup and name == "PYTHONPATH")],
            command_lines=command_lines(task.argv),
        )
    )


def _scripts_with_gaps(job: Job, kinds: dict[str, Task], plan: Plan, host: str) -> str:
    """launcher/_store/placed.py fills them in. A sweep's values may name the data's folder."""
    layout, data = plan.layouts[host], plan.versions.data
    data_dir = layout.given(job.data_on_hosts) if job.data_on_hosts else data and layout.version("data", data)
    scripts = {kind: launch_script(job, task, gap("task"), gap("run")) for kind, task in kinds.items()}
    return json.dumps({**scripts, "data_dir": data_dir or ""}, indent=2) + "\n"


def _running(setup: str) -> str:
    return f"tfherd_setup={shlex.quote(setup)}\n{(COLLECTION / 'launcher/scripts/setup.sh').read_text()}"


def _trying(setup: str) -> str:
    """A script for the probe."""
    return setup and f'{_running(setup)}echo "tfherd-setup-done:${{LD_LIBRARY_PATH:-}}"'


def command_lines(argv: list[str]) -> list[str]:
    lines: list[str] = []
    for word in argv:
        if not lines or word.startswith("--"):
            lines.append(shlex.quote(word))
        else:
            lines[-1] += f" {shlex.quote(word)}"
    return lines


def without_values(launch_script: str, kept: Collection[str]) -> str:
    """The job's `env` and tfherd_setup may hold secrets. The variables named in `kept` are ours."""
    exported = r"""^(export (\w+)|tfherd_setup)=(?:'[^']*'|"'"|[^\s'"])*$"""
    return re.sub(
        exported,
        lambda line: line[0] if line[2] in kept else f"{line[1]}=(hidden)",
        launch_script,
        flags=re.MULTILINE,
    )


def planned_tasks(plan: Plan) -> list[PlannedTask]:
    return planned(plan.tasks)


def overridden(names: Collection[str], tasks: list[Task]) -> list[str]:
    """Those of these environment variables that a launch script unsets, or sets itself."""
    return [name for name in names if name in _UNSET or any(name in task.env for task in tasks)]


def _supervisors(plan: Plan) -> dict[str, SupervisorPlan]:
    return {
        host: {
            "address": address,
            "port": port,
            "shares_gpus": host in plan.hosts_sharing_gpus,
            "guarding": guarding(plan.layouts[host], plan.versions),
        }
        for host, (address, port) in plan.supervisors.items()
    }


def _for_the_keeper(job: Job, plan: Plan, inputs: Document) -> HostPlan:
    assert plan._links
    resolved = job.model_dump(mode="json") | {"env": dict.fromkeys(job.env, "(not recorded)")}
    for_all: HostPlan = {
        "format": _FORMAT,
        "name": job.name,
        "tasks": planned_tasks(plan),
        "supervisors": _supervisors(plan),
        "links": plan._links,
        "rules": {
            "restarts_workers_alone": job.is_async and not (job.sweep and "args.issync" in job.sweep.over),
            "built_in": job.built_in,
            "restarts": job.restarts,
            "timeout": job.timeout or None,
            "stall_timeout": job.stall_timeout or None,
            "grace_period": job.grace_period,
        },
        "inputs": inputs,
        "to_repeat": {
            "job": resolved,
            "ps_hosts": plan.ps_hosts,
            "worker_hosts": plan.worker_hosts,
            "versions": {
                "release": VERSION,
                **{key: each for key, each in asdict(plan.versions).items() if key != "conventions"},
            },
        },
    }
    if not (queued := plan.queued):
        return for_all
    return for_all | {
        "tasks": [],
        "to_repeat": for_all["to_repeat"] | {"ps_hosts": "", "worker_hosts": ""},
        "queue": {
            "keeper": queued.keeper,
            "chief": queued.chief,
            "demand": asdict(queued.demand),
            "addresses": {host: address for host, (address, _) in plan.supervisors.items()},
            "first_ports": queued.first_ports,
            "chief_name": name_of_the_chief(job),
            "sweep": resolved["sweep"],
            "metric": job.sweep.metric if job.sweep else "",
            "resumes_after_reboot": job.resume_after_reboot,
        },
    }
