"""What nvidia-smi says of a host's GPUs. `show_gpus` in launcher/scripts/common.sh asks it."""

import re
from dataclasses import dataclass, field

NO_GPU = "No devices were found"

# In a container and under WSL, other people's processes are not listed, so memory and load count too.
_IDLE_MEBIBYTES, _IDLE_PERCENT = 1024, 10
_DESKTOP_SHARE_OF_MEMORY, _DESKTOP_PERCENT = 0.25, 40
_SMALLEST_CUDA_CONTEXT_MEBIBYTES = 50

# These are listed among the processes that compute, since they decode video or draw with Vulkan.
_DESKTOP_PROGRAM = re.compile(
    r"(^|/)((gnome|cosmic|xdg-desktop-portal|kwin|plasma)[\w-]*|Xorg|Xwayland|nautilus|ptyxis|snapd-desktop-integration"
    r"|chrom(e|ium)|firefox(-bin)?|nxnode\.bin|anydesk|rustdesk|sunshine)( |$)|--type=gpu-process"
)

# Drivers of the 470 series and before have no compute_cap field. Of the GPUs that they drive, these are
# the ones that TensorFlow 1.14 does not. A vGPU is named after its card, as in GRID A100D-40C.
_CAPABILITY_BY_NAME = {
    r"A(2|10|16|30|40|100|800)[DGMX]{0,2}|RTX ?(30[5-9]0|A[0-9]+)|RTX 2050|MX570|CMP (70|90|170)HX": (8,),
    r"GRID K[0-9]+Q?|Tesla K(8|10)|NVS 510|Quadro (410|K(420|600|2000D?|4000|4200|5000|500M|[1-5][01]00M))"
    r"|GTX (6[4-9][05]|7[67][05])(MX?)?|GTX (780|870|880)M|GT (740|6(40|45|50)M|7(45|50|55)M)": (3, 0),
}
_OUT_OF_ORDER = re.compile(r"GPU is lost|GPU requires reset")


@dataclass(frozen=True)
class Gpu:
    """None is what the driver does not tell."""

    index: int
    name: str = ""
    used_mebibytes: int | None = None
    total_mebibytes: int | None = None
    busy_percent: int | None = None
    computing: bool = False  # some process, other than a desktop's, has a CUDA context on it
    driver: tuple[int, ...] | None = None
    capability: tuple[int, ...] | None = None
    out_of_order: bool = False
    has_desktop: bool = False
    is_mig: bool = False  # split into slices, whose use is not told
    uuid: str = field(default="", compare=False)

    @property
    def idle(self) -> bool:
        mebibytes, percent = float(_IDLE_MEBIBYTES), _IDLE_PERCENT
        if self.has_desktop:
            mebibytes = max(mebibytes, (self.total_mebibytes or 0) * _DESKTOP_SHARE_OF_MEMORY)
            percent = _DESKTOP_PERCENT
        quiet = (self.used_mebibytes or 0) < mebibytes and (self.busy_percent or 0) < percent
        return quiet and not self.computing and not self.is_mig

    @property
    def memory(self) -> str:
        if self.used_mebibytes is None or self.total_mebibytes is None:
            return "memory not known"
        return f"{self.used_mebibytes / 1024:.1f} of {self.total_mebibytes / 1024:.0f} GB"


def parse(table: str, computing: str, modes: str = "") -> tuple[Gpu, ...]:
    """The columns of the three answers follow. Those in brackets are there if the driver knows them.

    table: index, uuid, memory.used, memory.total, utilization.gpu, driver_version, name, [compute_cap]
    computing, for each process: gpu_uuid, [used_memory, process_name]
    modes: uuid, display_active, [mig.mode.current]
    """
    found = []
    for line in table.splitlines():
        cells = _cells(line)
        if len(cells) < 7 or not cells[0].isdigit():  # a warning among the rows
            continue
        index, uuid, used, total, busy, driver, name = cells[:7]
        processes = _rows_of(uuid, computing)
        others = [held or used for held, program in processes if not _DESKTOP_PROGRAM.search(program)]
        display, mig = next(iter(_rows_of(uuid, modes)), ("", ""))
        gpu = Gpu(
            int(index),
            name,
            *(_number(used), _number(total), _number(busy)),
            computing=any(map(_could_be_a_cuda_context, others)),
            driver=_version(driver),
            capability=_version(cells[-1]) or _capability_of(name),
            out_of_order=bool(_OUT_OF_ORDER.search(line)) or "Unknown Error" in used,
            has_desktop=display == "Enabled" or len(others) < len(processes),
            is_mig=mig == "Enabled" or (mig != "Disabled" and "Insufficient Permissions" in total),
            uuid=uuid,
        )
        found.append(gpu)
    return tuple(found)


def users(gpu: Gpu, processes: str) -> list[int]:
    """Ids of those that compute there. The columns are gpu_uuid, pid, used_memory and process_name."""
    rows = (_cells(line, 3) for line in processes.splitlines())
    return [
        int(row[1])
        for row in rows
        if row[3:] and row[0] == gpu.uuid and row[1].isdigit()
        if _could_be_a_cuda_context(row[2]) and not _DESKTOP_PROGRAM.search(row[3])
    ]


def lost(answer: str) -> str:
    """The line about a GPU that no longer answers, and so has no row. The exit code need not tell of it."""
    return next((line for line in answer.splitlines() if "Unable to determine the device handle" in line), "")


def dotted(version: tuple[int, ...]) -> str:
    """A compute capability, as 7.5 or 8.x; or a driver's version, as 535.104.05."""
    digits = 2 if version >= (100,) else 1
    return ".".join(f"{number:0{digits}}" for number in version) + (".x" if len(version) == 1 else "")


def _cells(line: str, most: int = -1) -> list[str]:
    return [cell.strip() for cell in line.split(",", most)]


def _rows_of(uuid: str, answer: str) -> list[tuple[str, str]]:
    """The two cells after the uuid, which are empty if the answer lacks them."""
    rows = ([*_cells(line, 2), "", ""] for line in answer.splitlines())
    return [(row[1], row[2]) for row in rows if uuid.startswith("GPU-") and row[0] == uuid]


def _could_be_a_cuda_context(mebibytes: str) -> bool:
    return not mebibytes.isdigit() or int(mebibytes) >= _SMALLEST_CUDA_CONTEXT_MEBIBYTES


def _capability_of(name: str) -> tuple[int, ...] | None:
    return next(
        (known for names, known in _CAPABILITY_BY_NAME.items() if re.search(rf"\b({names})\b", name)), None
    )


def _number(cell: str) -> int | None:
    return int(cell) if cell.isdigit() else None  # or [N/A], [Not Supported] and their like


def _version(cell: str) -> tuple[int, ...] | None:
    return tuple(map(int, cell.split("."))) if re.fullmatch(r"[0-9]+(\.[0-9]+)+", cell) else None
