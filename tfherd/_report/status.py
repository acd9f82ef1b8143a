"""Plans and run records, in words for the terminal."""

import json
import signal
from collections import Counter
from collections.abc import Mapping, Sequence

from _tfherd_shared.nvidia import Gpu
from _tfherd_shared.records import FINISHED, RunRecord, SweepRecord, TaskRecord, Trial, Waiting, is_live
from _tfherd_shared.spares import Spare
from _tfherd_shared.task_status import EXIT_BY_SIGNAL
from tfherd._base import wording
from tfherd._hosts.facts import Facts
from tfherd._planning.plan import Plan
from tfherd._planning.render import command_lines
from tfherd._report import membership

_HEADLINE_SCORES = {"accuracy": ".1%", "mAP": ".3f", "loss": ".4f"}  # the first that a run has
_STEP_RATE = "global_step/sec"  # of the whole cluster, as TensorFlow's own training loops log it
_USES_OF_TIME = {
    "input": "INPUT",
    "computing": "COMPUTING",
    "network": "NETWORK",
    "waiting": "WAITING FOR OTHERS",
    "saving": "SAVING, VALIDATING",
}
_PHASES = {
    "queued": "waiting in the queue",
    "starting": "starting the tasks",
    "finishing": "finishing",
    "saving": "saving a checkpoint",
    "halting": "stopping the tasks",
    "waiting": "waiting to restart",
}


def plan_as_json(plan: Plan) -> str:
    tasks = [{"name": task.name, **vars(task)} for task in plan.tasks]
    return json.dumps(
        {"ps_hosts": plan.ps_hosts, "worker_hosts": plan.worker_hosts, "tasks": tasks}, indent=2
    )


def plan_as_text(plan: Plan) -> str:
    rows = [(task.name, task.host, task.endpoint, _devices(task.gpus)) for task in plan.tasks]
    chief = plan.chief
    command = " \\\n    ".join(command_lines(chief.argv))
    unknown = "hosts, " * bool(plan.queued and plan.queued.demand.workers)
    return (
        f"{table(('TASK', 'HOST', 'ADDRESS', 'DEVICE'), rows)}\n\n"
        f"{chief.name}, the chief, runs:\n  {command}\n\n"
        f"No host was contacted, so {unknown}addresses, ports and GPUs are provisional."
    )


def task_counts(plan: Plan) -> str:
    jobs = [task.job for task in plan.tasks]
    gpus = len({(task.host, gpu) for task in plan.tasks for gpu in task.gpus})
    parts = [f"{jobs.count('ps')} ps"] if "ps" in jobs else []
    parts += [wording.counted(jobs.count(job), job) for job in ("worker", "evaluator") if job in jobs]
    devices = f"with {wording.counted(gpus, 'GPU')}" if gpus else "CPU only"
    listed = " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))
    if plan.queued:
        who = "each trial" if plan.versions.optuna else "it"
        return f"{listed}; {who} needs {plan.queued.demand.in_words()}"
    return f"{listed} on {wording.counted(len(plan.layouts), 'host')}, {devices}"


def status(record: RunRecord, facts: Mapping[str, Facts], spare: tuple[str, Spare] | None = None) -> str:
    """`facts` are of the hosts that were reached. `spare` comes with its host."""
    rows = [row for task in record["tasks"] for row in _status_rows(record, task, facts.get(task["host"]))]
    lines = [headline(record)]
    if fault := record["fault"]:
        lines.append(f"{'' if record['state'] == 'failed' else 'Its last fault: '}{fault['cause']}.")
    lines += [f"It stopped early {record['stopped_early']}."] if "stopped_early" in record else []
    lines += membership.news(membership.Membership(), record) if is_live(record) else []
    if (earned := record.get("restarts_earned")) and is_live(record):
        left = max(0, record["job"]["restarts"] - record["restarts"] + earned)
        lines.append(
            f"Steady progress has earned back {wording.counted(earned, 'restart')}; it has {left} left."
        )
    lines += [f"{spare[0]} has {spare_in_words(spare[1])}."] if spare else []
    lines += [*record.get("warnings", []), *overlooked_failures(record)]
    if (waiting := record.get("waiting")) and is_live(record):
        lines += [
            place_in_the_queue(waiting, "sweep" in record),
            *(f"  {each}" for each in waiting["obstacles"]),
        ]
    if "sweep" in record and record["sweep"]["trials"]:
        return "\n".join([*lines, "", _table_of_trials(record["sweep"], is_live(record))])
    if not rows or record["state"] == "queued":
        return "\n".join(lines)
    header = ("TASK", "HOST", "STATE", "STEP", "SPEED", "DEVICE", "USE", "MEMORY")
    return "\n".join([*lines, "", table(header, rows), *_where_the_time_goes(record)])


