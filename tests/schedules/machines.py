"""A machine as it truly is, and what one run's supervisord knows of it."""

from collections.abc import Callable
from dataclasses import dataclass, field

from _tfherd_shared import placement
from _tfherd_shared.claims import Claims
from _tfherd_shared.placement import Candidate


@dataclass
class Machine:
    gpus: list[int]
    is_up: bool = True
    strangers: set[int] = field(default_factory=set)
    loaded_until: dict[int, float] = field(default_factory=dict)  # by our tasks, as nvidia-smi tells it
    claimed_at: dict[int, float] = field(default_factory=dict)
    held_until: dict[int, float] = field(default_factory=dict)
    claims: Claims = field(default_factory=Claims)
    _live: dict[object, str] = field(default_factory=dict)

    def write(self, owner: object, claims: Claims) -> None:
        """By way of the words of a `live` file."""
        words = " ".join(claims.words())
        if self._live.get(owner, "") != words:
            self._live[owner] = words
            self.claims = Claims.parse(" ".join(self._live.values()))


class Watcher:
    """Claims are read anew for each offer, as under the lock. The look at the GPUs is older."""

    def __init__(self, machine: Machine, uniform: Callable[[float, float], float]) -> None:
        self.machine = machine
        self.strangers_at_the_look: set[int] = set()
        self.saw_a_stranger_at: dict[int, float] = {}  # where it cannot have been taken for a task of ours
        self._idleness = placement.Idleness(uniform)

    def look(self, now: float) -> None:
        machine = self.machine
        self._note_claims(now)
        self.strangers_at_the_look = set(machine.strangers)
        for gpu in machine.strangers - machine.claims.gpus:
            if now - machine.held_until.get(gpu, -99) > 2 * placement.LAG_SECONDS:
                self.saw_a_stranger_at[gpu] = now
        busy = machine.strangers | {gpu for gpu, until in machine.loaded_until.items() if until > now}
        self._idleness.note_look(now, {gpu: gpu not in busy for gpu in machine.gpus})

    def offer(self, now: float, candidate: Candidate, ticket: str) -> list[int]:
        self._note_claims(now)
        idleness = self._idleness
        return placement.offer(candidate, ticket, self.machine.claims, idleness.idle, idleness.calming(now))

    def _note_claims(self, now: float) -> None:
        self._idleness.note_claims(now, self.machine.claims.gpus)
