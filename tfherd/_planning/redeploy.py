"""What `deploy` does about a run that exists already. Pure: docs/reference.md has the table."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from _tfherd_shared.records import CHIEF, FINISHED, Document, RunRecord, SweepRecord, is_live
from _tfherd_shared.standing import chief_of as chief_of
from _tfherd_shared.standing import keeper_of, until_keeper_is_back, without_keeper
from tfherd._base import wording
from tfherd._base.errors import UserError
from tfherd._hosts.facts import Facts, RunOnHost
from tfherd._job import trainer_flags
from tfherd._job.schema import Job
from tfherd._job.sweep import Sweep
from tfherd._planning import inputs
from tfherd._planning.addresses import LOOPBACK, is_loopback

_START_OVER = "Deploy with --fresh to start at step 0 (earlier results are kept), or use a new name."
_MOST_CHANGES_NAMED = 6
_SHAPING = (
    "kind",
    "net",
    "optimizer",
    "crop_size",
    "embedding_size",
    "filter_widths",
    "filters",
    "oov_buckets",
)


@dataclass(frozen=True)
class Decision:
    action: Literal["start", "attach", "collect"]
    reason: str
    resumes: bool = False
    stops_first: bool = False
    branches: bool = False  # it resumes, but not from just what the tasks left, and so under a new id


def standing(run: RunOnHost) -> RunRecord:
    """The run's record, corrected if it says `running` when nothing is left to end it."""
    if run.record.get("launch") in run.launches:
        return run.record
    return until_keeper_is_back(run.record) if is_expected_back(run) else without_keeper(run.record)


def outlasts_reboots(record: RunRecord) -> bool:
    return is_live(record) and bool(record.get("job", {}).get("resume_after_reboot"))


def is_expected_back(run: RunOnHost) -> bool:
    """After a reboot, sshd may be up before cron has started the run's supervisord."""
    return run.may_come_back and outlasts_reboots(run.record) and run.record["launch"] not in run.launches


def out_of_sight(name: str, facts: Mapping[str, Facts]) -> str | None:
    """In a shared home, a run that another machine keeps looks just like one whose keeper has died."""
    addresses = {each for found in facts.values() for each in (found.address, *found.own_addresses)}
    for host, found in facts.items():
        record = found.run.record
        if not is_live(record) or record["launch"] in found.run.launches:
            continue
        chief = chief_of(record)
        placed = (task.get("address", LOOPBACK) for task in record["tasks"] if task["name"] == CHIEF)
        address = next(placed, "in a queue")
        if chief not in facts and address not in addresses and not is_loopback(address):
            return (
                f"{host}: {name} may still be running on {chief} ({address}), which shares this tfherd_home "
                "and was not contacted. Stop the run there, with an inventory that reaches that host."
            )
    return None


