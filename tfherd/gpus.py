"""Choose GPUs for one host's workers."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

from tfherd import wording
from tfherd.errors import UserError

# A desktop's display takes some memory of a GPU that is otherwise free.
_IDLE_MEBIBYTES = 500
_IDLE_PERCENT = 10


@dataclass(frozen=True)
class Gpu:
    index: int
    used_mebibytes: int
    total_mebibytes: int
    busy_percent: int

    @property
    def idle(self) -> bool:
        return self.used_mebibytes < _IDLE_MEBIBYTES and self.busy_percent < _IDLE_PERCENT


def parse(csv: str) -> tuple[Gpu, ...]:
    """nvidia-smi's rows of index, memory.used, memory.total and utilization.gpu. `[N/A]` counts as 0."""
    rows = [line.split(",") for line in csv.splitlines() if re.fullmatch(r"\d+(,[^,]*){3}", line)]
    return tuple(Gpu(*(int(cell) if cell.strip().isdigit() else 0 for cell in row)) for row in rows)


def choose(
    wanted: Literal["auto"] | Sequence[int],
    count: int,
    present: Sequence[Gpu],
    ours: Collection[int],
    claimed: Collection[int],
) -> list[int]:
    """`count` ids, or none for the CPU. This run holds `ours` already; other runs hold `claimed`."""
    if not count or not wanted or (wanted == "auto" and not present):
        return []
    free = [gpu.index for gpu in present if gpu.index in ours or (gpu.idle and gpu.index not in claimed)]
    needed = wording.counted(count, "GPU")
    if isinstance(wanted, str):
        if len(free) < count:
            raise UserError(
                f"its workers need {needed}, and {len(free)} of {len(present)} are idle. "
                "Free some, lower tfherd_workers, or set tfherd_gpus=none to use the CPU."
            )
        return sorted(sorted(free, key=lambda index: index not in ours)[:count])
    if len(wanted) < count:
        raise UserError(
            f"its workers need {needed}, and tfherd_gpus lists {len(wanted)}. "
            "List more; an id that is listed twice is shared."
        )
    for index in wanted[:count]:
        if index not in free:
            raise UserError(_why_not(index, present, free))
    return list(wanted[:count])


def _why_not(index: int, present: Sequence[Gpu], free: Sequence[int]) -> str:
    cure = f"set tfherd_gpus={','.join(map(str, free)) or 'none'} for this host."
    gpu = next((gpu for gpu in present if gpu.index == index), None)
    if gpu is None:
        return f"nvidia-smi shows no GPU {index}. Check the driver, or {cure}"
    use = f"{gpu.used_mebibytes / 1024:.1f} of {gpu.total_mebibytes / 1024:.0f} GB"
    return f"GPU {index} is in use ({'by another run' if gpu.idle else use}). Free it, or {cure}"
