"""Why a task failed, by its status or its last words, and whether another attempt could go better."""

import os
import re
import shutil
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from _tfherd_shared import task_status
from _tfherd_shared.records import START_MARKER

_TAIL_BYTES = 64_000
_FULL_BELOW_BYTES = 1 << 20


class Diagnosis(NamedTuple):
    reason: str = ""
    hopeless: bool = False


_DISK_FULL = Diagnosis("its disk is full")
# In what Python, TensorFlow and the system print.
_SIGNS = {
    r"^\S+: error: (unrecognized arguments|argument |the following arguments)|^FATAL Flags parsing error"
    r"|^[\w.]*(UnrecognizedFlagError|IllegalFlagValueError)": Diagnosis("its flags are wrong", True),
    r"^[\w.]*(NanLossDuringTrainingError|Error\b.*(Model diverged|Nan in summary histogram))"
    r"|Tensor had (NaN|Inf)": Diagnosis("training has diverged to NaN", True),
    r"^\S*python[\d.]*: (can't open file|No module named)": Diagnosis("its script is not there", True),
    r"No space left on device|Disk quota exceeded": _DISK_FULL,
    r"DataLossError.*Checksum does not match": Diagnosis("its checkpoint is damaged"),
}


def of_exit(code: int, log: Path, status_file: Path | None = None) -> Diagnosis:
    if code <= 0:
        return Diagnosis()
    if code in task_status.EXIT_CANNOT_RUN:
        return Diagnosis("its command cannot be run", True)
    with suppress(OSError, ValueError):
        if status_file and (cause := task_status.parse(status_file.read_bytes()).final_cause):
            return Diagnosis(cause, True)
    with suppress(OSError), log.open("rb") as file:
        if shutil.disk_usage(log).free < _FULL_BELOW_BYTES:  # then the log may lack its last words
            return _DISK_FULL
        file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL_BYTES))
        said = file.read().decode(errors="replace").rpartition(START_MARKER)[2]
        return next((found for sign, found in _SIGNS.items() if re.search(sign, said, re.M)), Diagnosis())
    return Diagnosis()