def _where_the_time_goes(record: RunRecord) -> list[str]:
    rows = [
        [worker, *(f"{shares[use]:.0%}" for use in _USES_OF_TIME)]
        for worker, shares in record.get("time_shares", {}).items()
    ]
    lines = ["", table(("TIME OF", *_USES_OF_TIME.values()), rows)] if rows else []
    for choice in record.get("local_steps", [])[-1:] if rows else ():
        lines.append(
            f"local_steps: auto has chosen {choice['local_steps']}, as a step takes "
            f"{choice['step_seconds']:.2g} s and an exchange {choice['exchange_seconds']:.2g} s."
        )
    return lines + ([record["advice"]] if "advice" in record else [])


def spare_in_words(spare: Spare) -> str:
    if "sweep" in spare["record"]:
        return "the spare copy of the sweep's state"
    if spare["step"] is not None:
        return f"the spare of step {spare['step']:,}"
    return f"the spare copy of {wording.printable(spare['checkpoint'] or 'the model folder')}"


def place_in_the_queue(waiting: Waiting, is_a_sweep: bool = False) -> str:
    who = "Its next trial waits" if is_a_sweep else "It waits"
    return f"{who} for {waiting['needs']}, at place {waiting['place']} in the queue."


def outcome_of(trial: Trial, metric: str) -> str:
    state = "was stopped early" if trial["state"] == "pruned" else trial["state"]
    score = "" if trial["score"] is None else f"; {metric} {trial['score']:.4g}"
    cause = f": {trial['cause']}" if trial["cause"] else ""
    return wording.printable(f"{trial['name']} ({_settings(trial)}) {state}{score}{cause}")


def _settings(trial: Trial) -> str:
    return " ".join(
        f"{key.removeprefix('args.')}={f'{value:.4g}' if isinstance(value, float) else value}"
        for key, value in trial["settings"].items()
    )


def _table_of_trials(sweep: SweepRecord, is_under_way: bool) -> str:
    rows = [
        [
            trial["name"],
            "stopped" if trial["state"] in ("queued", "running") and not is_under_way else trial["state"],
            trial["host"] or "-",
            f"{trial['step']:,}",
            "-" if trial["score"] is None else f"{trial['score']:.4g}",
            wording.printable(_settings(trial)),
        ]
        for trial in sweep["trials"]
    ]
    return table(("TRIAL", "STATE", "HOST", "STEP", wording.printable(sweep["metric"]), "SETTINGS"), rows)


def _standing_of_trials(sweep: SweepRecord) -> str:
    states = Counter[str](trial["state"] for trial in sweep["trials"])
    done = sum(states[state] for state in FINISHED)
    text = f"{done} of {wording.counted(sweep['planned'], 'trial')} done"
    named = {"pruned": "stopped early", "failed": "failed"}
    among = ", ".join(f"{states[state]} {word}" for state, word in named.items() if states[state])
    text += f" ({among})" if among else ""
    for trial in (trial for trial in sweep["trials"] if trial["name"] == sweep["best"]):
        text += (
            f"; the best is {trial['name']}, with {wording.printable(sweep['metric'])} {trial['score']:.4g}"
        )
    return text


def overlooked_failures(record: RunRecord) -> list[str]:
    """Of a run that has succeeded because its chief did. The keeper ends what is left by signals."""
    return [
        f"{task['name']} on {task['host']} exited with code {task['exit_code']}, though the chief finished. "
        "See its log."
        for task in record["tasks"]
        if record["state"] == "succeeded" and 0 < (task["exit_code"] or 0) < EXIT_BY_SIGNAL
    ]


