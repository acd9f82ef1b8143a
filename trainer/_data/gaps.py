"""The places in the stream that slower async workers had not reached when the workers changed.

All then go on from the mean position. As many places lie between the mean and the furthest position as
are unread before the furthest, so the former stand for the latter, in order. A gap is kept as the
positions at which the workers stood. A second change before it is filled adds another, on top of it.
"""

from __future__ import annotations

from typing import Iterable, Sequence

Gaps = Sequence[Sequence[int]]  # the newest first

END = -1  # of each gap, as it is stored


def place_to_read(gaps: Gaps, place: int) -> int:
    for stood in gaps:
        place = _unread(stood, place)
    return place


def _unread(stood: Sequence[int], place: int) -> int:
    count = len(stood)
    if place >= max(stood):
        return place
    index, edges = place - sum(stood) // count, sorted(set(stood))
    for low, high in zip(edges, edges[1:]):
        behind = [worker for worker, position in enumerate(stood) if position <= low]
        row, column = divmod(index, len(behind))
        if low + row * count < high:
            return low + row * count + behind[column]
        index -= len(behind) * (high - low) // count
    return place


def after(gaps: Gaps, saved: Sequence[int], resumed: Sequence[int]) -> list[Sequence[int]]:
    """Those that are open once the workers have gone from the `saved` positions to the `resumed` ones."""
    still_open, first = [], min(resumed)
    for stood in [saved, *gaps] if saved and saved != resumed else gaps:
        if first < max(stood):
            still_open.append(stood)
            first = _unread(stood, first)
    return still_open


def in_batches(gaps: Gaps, batch_size: int) -> Gaps:
    """For workers that take whole batches in turn. Batches of another size cannot fill a gap."""
    fit = all(
        position % batch_size == (position - stood[0]) % (batch_size * len(stood)) == 0
        for stood in gaps
        for position in stood
    )
    return [[position // batch_size for position in stood] for stood in gaps] if fit else []


def encoded(gaps: Gaps, room: int) -> list[int]:
    """The oldest are given up if there is no room."""
    numbers: list[int] = []
    for stood in gaps:
        if len(numbers) + len(stood) >= room:
            break
        numbers += [*stood, END]
    return numbers + [END] * (room - len(numbers))


def decoded(numbers: Iterable[int]) -> list[list[int]]:
    gaps: list[list[int]] = [[]]
    for number in numbers:
        if number != END:
            gaps[-1].append(int(number))
        elif gaps[-1]:
            gaps.append([])
    return gaps[:-1]
