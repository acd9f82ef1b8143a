"""Go on from a spare when the chief's host is gone, or has lost its disk."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from _tfherd_shared.records import RunRecord, is_live
from _tfherd_shared.spares import Spare
from _tfherd_shared.standing import keeper_of
from tfherd._base import events
from tfherd._base.errors import UserError
from tfherd._base.paths import shown
from tfherd._context.step import HostStep, Step
from tfherd._context.store import Field, Store
from tfherd._planning import redeploy, whereabouts
from tfherd._report import status
from tfherd._results.folder import Results
from tfherd._results.history import spares
from tfherd._results.history.spares import Held, Original
from tfherd._results.resume_from import ResumePoint, step_in
from tfherd._steps._fetched import Extent, Fetched


class _Spare(Store):
    standing_in = Field[Held]()  # for the chief's disk


def standing_in(step: Step) -> Held | None:
    return _Spare(step.state.folder).standing_in.get()


def stand_in(step: Step) -> None:
    """For `status` and `fetch`: the spare's host is taken for the chief's, with a copy of the record."""
    if not (step.needs.takes_a_spare and (held := _stranded(step))):
        return
    record, host, chief = held.spare["record"], held.host, held.spare["chief"]
    kept = whereabouts.latest(step.all_facts())
    if kept.get("id") == record["id"] and not spares.is_behind(kept, record):  # by a keeper elsewhere
        host = next(name for name, found in step.all_facts().items() if found.run.record == kept)
    else:
        fetched, found = step.results.record(), step.facts(host)
        record = (
            fetched if fetched.get("id") == record["id"] and spares.is_behind(record, fetched) else record
        )
        run = replace(found.run, record=record, is_copy=True)
        if is_live(record) and not is_live(ended := redeploy.standing(run)) and keeper_of(record) == chief:
            cause = _what_became_of_the_chief(step, held)
            run = replace(run, record=ended | {"fault": {"cause": cause, "task": None, "host": chief}})
        step.state.host(host).facts.write(replace(found, run=run))
    step.revise(replace(step.request, cluster=replace(step.cluster, found_chief=host, found_keeper=None)))
    _Spare(step.state.folder).standing_in.write(held)
    is_unknown = is_live(redeploy.standing(step.facts(host).run))
    events.warn(
        f"{_what_became_of_the_chief(step, held)}, so this is from the spare copy on {held.host}."
        + " The run may have ended since." * is_unknown
    )


def host_to_resume_from(step: Step) -> str | None:
    """The host from which `fetch_to_resume` must bring the spare, before the checks go on."""
    needs = step.needs
    if needs.only_looks_in or needs.is_one_off or step.job.sweep or step.options.fresh:
        return None
    if standing_in(step) or not (held := _stranded(step)):
        return None
    chief = held.spare["chief"]
    if step.request.resume_from:
        events.warn(
            f"{held.host} has {status.spare_in_words(held.spare)}. "
            "To resume from that instead, leave out --resume-from."
        )
        return None
    if chief in step.cluster.hosts and not (step.reached(chief) or step.job._takes_any_hosts):
        events.warn(
            f"{held.host} has {status.spare_in_words(held.spare)}. Run fetch to bring it here. "
            f"To resume from it, take {chief} out of the inventory and deploy again."
        )
        return None
    _Spare(step.state.folder).standing_in.write(held)
    if step.check_mode or not (needs.starts or needs.name in ("data", "configure", "roles")):
        _resume_from(step, held, step.results, [])  # nothing is shipped
        return None
    return held.host


def fetch_to_resume(step: HostStep) -> None:
    """By way of the laptop, which may hold a later checkpoint."""
    from tfherd._steps._fetching_spares import SparePass

    held = _Spare(step.state.folder).standing_in.read()
    bringing = SparePass(step, "fetch", step.job.name)
    results = bringing.bring(held.spare, is_present=True)
    if damaged := bringing.fetched.left_out:
        raise UserError(
            f"{held.host}: {min(damaged)} of the spare checkpoint did not arrive whole. Deploy again; or "
            f"with --resume-from {shown(results.folder)} to go on from what was fetched, or with --fresh."
        )
    names = spares.to_resume_from(dict(times_in(results.folder)))
    _resume_from(step, held, results, [_path_on_the_laptop(name, held.spare) for name in names])


def reason_to_start(step: Step, held: Held) -> str:
    source = f"{status.spare_in_words(held.spare)} on {held.host}"
    point = step.resume_point()
    if point and point.step > (held.spare["step"] or 0):
        source = f"the collected step {point.step:,}, which is later than {source}"
    if not held.spare["checkpoint"]:
        source += ", in which no file is named like a checkpoint"
    return f"{_what_became_of_the_chief(step, held)}. Resuming from {source}"


def warn_of_former_chiefs(step: Step) -> None:
    for host in redeploy.former_chiefs_at_work(step.all_facts()):
        events.warn(
            f"{host} is back, and still runs {step.job.name}, which has since resumed elsewhere from a "
            "spare checkpoint. Run stop to end both, or deploy with --restart to keep only the later one."
        )


def warn_of_a_return(step: Step) -> None:
    """Nothing can tell the former chief's host that the run has gone on without it."""
    held = standing_in(step)
    if not held or step.reached(chief := held.spare["chief"]):
        return
    job = held.spare["record"].get("job", {})
    if is_live(held.spare["record"]) and (job.get("min_workers") or job.get("resume_after_reboot")):
        events.warn(
            f"If {chief} comes back, it may resume its old copy of the run by itself. "
            f"If it does, list {chief} last in the group workers, and deploy with --restart."
        )