def headline(record: RunRecord) -> str:
    """As in `mnist succeeded at step 200 in 45 s; validation accuracy 97.1%`."""
    text = f"{record['name']} {'is ' * is_live(record)}{record['state']}"
    if "sweep" in record:
        took = (
            f" after {wording.duration(record['ended_at'] - record['started_at'])}"
            if record["ended_at"]
            else ""
        )
        return f"{text}{took}; {_standing_of_trials(record['sweep'])}"
    if "keeper" in record and not record["tasks"] and not is_live(record):
        return f"{text} while it was in the queue"
    if "trial" in record and record["trial"]["pruned"]:
        text = f"{record['name']} was stopped early by its sweep"
    if record["global_step"]:
        text += f" at step {record['global_step']:,}"
    if record["ended_at"]:
        text += f" after {wording.duration(record['ended_at'] - record['started_at'])}"
    if record["restarts"]:
        text += (
            f" {'and' if record['ended_at'] else 'after'} {wording.counted(record['restarts'], 'restart')}"
        )
    if name := next((name for name in _HEADLINE_SCORES if f"val_{name}" in record["metrics"]), None):
        text += f"; validation {name} {record['metrics'][f'val_{name}']:{_HEADLINE_SCORES[name]}}"
        if record["validated_step"] != record["global_step"]:
            text += f" at step {record['validated_step']:,}"
    return text


def progress(record: RunRecord) -> str:
    if not is_live(record):
        return headline(record)
    if record["state"] == "queued" and (waiting := record.get("waiting")):
        return f"queued at place {waiting['place']}, for {waiting['needs']}"
    if "sweep" in record:
        return _standing_of_trials(record["sweep"])
    if record["phase"] != "running":
        return _PHASES[record["phase"]]
    if "max_steps" not in record and not record["job"]["command"]:
        return "waiting for all tasks to join"
    if "max_steps" not in record:
        loss = f"  loss {record['metrics']['loss']:.3f}" if "loss" in record["metrics"] else ""
        return f"step {record['global_step']:,}{loss}" if record["global_step"] else "running"
    text = f"step {record['global_step']:,}/{record['max_steps']:,}"
    if "loss" in record["metrics"]:
        text += f"  loss {record['metrics']['loss']:.3f}  {record['examples_per_second']:,.0f} examples/s"
    return text


def _status_rows(record: RunRecord, task: TaskRecord, found: Facts | None) -> list[list[str]]:
    """One row, and one more for each further GPU."""
    step = speed = "-"
    if task["name"].startswith("worker") and (record["global_step"] or "max_steps" in record):
        step = f"{record['global_step']:,}" + (f"/{record['max_steps']:,}" if "max_steps" in record else "")
    if found and task["state"] == "running" and task["name"] in found.paces:
        pace = found.paces[task["name"]]
        speed = _speed(pace, "examples")
    elif task["state"] == "running" and task["name"] == "worker-0" and _STEP_RATE in record["metrics"]:
        speed = _speed(record["metrics"][_STEP_RATE], "steps")
    seen = {gpu.index: gpu for gpu in found.gpus} if found else {}
    devices = [[f"GPU {index}", *_load(seen.get(index))] for index in task["gpus"]] or [["CPU", "-", "-"]]
    state = "unknown" if task["state"] == "running" and not found else _task_state(record, task)
    cells = [task["name"], task["host"], state, step, speed]
    return [[*cells, *devices[0]], *([""] * len(cells) + device for device in devices[1:])]


def _speed(pace: float, unit: str) -> str:
    return f"{pace:,.{1 if pace < 10 else 0}f} {unit}/s"


def _load(gpu: Gpu | None) -> list[str]:
    if gpu is None:
        return ["-", "-"]
    return ["-" if gpu.busy_percent is None else f"{gpu.busy_percent}%", gpu.memory]


def _devices(gpus: Sequence[int]) -> str:
    return f"GPU {','.join(map(str, gpus))}" if gpus else "CPU"


def _task_state(record: RunRecord, task: TaskRecord) -> str:
    code = task["exit_code"]
    if code == -signal.SIGTERM and record["state"] in ("succeeded", "stopped"):
        return "stopped"  # by the keeper, as a ps in server.join() always is
    return task["state"] if code is None else f"exited {code}" if code >= 0 else f"ended by signal {-code}"


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in [header, *rows])
