"""The one error that users see, and help with wording it."""

from collections.abc import Iterable
from difflib import get_close_matches

from pydantic_core import ErrorDetails

_EXPECTED = {
    "dict": "keys with values, as in {key: value}",
    "float": "a number",
    "int": "a whole number",
    "list": "a line of text or a list",
    "path": "a folder's name",
    "string": "one value, not a list or mapping",
}


class UserError(Exception):
    """Something the user can fix. The message gives place, cause and cure, and needs no traceback."""


def message_of(error: UserError | OSError) -> str:
    if isinstance(error, UserError):
        return str(error)
    return f"{error.filename or 'This machine'}: {error.strerror or error}. Put that right, then try again."


def raise_all(problems: Iterable[str]) -> None:
    if lines := list(dict.fromkeys(problems)):
        raise UserError("\n".join(lines))


def suggest(word: str, known: Iterable[str]) -> str:
    choices = sorted(known)
    if nearest := get_close_matches(word.lower(), choices, n=1):
        return f"Did you mean {nearest[0]}?"
    return f"Choose from: {', '.join(choices)}."


def explained(error: ErrorDetails, known_keys: Iterable[str]) -> str:
    """One of pydantic's errors as `key: cause. Cure.`"""
    key = ".".join(map(str, error["loc"]))
    if error["type"] == "extra_forbidden":
        problem = f"unknown name. {suggest(key, known_keys)}"
    elif error["type"] == "missing":
        problem = "missing. Add it."
    elif error["type"] == "value_error":
        problem = str(error["ctx"]["error"])
    elif expected := _EXPECTED.get(error["type"].partition("_")[0]):
        problem = f"write {expected}."
    else:
        problem = error["msg"].replace("Input should be", "write a value that is") + "."
    return f"{key}: {problem}" if key else problem


def last_lines(text: str, count: int) -> str:
    return "\n".join([line for line in text.splitlines() if line.strip()][-count:])
