"""Where on the laptop the files of one history on one host belong. Pure."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from _tfherd_shared.records import CHIEF, RunRecord
from _tfherd_shared.standing import keeper_of
from tfherd._results.history.survey import File, History

_KEEPER, _ON_END = OF_THE_KEEPER = ("keeper", "on_end")  # logs on its host, which are no task's


@dataclass(frozen=True)
class Place:
    run_id: str
    record: RunRecord  # by which its folder is chosen; empty if neither this host nor the run has one
    is_present: bool  # it is part of the run as that stands now
    has_the_model: bool  # and so writes run.json
    in_place: dict[str, File]  # what goes to model/ and logs/. The rest goes to hosts/HOST/.


def of(history: History, present: RunRecord, is_on_the_chief: bool) -> Place:
    """`present` is the run's record. Hosts are known by what they hold, whatever an inventory calls them."""
    is_the_run = is_on_the_chief and not history.folder and bool(history.record)
    logs = _logs(history, history.record if is_the_run or history.has_the_model else present)

    def files(*, has_the_model: bool, has_the_logs: bool = True) -> dict[str, File]:
        return {
            name: file
            for name, file in history.files.items()
            if (has_the_model and name.startswith("model/"))
            or (has_the_logs and (name.startswith("logs/") if logs is None else name in logs))
        }

    if is_the_run or history.has_the_model:
        run_id = history.record["id"] if is_the_run else history.id
        # A keeper on another host cannot tell the chief's of the end, if that is what ended the run.
        has_missed_the_end = is_the_run and present.get("ended_at") and not history.record["ended_at"]
        record = (
            present
            if has_missed_the_end and present["launch"] == history.record["launch"]
            else history.record
        )
        return Place(run_id, record, is_the_run, True, files(has_the_model=True))
    took_part = history.launch == present.get("launch")
    if not history.folder and (took_part or history.id == present.get("id")):
        return Place(present["id"], present, True, False, files(has_the_model=False, has_the_logs=took_part))
    return Place(history.id, {}, False, False, files(has_the_model=False))


def logs_on(hosts: Collection[str], record: RunRecord) -> set[str]:
    """Of a run's last launch and placement, as far as they are on these hosts."""
    tasks = [task["name"] for task in record["tasks"] if task["host"] in hosts]
    tasks += [CHIEF] * (record.get("chief") in hosts)  # who stays there while the run waits to resume
    tasks += [_KEEPER] * (keeper_of(record) in hosts)
    return _of_tasks(tasks)


def _logs(history: History, record: RunRecord) -> set[str] | None:
    """None if it is not known which are of the last launch. A candidate's may be of an earlier placement."""
    if "keeper" in record and record["launch"] == history.launch and history.hosts:
        return logs_on(history.hosts, record)
    return _of_tasks(history.tasks) or None


def _of_tasks(tasks: list[str]) -> set[str]:
    return {
        f"logs/{task}.log{older}" for task in tasks + [_ON_END] * (_KEEPER in tasks) for older in ("", ".1")
    }


def was_written_over(name: str, history: History, generations: Mapping[str, str]) -> bool:
    """Whether a task wrote this file over the laptop's of that name, whose `generations` are given."""
    file = history.files[name]
    if file.changed_after_the_end:
        return False
    if name.startswith("logs/"):  # which only grow, until they are rotated
        return name.endswith(".1") or f"{name}.1" in history.files
    return file.generation == generations.get(name, "")
