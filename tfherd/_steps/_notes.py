"""Tell what a host has repaired or moved aside."""

from collections.abc import Collection, Sequence

from _tfherd_shared.records import Document
from tfherd._base import events, wording
from tfherd._context.step import HostStep

_WORDS = {
    "repaired": "repaired {files} that had been changed or lost: {names}",
    "moved": "moved {files} that no deploy had sent ({names}) to {where}/",
    "earlier": "moved the earlier results to {where}/",
    "own": "the run goes on with its own {names}, which it saved over the shipped code's",
    "saved over": "the shipped code takes the place of {names}; what was there is kept, as in {where}",
}


def tell(step: HostStep, phase: str, notes: list[Document]) -> None:
    for note in notes:
        if count := note["count"]:
            files, names = wording.counted(count, "file"), some(note["names"], count)
            text = _WORDS[note["what"]].format(
                files=files, names=names, where=wording.printable(note["where"])
            )
            events.say(phase, f"{step.host}: {text}")


def some(first: Sequence[str], count: int) -> str:
    more = f" and {count - len(first):,} more" if count > len(first) else ""
    return ", ".join(map(wording.printable, first)) + more


def named(names: Collection[str], most: int = 3) -> str:
    return some(sorted(names)[:most], len(names))