def decide(
    job: Job,
    wanted: Document,
    dataset: Document,
    chief: str,
    facts: Mapping[str, Facts],
    *,
    restart: bool = False,
    fresh: bool = False,
    resume_step: int | None = None,
) -> Decision:
    """`wanted` is the new inputs.json, and `dataset` the data's dataset.json where the laptop has it."""
    found = facts[chief]
    live = _live_runs(facts)
    running = bool(live)
    state = next((record["state"] for record in live.values()), "")
    if not (restart or fresh) and (doubt := out_of_sight(job.name, facts)):
        raise UserError(f"{doubt} If that host is gone, deploy with --restart.")
    if resume_step is not None:
        if running and not restart:
            raise UserError(f"{job.name} is running. Add --restart to go back to the collected checkpoint.")
        collected = f"step {resume_step:,}" if resume_step else "checkpoint"
        return Decision("start", f"Resuming from the collected {collected}", stops_first=running)
    if fresh:
        earlier = any(other.run.record for other in facts.values())
        reason = "Starting at step 0" + ("; earlier results are moved aside" if earlier else "")
        return Decision("start", reason, stops_first=running)
    if found.run.is_copy and found.run.record["chief"] not in (None, chief):
        _refuse_moved_chief(job, chief, [chief_of(found.run.record)])
    if not found.run.record:
        _refuse_moved_chief(job, chief, [host for host, other in facts.items() if other.run.record])
        _refuse_trials_without_their_sweep(job, facts)
        if found.run_id and found.checkpoint_step is not None:  # a power cut can empty run.json
            return Decision("start", f"Resuming from step {found.checkpoint_step:,}", True, branches=True)
        return Decision("start", "Starting a new run")
    # The chief may hold an older run, from before another host was made the chief with --fresh.
    former = former_chiefs_at_work(facts)
    others = [host for host in live if live[host]["id"] != found.run.record["id"] and host not in former]
    _refuse_moved_chief(job, chief, [*others, *gone_on_from_its_spare(found.run.record, facts)])
    if former and (not restart or found.run.record["state"] == "succeeded"):
        raise UserError(
            f"{min(former)} still runs an earlier start of {job.name}. "
            "Run stop, which keeps its results, and deploy again."
        )

    changed = inputs.changes(found.inputs, wanted)
    if restart and running and job._outlives_hosts:
        changed += [f"hosts ({host} is added)" for host in _outside(wanted, facts)]
    named = ", ".join(changed[:_MOST_CHANGES_NAMED]) + (", ..." if changed[_MOST_CHANGES_NAMED:] else "")
    if bool(job.sweep) != ("sweep" in found.run.record):
        was = "is not a sweep" if job.sweep else "is a sweep"
        raise UserError(f"The run {job.name} on {chief} {was}, and cannot go on as this job.\n{_START_OVER}")
    if not changed and running and not former:
        return Decision("attach", f"{job.name} is {state} and nothing changed; attaching to it")
    trials = found.run.record["sweep"]["trials"] if job.sweep else []
    is_done = found.run.record["state"] == "succeeded" and all(each["state"] != "stopped" for each in trials)
    if not changed and is_done:
        return Decision("collect", f"{job.name} has succeeded and nothing changed; --fresh trains it again")
    if changed and job.built_in and (obstacle := next(_obstacles(job, dataset, found), None)):
        raise UserError(f"{job.name} cannot go on with this change: {named}.\n{obstacle}\n{_START_OVER}")
    if running and not restart:
        raise UserError(
            f"{job.name} is {state}, and this has changed: {named}.\n"
            "Deploy with --restart to resume with the change from the last checkpoint."
        )
    if job.sweep:
        reason = _how_a_sweep_goes_on(job.sweep, found.run.record["sweep"], changed)
        if found.model_is_lost:
            reason = "Starting the sweep from what is left of its state; trials that are not in it run again"
    elif running:
        reason = "Restarting from the last checkpoint"
    elif found.checkpoint_step is None:
        reason = "Starting again, with no checkpoint to resume from" if job.built_in else "Starting again"
    else:
        reason = f"Resuming from step {found.checkpoint_step:,}"
    reason += f"; changed: {named}" if changed else ""
    return Decision("start", reason, True, running, branches=found.model_is_lost or not found.run_id)


def _outside(wanted: Document, facts: Mapping[str, Facts]) -> list[str]:
    """Hosts that only a new start can add: they were down at this one, or have lost their disk since."""
    listed = wanted["tasks"].values() if "tasks" in wanted else facts
    runs = {host: found.run for host, found in facts.items() if host in listed}
    return [host for host, run in runs.items() if not (run.launches or run.may_come_back)]


def _how_a_sweep_goes_on(sweep: Sweep, before: SweepRecord, changed: list[str]) -> str:
    """As launcher/_sweep/search.py will decide."""
    finished = [each["state"] for each in before["trials"] if each["state"] in FINISHED]
    if (before["metric"], before["direction"]) != (sweep.metric, sweep.direction):
        return "Starting the sweep again, since its trials were judged by another score"
    if {*finished} == {"failed"}:
        return "Starting the sweep again, since no trial has a result"
    has_other_trials = any(change.startswith(("sweep.over", "sweep.trials")) for change in changed)
    planned = (sweep.trials or math.inf) if has_other_trials else before["planned"]
    has = f"has {wording.counted(len(finished), 'finished trial')}"
    if len(finished) >= max(planned, len(before["trials"])):
        return f"The sweep {has} and no more to run (allow more trials, or repeat all with --fresh)"
    return f"Resuming the sweep, which {has}"


