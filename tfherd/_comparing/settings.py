"""What a run was started with, by dotted key, and which of that sets runs apart."""

import json
import math
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from _tfherd_shared.records import Document, RunRecord
from tfherd._job import trainer_flags
from tfherd._job.schema import Job

_HIDDEN = "(hidden)"
# Names, paths, and what surrounds a run without shaping it. on_end may hold a webhook's secret.
_NO_SETTINGS = {"name", "ship_anyway", "writes_to", "allow_from", "encrypt", "on_end", "sweep"}
_NO_SETTINGS |= {"restarts", "grace_period", "stall_timeout"}
_BY_VERSION = ("code", "data", "requirements")
_VERSION_DIGITS = 8
_AS_IN_JSON = re.compile(r"true|false|-?(0|[1-9][0-9]{0,30})(\.[0-9]+)?([eE][+-]?[0-9]+)?")


@dataclass(frozen=True)
class Settings:
    chosen: Document = field(default_factory=dict)
    defaults: Document = field(default_factory=dict)
    swept: Document = field(default_factory=dict)

    @cached_property
    def values(self) -> Document:
        return self.defaults | self.chosen | self.swept


def of_record(record: RunRecord, swept: Document) -> Settings:
    """For a trial, `record` may be its sweep's."""
    job, versions = record.get("job", {}), record.get("versions", {})
    if not job:
        return Settings(swept=swept)
    # An earlier release's record lacks the keys that came later.
    defaults = {key: each.default for key, each in Job.model_fields.items() if key not in _NO_SETTINGS}
    given = {key: job[key] for key in defaults if key in job}
    del defaults["args"], defaults["env"]
    args = given.pop("args", {})
    defaults |= {f"env.{name}": _HIDDEN for name in given.pop("env", {})}
    given |= {key: _short(versions.get(key)) for key in _BY_VERSION}
    if str(job.get("data")).startswith("sample:"):
        given["data"] = job["data"]
    workers = sum(task["name"].startswith("worker") for task in record.get("tasks", []))
    given["workers"], defaults["workers"] = workers or job.get("workers") or 1, 1
    given["command"], defaults["command"] = shlex.join(job.get("command", [])) or None, None
    if not given["command"]:
        defaults |= _of_flags(_trainer_defaults(swept.get("args.kind", args.get("kind"))))
        args = {name: text for name, text in args.items() if name != "model_dir"}
        args |= (
            {"finetune": _short(versions["weights"])}
            if versions.get("weights") and not args.get("pretrained")
            else {}
        )
    given |= _of_flags(args)
    chosen = {key: value for key, value in given.items() if not _are_same(value, defaults.get(key))}
    return Settings(chosen, {key: value for key, value in defaults.items() if value is not None}, swept)


def differing(runs: Sequence[Settings]) -> list[str]:
    """Swept keys come first, and always. A default is no difference from a run that has no such key."""
    values = [each.values for each in runs]

    def differs(key: str) -> bool:
        present = [each[key] for each in values if key in each]
        is_lacking = len(present) < len(runs) and any(key in each.chosen for each in runs)
        return is_lacking or not all(_are_same(value, present[0]) for value in present)

    swept = dict.fromkeys(key for each in runs for key in each.swept)
    others = {key for each in values for key in each} - swept.keys()
    return [*swept, *sorted(filter(differs, others))]


def _trainer_defaults(kind: str | None) -> dict[str, str]:
    args = {"kind": kind or trainer_flags.value({}, "kind")}
    flags = trainer_flags._flags()
    fitting = [
        name for name in trainer_flags.names() if args["kind"] in flags[name].get("kinds", args["kind"])
    ]
    return {name: trainer_flags.value({} if name == "kind" else args, name) for name in fitting}


def _of_flags(args: dict[str, str]) -> Document:
    return {f"args.{name}": _typed(text) for name, text in args.items()}


def _typed(text: object) -> object:
    """A job's flags are text. As numbers, 1e-3 and 0.001 are the same; 007 stays text."""
    is_plain = isinstance(text, str) and _AS_IN_JSON.fullmatch(text)
    return value if is_plain and math.isfinite(value := json.loads(str(text))) else text


def _are_same(one: object, other: object) -> bool:
    return one == other and isinstance(one, bool) == isinstance(other, bool)


def _short(version: str | None) -> str | None:
    return version and re.sub(rf"(?<![^-])([0-9a-f]{{{_VERSION_DIGITS}}})[0-9a-f]+", r"\1", version, count=1)
