"""Check a job's `args` against the built-in trainer's own list of flags, without importing the trainer."""

import json
import re
from collections.abc import Mapping
from functools import cache
from typing import Any

from pydantic import FiniteFloat, TypeAdapter, ValidationError

from tfherd import placeholders
from tfherd.errors import suggest
from tfherd.paths import COLLECTION

CLUSTER_FLAGS = ("ps_hosts", "worker_hosts", "job_name", "task_index")
_TYPES: dict[str, tuple[Any, str]] = {
    "text": (str, "text"),
    "switch": (bool, "true or false"),
    "integer": (int, "a whole number"),
    "number": (FiniteFloat, "a number"),
}


@cache
def _flags() -> dict[str, dict[str, Any]]:
    flags: dict[str, dict[str, Any]] = json.loads((COLLECTION / "trainer/flags.json").read_bytes())
    flags["net"]["choices"] = [net.stem for net in (COLLECTION / "trainer/nets").glob("[!_]*.py")]
    return flags


def checked(args: Mapping[str, str]) -> dict[str, str]:
    """Each value in one spelling, so that 1e-3 and 0.001 are the same job. Raises ValueError."""
    return {name: _checked(name, text) for name, text in args.items()}


def value(args: Mapping[str, str], name: str) -> str:
    return args.get(name, _spelt(_flags()[name]["default"]))


def names() -> set[str]:
    """The flags that a job may set."""
    return _flags().keys() - {*CLUSTER_FLAGS, "model_dir", "output_dir"}


def without_defaults(args: Mapping[str, str]) -> dict[str, str]:
    return {name: text for name, text in args.items() if text != value({}, name)}


def _checked(name: str, text: str) -> str:
    if name in CLUSTER_FLAGS:
        raise ValueError(f"args.{name}: tfherd sets this from the inventory. Remove it.")
    if name == "model_dir" and placeholders.without_spaces(text) != "{{model_dir}}":
        raise ValueError(
            "args.model_dir: the model is kept in the run's folder. Remove it, or set tfherd_home."
        )
    if name == "output_dir" or (name, text.lower()) == ("mode", "predicting"):
        raise ValueError(f"args.{name}: `tfherd evaluate` and `tfherd predict` set this. Remove it.")
    if name == "net" and ":" in text:
        if not all(word.isidentifier() for word in re.split(r"[.]|:(?=[^.:]*$)", text)) or ".py:" in text:
            raise ValueError(
                f"args.net: {text!r} will not do. Write module:function, as in nets.small:logits."
            )
        return text
    if name not in _flags():
        raise ValueError(f"args.{name}: the built-in trainer has no such flag. {suggest(name, names())}")
    flag = _flags()[name]
    kind, described = _TYPES[flag["type"]]
    given: str | float = text.lower() if "choices" in flag else text
    if kind is int and re.fullmatch(r"[0-9]+(\.[0-9]+)?[eE]\+?[0-9]+", text):  # as in max_steps: 1e5
        given = float(text)
    try:
        parsed = TypeAdapter(kind).validate_python(given)
    except ValidationError:
        raise ValueError(f"args.{name}: {text!r} will not do. Write {described}.") from None
    if "choices" in flag and parsed not in flag["choices"]:
        raise ValueError(f"args.{name}: there is no {text!r}. {suggest(text, flag['choices'])}")
    if "minimum" in flag and parsed < flag["minimum"]:
        raise ValueError(f"args.{name}: {text} is too small. Write at least {flag['minimum']}.")
    if "maximum" in flag and parsed > flag["maximum"]:
        raise ValueError(f"args.{name}: {text} is too large. Write at most {flag['maximum']}.")
    return _spelt(parsed)


def _spelt(parsed: Any) -> str:
    return parsed if isinstance(parsed, str) else json.dumps(parsed)
