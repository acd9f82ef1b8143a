"""The facts that later tasks of a playbook can read. They hold no value of `env`."""

from collections.abc import Iterable, Mapping

from _tfherd_shared.records import CHIEF, Document, PlannedTask, RunRecord, is_live
from tfherd._context.step import HostStep, Step
from tfherd._planning import redeploy, render
from tfherd._planning.plan import Plan

NONE = {"tfherd_plan": {}, "tfherd_run": {}, "tfherd_results": ""}  # for a job that cannot be read


def of_the_run(step: Step) -> Document:
    """Always of this step's job, so that none is left over from another."""
    if not step.state.request.exists:
        return {}
    record = step.state.collected.get() or _record(step)
    return {
        "tfherd_plan": _plan(step, record),
        "tfherd_run": record,
        "tfherd_results": str(step.results.folder),
    }


def of_the_host(step: HostStep) -> Document:
    if not (step.state.request.exists and step.reached(step.host)) or step.needs.only_looks_in:
        return {}
    if not step.has_tools:
        return {}
    python = f"{step.link.variables['tools']}/bin/python3"
    # Ansible takes this fact in place of searching, unless ansible_python_interpreter names one.
    found = {"discovered_interpreter_python": python} if "python" in step.found.missing else {}
    return {"tfherd_interpreter": python, **found}


def _record(step: Step) -> RunRecord:
    host = step.host_with_the_record()
    return redeploy.standing(step.facts(host).run) if host else {}


def _plan(step: Step, record: RunRecord) -> Document:
    """That of the run which is to start; or else of the run that there is."""
    earlier, options = step.earlier_roles.plan, step.start_options
    is_replaced = options.restart or options.fresh or step.state.launch.exists
    goes_on = step.nothing_to_start or (is_live(record) and not is_replaced)
    if (
        (plan := step.state.plan.get())
        and not goes_on
        and not (plan.queued and step.earlier_roles.launch.exists)
    ):
        earlier.write(_of_a_plan(step, plan))
    elif record and (goes_on or not earlier.exists or "keeper" in record):
        earlier.forget()
        held = {host: found.run.claims.ports for host, found in step.all_facts().items()}
        return _described(step, record["tasks"], held)
    return earlier.get() or {}


def _of_a_plan(step: Step, plan: Plan) -> Document:
    supervisors = {host: [port] for host, (_, port) in plan.supervisors.items()}
    return _described(step, render.planned_tasks(plan), supervisors)


def _described(step: Step, tasks: Iterable[PlannedTask], more_ports: Mapping[str, Iterable[int]]) -> Document:
    listed: list[Document] = []
    ports: dict[str, set[int]] = {}
    for task in tasks:
        job, _, index = task["name"].partition("-")
        planned = {key: value for key, value in task.items() if key in PlannedTask.__annotations__}
        listed.append({**planned, "job": job, "index": int(index)})
        ports.setdefault(task["host"], {*more_ports.get(task["host"], ())}).add(task["port"])

    def endpoints(job: str) -> str:
        return ",".join(f"{task['address']}:{task['port']}" for task in listed if task["job"] == job)

    return {
        "name": step.job.name,
        "chief": next((task["host"] for task in listed if task["name"] == CHIEF), None),
        "ps_hosts": endpoints("ps"),
        "worker_hosts": endpoints("worker"),
        "tasks": listed,
        "ports": {host: sorted(numbers) for host, numbers in ports.items()},
    }
