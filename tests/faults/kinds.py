"""The kinds of fault and of run, and what the docs promise for each pair."""

from dataclasses import dataclass
from typing import Literal

TASKS = ("chief", "worker", "ps")
HOSTS = (*TASKS, "keeper")  # each is named for what runs there

_SILENT = "d(id|oes) not answer|was cut off|did not hear the keeper"
_REBOOTED = "rebooted|shutting down"


@dataclass(frozen=True)
class Kind:
    name: str
    targets: tuple[str, ...]
    cause: str = ""  # a pattern for what is said of it, after the name of its host
    lasts: tuple[float, float] = (0, 0)  # seconds
    hits_host: bool = False
    is_a_loss: bool = False  # so that a plain run ends
    ends_supervisord: bool = False
    loses_files: bool = False
    is_for_good: bool = False
    fills_disk: bool = False


def _loss(name: str, cause: str, lasts: tuple[float, float] = (0, 0), **more: bool) -> Kind:
    return Kind(name, HOSTS, cause, lasts, True, True, **{"ends_supervisord": True} | more)


KINDS = {
    kind.name: kind
    for kind in (
        Kind("killed_task", TASKS, "was killed by signal 9"),
        Kind("frozen_task", TASKS, "is frozen"),
        Kind("killed_keeper", ("keeper",)),
        Kind("killed_supervisord", HOSTS, "was killed by signal 9"),
        Kind("killed_parent", ("worker", "keeper")),
        Kind("killed_tunnel", HOSTS, "was killed by signal 9"),
        Kind("frozen_tunnel", TASKS, "was frozen"),
        Kind("killed_deploy", ("keeper",)),
        Kind("killed_fetch", ("keeper",)),
        Kind("passing_full_disk", ("chief",), fills_disk=True),
        Kind("lasting_full_disk", ("chief",), "its disk is full|No space left", fills_disk=True),
        Kind("short_partition", TASKS, lasts=(2, 25), hits_host=True),
        Kind("long_partition", HOSTS, _SILENT, (35, 65), hits_host=True),
        _loss("lasting_partition", _SILENT, (110, 125), ends_supervisord=False),
        _loss("power_cut", _REBOOTED, (1, 8)),
        _loss("orderly_reboot", _REBOOTED, (1, 8)),
        _loss("host_lost_for_a_while", f"{_SILENT}|{_REBOOTED}", (110, 125)),
        _loss("host_lost_for_good", f"{_SILENT}|reach", loses_files=True, is_for_good=True),
        _loss("replaced_disk", f"{_REBOOTED}|disk|lost", (1, 8), loses_files=True),
        _loss("wiped_folder", "disk|lost", loses_files=True),
        _loss("killed_supervisord_and_parent", "killed"),
    )
}


@dataclass(frozen=True)
class Shape:
    name: str
    waits: bool = False  # deployed with --wait, and beside a rival if it needs no TensorFlow
    takes_any: bool = False  # workers: 2
    is_elastic: bool = False  # min_workers: 1
    resumes: bool = False  # resume_after_reboot
    trial_workers: int = 0  # of a sweep


SHAPES = {
    shape.name: shape
    for shape in (
        Shape("plain"),
        Shape("wait", waits=True),
        Shape("workers", waits=True, takes_any=True),
        Shape("min_workers", waits=True, is_elastic=True),
        Shape("workers+min_workers", waits=True, takes_any=True, is_elastic=True),
        Shape("resume", waits=True, resumes=True),
        Shape("resume+min_workers", waits=True, takes_any=True, is_elastic=True, resumes=True),
        Shape("sweep", trial_workers=1),
        Shape("sweep+workers", trial_workers=2),
        Shape("sweep+resume", trial_workers=1, resumes=True),
    )
}

# A run that "may end" or "may wait" must then name the fault. It may also go on.
Promise = Literal["goes on", "may end", "may wait"]


def comes_back(kind: Kind, shape: Shape) -> bool:
    """Whether the run can use that host again, with no deploy."""
    if kind.ends_supervisord:
        return shape.resumes and not kind.loses_files
    return not kind.is_a_loss or shape.resumes or shape.is_elastic


def promise(kind: Kind, shape: Shape, has_keeper: bool, has_chief: bool, is_replaceable: bool) -> Promise:
    """The last three are of the host that was hit: what ran there, and whether others have room."""
    if kind.name == "lasting_full_disk":
        return "may end"
    if not kind.is_a_loss or (shape.resumes and comes_back(kind, shape)):
        return "goes on"
    moves = shape.is_elastic or (shape.takes_any and is_replaceable)
    if not has_keeper and (shape.trial_workers or (moves and not has_chief)):
        return "goes on"
    return "may wait" if shape.resumes else "may end"
