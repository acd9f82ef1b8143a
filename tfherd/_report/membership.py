"""Which of its hosts and workers a run has, and how that has changed, in words."""

from dataclasses import dataclass, field

from _tfherd_shared.records import RunRecord, is_live


@dataclass(frozen=True)
class Membership:
    absent: dict[str, str] = field(default_factory=dict)
    workers: int | None = None  # None for all, or before the first placement
    is_waiting: bool = False


def noted(before: Membership, record: RunRecord) -> Membership:
    if not is_live(record):
        return before
    absent = record.get("absent_hosts", {})
    if record["state"] == "queued":  # its tasks are then those that it last had
        return Membership(absent, before.workers, bool(absent))
    workers = sum(task["name"].startswith("worker") for task in record["tasks"])
    return Membership(absent, workers if 0 < workers < record.get("workers_wanted", 0) else None)


def news(before: Membership, record: RunRecord) -> list[str]:
    now, wanted = noted(before, record), record.get("workers_wanted", 0)
    lines = [f"{host} is absent: {why}." for host, why in now.absent.items() if host not in before.absent]
    lines += [f"{host} is back." for host in before.absent if host not in now.absent]
    if now.is_waiting and not before.is_waiting and (job := record["job"]).get("resume_after_reboot"):
        others = ", unless other hosts can take over" * any(map(job.get, ("workers", "min_workers", "sweep")))
        lines.append(f"It waits up to a day for {', '.join(now.absent)} to come back{others}.")
    if now.workers is None and before.workers:
        lines.append(f"It has all its {wanted} workers again.")
    elif now.workers and now.workers != before.workers:
        how = "has grown to" if before.workers and now.workers > before.workers else "goes on with"
        lines.append(
            f"It {how} {now.workers} of its {wanted} workers, and adds more at a checkpoint if there is "
            "room for them."
        )
    return lines
