"""The command line. flags.json lists the flags, so that the laptop can check a job against them."""

from __future__ import annotations

import argparse
import json
import math
from pathlib import Path
from typing import Any, Callable, Sequence

from _tfherd_shared import flag_rules


def switch(text: str) -> bool:
    if text.lower() in ("true", "yes", "on", "1"):
        return True
    if text.lower() in ("false", "no", "off", "0"):
        return False
    raise ValueError(text)


def number(text: str) -> float:
    if not math.isfinite(float(text)):
        raise ValueError(text)
    return float(text)


def integers(text: str) -> str:
    if min(map(int, text.split(","))) < 1:
        raise ValueError(text)
    return text


def _steps(text: str) -> str:
    if not (text.lower() == "auto" or text.isdecimal()):
        raise argparse.ArgumentTypeError(f"{text!r} will not do. Write a whole number, or auto.")
    return str(int(text)) if text.isdecimal() else "auto"


_CONVERTERS: dict[str, Callable[[str], Any]] = {
    "text": str,
    "switch": switch,
    "integer": int,
    "integers": integers,
    "number": number,
    "steps": _steps,
}


def parse(argv: Sequence[str] | None = None) -> argparse.Namespace:
    known = json.loads(Path(__file__).with_name("flags.json").read_text())
    parser = argparse.ArgumentParser("python -m trainer", "%(prog)s [--FLAG=VALUE ...]", allow_abbrev=False)
    for name, flag in known.items():
        bare: dict[str, Any] = {"nargs": "?", "const": True} if flag["type"] == "switch" else {}
        parser.add_argument(
            f"--{name}",
            type=_CONVERTERS[flag["type"]],
            default=argparse.SUPPRESS,
            choices=flag.get("choices"),
            help=f"{flag['help']} (default: {flag['default']!r})",
            **bare,
        )
    flags = parser.parse_args(argv)
    kind = getattr(flags, "kind", known["kind"]["default"])
    for name, flag in known.items():
        if name not in flags:
            setattr(flags, name, flag.get("defaults", {}).get(kind, flag["default"]))
            continue
        if kind not in flag.get("kinds", [kind]):
            parser.error(f"--{name} is not for --kind={kind}, but for {', '.join(flag['kinds'])}")
        if "minimum" in flag and getattr(flags, name) < flag["minimum"]:
            parser.error(f"--{name} must be at least {flag['minimum']}")
        if "maximum" in flag and getattr(flags, name) > flag["maximum"]:
            parser.error(f"--{name} must be at most {flag['maximum']}")
    if flags.local_steps != "0" and not flags.issync:
        parser.error("--local_steps keeps the workers in step, and --issync=false does not. Leave one out.")
    flags.pretrained = "" if flags.pretrained.lower() == "false" else flags.pretrained
    for name, problem in flag_rules.conflicts(
        lambda name: getattr(flags, name) != known[name]["default"], kind
    ):
        parser.error(f"--{name}: {problem}")
    try:
        flag_rules.Criterion.parse(flags.best_by)
    except ValueError as problem:
        parser.error(f"--best_by: {problem}")
    return flags
