"""The one error that users see, and help with wording it."""

import reprlib
from collections.abc import Iterable
from difflib import get_close_matches

from pydantic_core import ErrorDetails

from tfherd._base.wording import inert

_EXPECTED = {
    "bool": "true or false",
    "dict": "`key: value` pairs, with a space after each colon",
    "finite": "a number",
    "float": "a number",
    "int": "a whole number",
    "list": "a line of text or a list",
    "path": "one path",
    "string": "text",
}
_BOUNDS = {"ge": "at least", "gt": "more than", "le": "at most", "lt": "less than"}
_MOST_PROBLEMS_TOLD = 50


class UserError(Exception):
    """Something the user can fix. The message gives place, cause and cure, and needs no traceback."""


class InvalidKey(ValueError):
    """From a check of a whole job, for which pydantic knows no key."""

    def __init__(self, key: str, problem: str) -> None:
        self.key, self.problem = key, problem
        super().__init__(f"{key}: {problem}")


def message_of(error: UserError | OSError) -> str:
    """Ansible shows this by itself, too."""
    if isinstance(error, UserError):
        return inert(str(error))
    place = error.filename or "This machine"
    return inert(f"{place}: {error.strerror or error}. Fix that, then try again.")


def raise_all(problems: Iterable[str]) -> None:
    if lines := list(dict.fromkeys(problems)):
        if lines[_MOST_PROBLEMS_TOLD:]:
            lines[_MOST_PROBLEMS_TOLD:] = [f"... and {len(lines) - _MOST_PROBLEMS_TOLD:,} more."]
        raise UserError("\n".join(lines))


def suggest(word: str, known: Iterable[str]) -> str:
    choices = sorted(known)
    # A prefix that all share, such as tfherd_, would make any word look near.
    prefixes = {"".join(choice.partition("_")[:2]) for choice in choices}
    prefix = prefixes.pop() if len(prefixes) == 1 < len(choices) else ""
    endings = [choice.removeprefix(prefix) for choice in choices]
    ending = word.lower().removeprefix(prefix)
    if prefix and not word.lower().startswith(prefix):  # then that is what is misspelt
        ending = max((each for each in endings if ending.endswith(f"_{each}")), key=len, default=ending)
    if nearest := get_close_matches(ending, endings, n=1) or get_close_matches(
        ending.rpartition("_")[2], endings, 1, 1
    ):
        return f"Did you mean {prefix}{nearest[0]}?"
    return f"Choose from: {', '.join(choices)}."


def key_of(error: ErrorDetails) -> str:
    cause = error.get("ctx", {}).get("error")
    return cause.key if isinstance(cause, InvalidKey) else ".".join(map(str, error["loc"]))


def explained(error: ErrorDetails, known_keys: Iterable[str]) -> str:
    """One of pydantic's errors as `key: cause. Cure.`"""
    key = key_of(error)
    if error["type"] == "extra_forbidden":
        problem = f"unknown name. {suggest(key, known_keys)}"
    elif error["type"] == "missing":
        problem = "missing. Add it."
    elif error["type"] == "value_error":
        cause = error["ctx"]["error"]
        problem = cause.problem if isinstance(cause, InvalidKey) else str(cause)
    else:
        problem = f"{_described(error['input'])} will not do. Write {_expected(error)}."
    return f"{key}: {problem}" if key else problem


def _described(value: object) -> str:
    if isinstance(value, list | dict):
        return "a list" if isinstance(value, list) else "a mapping"
    return "an empty value" if value in (None, "") else reprlib.repr(value)


def _expected(error: ErrorDetails) -> str:
    for name, words in _BOUNDS.items():
        if name in error.get("ctx", {}):
            return f"{words} {error['ctx'][name]:g}"
    by_pydantic = error["msg"].removeprefix("Input should be ").replace("'", "")
    return _EXPECTED.get(error["type"].partition("_")[0], by_pydantic)


def last_lines(text: str, count: int) -> str:
    return "\n".join([line for line in text.splitlines() if line.strip()][-count:])
