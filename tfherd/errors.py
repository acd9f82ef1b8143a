"""The one error that users see, and help with wording it."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(Exception):
    """Something the user can fix. The message gives place, cause and cure, and needs no traceback."""


def raise_all(problems: Iterable[str]) -> None:
    if lines := list(dict.fromkeys(problems)):
        raise UserError("\n".join(lines))


def suggest(word: str, known: Iterable[str]) -> str:
    choices = sorted(known)
    if nearest := get_close_matches(word.lower(), choices, n=1):
        return f"Did you mean {nearest[0]}?"
    return f"Choose from: {', '.join(choices)}."


def last_lines(text: str, count: int) -> str:
    return "\n".join([line for line in text.splitlines() if line.strip()][-count:])
