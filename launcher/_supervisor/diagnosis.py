"""Why a task failed, by its last words, and whether another attempt could go better."""

import os
import re
import shutil
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_TAIL_BYTES = 64_000
_START_MARKER = "=== tfherd starts"  # as templates/launch.sh.j2 prints it
_FULL_BELOW_BYTES = 1 << 20
_CANNOT_RUN = (126, 127)  # the shell's codes


class Diagnosis(NamedTuple):
    reason: str = ""
    hopeless: bool = False


_DISK_FULL = Diagnosis("its disk is full")
_SIGNS = {
    r"^\S+: error: (unrecognized arguments|argument |the following arguments)|^FATAL Flags parsing error"
    r"|^[\w.]*(UnrecognizedFlagError|IllegalFlagValueError)": Diagnosis("its flags are wrong", True),
    r"^[\w.]*(NanLossDuringTrainingError|Error\b.*(Model diverged|Nan in summary histogram))"
    r"|Tensor had (NaN|Inf)": Diagnosis("training has diverged to NaN", True),
    r"^error: The port guard is not loaded": Diagnosis("it has unloaded the port guard", True),
    r"^error: This worker was given GPU": Diagnosis("TensorFlow does not see its GPU", True),
    r"^\S*python[\d.]*: (can't open file|No module named)": Diagnosis("its script is not there", True),
    r"No space left on device|Disk quota exceeded": _DISK_FULL,
    r"DataLossError.*Checksum does not match": Diagnosis("its checkpoint is damaged"),
}


def of_exit(code: int, log: Path) -> Diagnosis:
    if code <= 0:
        return Diagnosis()
    if code in _CANNOT_RUN:
        return Diagnosis("its command cannot be run", True)
    with suppress(OSError), log.open("rb") as file:
        if shutil.disk_usage(log).free < _FULL_BELOW_BYTES:  # then the log may lack its last words
            return _DISK_FULL
        file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL_BYTES))
        said = file.read().decode(errors="replace").rpartition(_START_MARKER)[2]
        return next((found for sign, found in _SIGNS.items() if re.search(sign, said, re.M)), Diagnosis())
    return Diagnosis()
