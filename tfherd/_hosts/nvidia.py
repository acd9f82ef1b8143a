"""What nvidia-smi says of a host's GPUs. launcher/scripts/probe.sh asks it."""

import re
from dataclasses import dataclass

# A desktop's display takes some memory of a GPU that is otherwise free.
_IDLE_MEBIBYTES = 500
_IDLE_PERCENT = 10

# Drivers of the 470 series and before have no compute_cap field, and Ampere is the newest that they drive.
_AMPERE = re.compile(r"\b(A(2|10|16|30|40|100|800)[GMX]?|RTX (30[5-9]0|A[0-9]+))\b")
_OUT_OF_ORDER = re.compile(r"GPU is lost|GPU requires reset")


@dataclass(frozen=True)
class Gpu:
    """None is what the driver does not tell."""

    index: int
    name: str = ""
    used_mebibytes: int | None = None
    total_mebibytes: int | None = None
    busy_percent: int | None = None
    computing: bool = False  # some process has a CUDA context on it
    driver: tuple[int, ...] | None = None
    capability: tuple[int, ...] | None = None
    out_of_order: bool = False

    @property
    def idle(self) -> bool:
        quiet = (self.used_mebibytes or 0) < _IDLE_MEBIBYTES and (self.busy_percent or 0) < _IDLE_PERCENT
        return quiet and not self.computing

    @property
    def memory(self) -> str:
        if self.used_mebibytes is None or self.total_mebibytes is None:
            return "memory not known"
        return f"{self.used_mebibytes / 1024:.1f} of {self.total_mebibytes / 1024:.0f} GB"


def parse(table: str, computing: str) -> tuple[Gpu, ...]:
    """`table` has index, uuid, memory.used, memory.total, utilization.gpu, driver_version, name and,
    if the driver knows it, compute_cap. `computing` has the uuid of each process's GPU."""
    found = []
    for line in table.splitlines():
        cells = [cell.strip() for cell in line.split(",")]
        if len(cells) < 7 or not cells[0].isdigit():  # a warning among the rows
            continue
        index, uuid, used, total, busy, driver, name = cells[:7]
        capability = _version(cells[-1]) or ((8,) if _AMPERE.search(name) else None)
        in_use = uuid.startswith("GPU-") and uuid in computing.split()
        failed = bool(_OUT_OF_ORDER.search(line)) or "Unknown Error" in used
        numbers = (_number(used), _number(total), _number(busy))
        found.append(Gpu(int(index), name, *numbers, in_use, _version(driver), capability, failed))
    return tuple(found)


def _number(cell: str) -> int | None:
    return int(cell) if cell.isdigit() else None  # or [N/A], [Not Supported] and their like


def _version(cell: str) -> tuple[int, ...] | None:
    return tuple(map(int, cell.split("."))) if re.fullmatch(r"[0-9]+(\.[0-9]+)+", cell) else None
