"""How long a host that does not hear the keeper goes on waiting for it. Pure."""

from collections.abc import Collection
from dataclasses import dataclass

from launcher._keeper.machine import HOST_GONE, HOST_REFUSAL, HOST_SILENCE

# Each is later than the keeper's own, so that the keeper decides whenever it can.
SILENCE_THAT_ENDS_TASKS = HOST_SILENCE + 15
SILENCE_THAT_ENDS_CLAIMS = HOST_GONE + 10
CUT_OFF = 3600.0  # within which a run with min_workers can take the host back
REBOOT = 24 * 3600.0
BOOT = 180.0  # for which a host that shuts down or boots may be up without its supervisord


@dataclass(frozen=True)
class Asked:
    """What the run's other hosts have answered."""

    refused_for: float = 0.0  # seconds, by the keeper's host
    silences: Collection[float] = ()  # for how long each has not heard the keeper; infinite if it refuses


def gives_up(silence: float, asked: Asked, is_elastic: bool, resumes_after_reboot: bool) -> bool:
    if silence <= SILENCE_THAT_ENDS_CLAIMS:
        return False
    if resumes_after_reboot:
        return asked.refused_for > BOOT or silence > REBOOT
    if not is_elastic or silence > CUT_OFF:
        return True
    if asked.refused_for:
        return asked.refused_for > HOST_REFUSAL
    # If it reaches nobody, it may be the one that is cut off.
    return bool(asked.silences) and min(asked.silences) > SILENCE_THAT_ENDS_TASKS
