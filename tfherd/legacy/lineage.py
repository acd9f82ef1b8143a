"""A run that `--resume-from` has moved is on two hosts under one id. Their records tell the copies apart."""

from _tfherd_shared.records import RunRecord
from tfherd._planning.redeploy import chief_of


def was_left_behind(on_host: RunRecord, collected: RunRecord) -> bool:
    """Whether another chief has taken the run on since."""
    return _has_another_chief(on_host, collected) and on_host["started_at"] < collected["started_at"]


def has_parted(on_host: RunRecord, collected: RunRecord) -> bool:
    """Whether the collected results may hold work that the host's do not build on."""
    return was_left_behind(on_host, collected) or (
        _has_another_chief(on_host, collected) and not on_host["versions"].get("weights")
    )


def _has_another_chief(on_host: RunRecord, collected: RunRecord) -> bool:
    is_same_run = bool(on_host) and on_host["id"] == collected.get("id")
    return is_same_run and chief_of(on_host) != chief_of(collected)