def warn_of_lost_training(step: Step, resumes: bool) -> None:
    """Before a start that has nothing, or less than there was, to go on from."""
    facts, chief = step.all_facts(), step.facts(step.cluster.chief)
    held = spares.newest(facts, chief.run_id) if resumes and chief.model_is_lost else None
    if held and (held.spare["step"] or 0) > (chief.checkpoint_step or 0):
        folder = f"runs/{step.job.name}.{chief.run_id}"
        events.warn(
            f"{held.host} has {status.spare_in_words(held.spare)}. To go on from that instead, "
            f"fetch, and deploy with --restart --resume-from {folder}."
        )
    if not resumes and (earlier := next((each.run_id for each in facts.values() if each.run_id), "")):
        events.warn(
            f"This starts at step 0: no host that was reached has the checkpoints of the run {earlier}, or "
            "a spare copy of them."
        )


def fetch(step: HostStep, extent: Extent, present: RunRecord) -> Fetched:
    """What this host's spares alone have. All hosts' own results must have come before."""
    fetched, stands_in = Fetched(), standing_in(step)
    for spare in step.found.spares if extent != "events" else ():
        is_present = spare["record"]["id"] == present.get("id")
        if stands_in and is_present:
            is_wanted = True
        elif is_present:
            is_wanted = not is_live(present) and (extent == "all" or _lacks_any(step.results.folder, spare))
        else:
            is_wanted = extent == "all" or (step.needs.all_histories and not _has_an_original(step, spare))
        if is_wanted:
            from tfherd._steps._fetching_spares import SparePass  # here, so that other fetches end sooner

            bringing = SparePass(step, extent, step.job.name)
            if (stands_in and is_present) or bringing.lacks_any(spare):
                bringing.bring(spare, is_present)
                fetched.add(bringing.fetched)
    return fetched


def originals_on_the_laptop(runs: Path, name: str) -> Iterator[Original]:
    for folder in [runs / name, *runs.glob(f"{name}.*")]:
        if record := Results(runs, folder.name).record():
            yield Original(record, dict(times_in(folder)))


def times_in(folder: Path) -> Iterator[tuple[str, int]]:
    """Of the files in a run's folder on the laptop, by their paths on the host."""
    for top in [folder / "model", *folder.glob("hosts/*/work")]:
        for path in (Path(inner, name) for inner, _, names in os.walk(top) for name in names):
            with suppress(OSError):
                yield str(path.relative_to(top.parent)), path.lstat().st_mtime_ns


def _stranded(step: Step) -> Held | None:
    """Not if --limit has kept us from asking the chief's host."""
    held = spares.stranded(step.all_facts())
    chief = held.spare["chief"] if held else ""
    was_asked = (
        chief not in step.cluster.hosts or step.reached(chief) or step.state.host(chief).problem.exists
    )
    return held if was_asked else None


def _resume_from(step: Step, held: Held, results: Results, paths: list[str]) -> None:
    record, chief = held.spare["record"], held.spare["chief"]
    later = [found.history for found in step.all_facts().values() if found.history.get("id") == record["id"]]
    launches = max((each.get("launches", []) for each in [record, results.record(), *later]), key=len)
    files = [path for path in paths if (results.folder / path).is_file()]
    at = max(held.spare["step"] or 0, step_in(results.folder / "model") if files else 0)
    record = record | {"launches": launches if record["launch"] in launches else record["launches"]}
    folders = {f"{folder}/" for path in files for folder in Path(path).parents[:-1]}
    shipped = sorted([*folders, *files])
    step.state.resume_point.write(ResumePoint(results.folder, shipped, at, record["id"], record, chief))
    step.revise(replace(step.request, resume_from=results.folder))


def _path_on_the_laptop(name: str, spare: Spare) -> str:
    return name if name.startswith("model/") else f"hosts/{spare['chief']}/{name}"


def _lacks_any(folder: Path, spare: Spare) -> bool:
    """By a quick look at the model folder."""
    return any(name.startswith("model/") and not os.path.lexists(folder / name) for name in spare["files"])


def _has_an_original(step: Step, spare: Spare) -> bool:
    facts = step.all_facts().values()
    return any(spare["record"]["id"] in (*each.earlier_ids, each.run.record.get("id")) for each in facts)


def _what_became_of_the_chief(step: Step, held: Held) -> str:
    chief = held.spare["chief"]
    if chief not in step.cluster.hosts:
        return f"{chief}, the chief's host, is not in this inventory"
    return f"{chief}, the chief's host, {'has lost the run' if step.reached(chief) else 'was not reached'}"
