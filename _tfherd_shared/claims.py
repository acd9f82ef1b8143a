"""What runs hold on a machine, and what they wait for: the words of their `live` files."""

from __future__ import annotations

import re
from dataclasses import dataclass

TRIAL = "trial"  # marks the file of a trial, whose supervisord is its sweep's


@dataclass(frozen=True, order=True)
class Wish:
    """Of a run that waits. It has one ticket on all hosts, so that they agree on who is first."""

    ticket: str
    most: int  # of the GPUs, or of the host's slots, that it could use
    gpus: tuple[int, ...]  # the best first; none if it waits for slots
    host: str

    def __str__(self) -> str:
        return f"wish={self.ticket}/{self.most}/{','.join(map(str, self.gpus))}/{self.host}"


@dataclass(frozen=True)
class Claims:
    """What running supervisords hold for their tasks, which may not have taken it yet."""

    ports: frozenset[int] = frozenset()
    gpus: frozenset[int] = frozenset()
    slots: tuple[str, ...] = ()  # a host's name for each worker that has no GPU
    wishes: tuple[Wish, ...] = ()

    @classmethod
    def parse(cls, text: str) -> Claims:
        def values(pattern: str) -> list[str]:
            return re.findall(rf"(?<!\S){pattern}", text)

        wishes = (
            Wish(ticket, int(most), tuple(map(int, re.findall(r"\d+", gpus))), host)
            for ticket, most, gpus, host in (each.split("/") for each in values(r"wish=(\S+)"))
        )
        ports, gpus = (frozenset(map(int, values(rf"{key}=(\d+)"))) for key in ("port", "gpu"))
        return cls(ports, gpus, tuple(values(r"slot=(\S+)")), tuple(sorted(wishes)))

    def words(self) -> list[str]:
        return [
            *(f"port={port}" for port in sorted(self.ports)),
            *(f"gpu={gpu}" for gpu in sorted(self.gpus)),
            *(f"slot={host}" for host in self.slots),
            *map(str, self.wishes),
        ]

    def __add__(self, other: Claims) -> Claims:
        wishes = tuple(sorted([*self.wishes, *other.wishes]))
        return Claims(self.ports | other.ports, self.gpus | other.gpus, self.slots + other.slots, wishes)


def next_ticket(now: float, waiting: list[Wish], launch: str) -> str:
    """Later than every ticket that waits, however wrong the laptops' clocks are."""
    milliseconds = max([int(now * 1000), *(int(wish.ticket.partition("-")[0]) + 1 for wish in waiting)])
    return f"{milliseconds:015}-{launch}"