def _live_runs(facts: Mapping[str, Facts]) -> dict[str, RunRecord]:
    """Records by host. Hosts that share a home all see one, but only its keeper's host can vouch for it."""
    records = {host: standing(found.run) for host, found in facts.items()}
    return {
        host: record
        for host, record in records.items()
        if is_live(record) and (keeper_of(record) == host or keeper_of(record) not in facts)
    }


def former_chiefs_at_work(facts: Mapping[str, Facts]) -> list[str]:
    """Hosts that are back with their start of the run, which has meanwhile gone on from its spare."""
    return [host for host, record in _live_runs(facts).items() if any(gone_on_from_its_spare(record, facts))]


def gone_on_from_its_spare(record: RunRecord, facts: Mapping[str, Facts]) -> Iterator[str]:
    """The hosts that became the chief's while that of `record` was away."""
    for host, found in facts.items():
        later = found.run.record
        if (
            found.history.get("spare_of")
            and not found.run.is_copy
            and record["launch"] in later.get("launches", [])[:-1]
        ):
            yield host


def _refuse_moved_chief(job: Job, chief: str, holders: list[str]) -> None:
    if holders:
        host = holders[0]
        raise UserError(
            f"The checkpoints of {job.name} are on {host}, but this inventory makes {chief} the chief.\n"
            f"To resume, list {host} first in the group workers, or add --resume-from runs/{job.name}.\n"
            f"{_START_OVER}"
        )


def _refuse_trials_without_their_sweep(job: Job, facts: Mapping[str, Facts]) -> None:
    if job.sweep and (holders := [host for host, found in facts.items() if found.trials]):
        raise UserError(
            f"{job.name} has trials on {holders[0]}, but the host that managed the sweep is not in this "
            "inventory, or has lost its record.\nTo resume, add that host again. Or deploy with --fresh to "
            "run all trials anew."
        )


def _obstacles(job: Job, dataset: Document, found: Facts) -> Iterator[str]:
    earlier = found.inputs.get("args", {})
    if job.sweep:
        trials = found.run.record["sweep"]["trials"]
        unfinished = [each["name"] for each in trials if each["step"] and each["state"] not in FINISHED]
        saved = {name: trainer_flags.value(earlier, name) for name in _SHAPING}
        yield from (f"{name}: {misfit}" for name in unfinished for misfit in _misfits(job, {}, saved))
    if found.checkpoint_step is None:
        return
    yield from _misfits(job, dataset, {"kind": "classifier", **found.trainer})
    for name in ("finetune", "pretrained"):
        if job.args.get(name) not in (None, "", earlier.get(name)):
            yield f"It has a checkpoint of its own, and {name} applies only to a run that starts at step 0."
    epochs, max_steps = (int(trainer_flags.value(job.args, name)) for name in ("epochs", "max_steps"))
    is_through = found.run.record["state"] == "succeeded" and "stopped_early" not in found.run.record
    if epochs and is_through and epochs <= int(earlier.get("epochs", 0)):
        yield (
            f"It has no steps left: it has trained all its {earlier['epochs']} epochs. "
            "Raise args.epochs to train on."
        )
    if not epochs and found.checkpoint_step >= max_steps:
        yield (
            f"It has no steps left: it is at step {found.checkpoint_step:,}, and max_steps is {max_steps:,}. "
            "Raise args.max_steps to train on."
        )


def _misfits(job: Job, dataset: Document, saved: Document) -> Iterator[str]:
    """Whether the user's own model still fits shows only when the trainer builds it."""
    is_ours = not job.args.get("model_fn")
    needed: Document = {
        name: trainer_flags.value(job.args, name) for name in (_SHAPING if is_ours else ["kind"])
    }
    needed |= {name: dataset[name] for name in ("classes", "size", "channels") if is_ours and name in dataset}
    saved = saved.get("dataset", {}) | saved
    for name, value in needed.items():
        if str(saved.get(name, value)) != str(value):
            detail = "other classes" if name == "classes" else f"{name} {saved[name]}, not {value}"
            yield f"Its checkpoint no longer fits: it was made with {detail}."
