"""Check a job's `args` against the built-in trainer's own list of flags, without importing the trainer."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from typing import Annotated, Any, Literal

from pydantic import Field, FiniteFloat, TypeAdapter, ValidationError

from _tfherd_shared import flag_rules
from tfherd._base.errors import InvalidKey, suggest
from tfherd._base.paths import COLLECTION
from tfherd._job import placeholders, pretrained
from tfherd._job.sweep import Axis, distinct

CLUSTER_FLAGS = ("ps_hosts", "worker_hosts", "job_name", "task_index")
FUNCTION_FLAGS = (
    "net",
    "model_fn",
    "input_fn",
    "read_fn",
    "callbacks_fn",
    "custom_objects_fn",
)  # they may name the user's code
_OF_EXPORT = ("formats", "decode", "by_its_graph", "inputs", "outputs", "examples", "samples", "tolerance")
_OF_COMMANDS = ("output_dir", "code_dir", "files", *_OF_EXPORT)
_NETS = {"classifier": "trainer/nets", "ssd": "trainer/detection/nets"}
_OF_EVERY_KIND = ("loss", "val_loss", "examples_per_second")
_OF_OUR_LOOP = ("learning_rate", "thawed_learning_rate", "loss_scale")
_METRICS = {
    "classifier": ("accuracy", "val_accuracy", *_OF_OUR_LOOP),
    "ssd": ("val_mAP", "class_loss", "box_loss", *_OF_OUR_LOOP),
    "estimator": ("accuracy", "val_accuracy"),
}
_INTEGERS = r"^ *[1-9][0-9]{0,3} *(, *[1-9][0-9]{0,3} *)*$"
_TYPES: dict[str, tuple[Any, str]] = {
    "text": (str, "text"),
    "integers": (Annotated[str, Field(pattern=_INTEGERS)], "whole numbers from 1, as in [3, 4, 5]"),
    "switch": (bool, "true or false"),
    "integer": (int, "a whole number"),
    "number": (FiniteFloat, "a number"),
    "steps": (Annotated[int, Field(ge=0)] | Literal["auto"], "a whole number, or auto"),
}


@cache
def _flags() -> dict[str, dict[str, Any]]:
    return dict(json.loads((COLLECTION / "trainer/flags.json").read_bytes()))


def _nets(kind: str) -> list[str]:
    return [net.stem for net in (COLLECTION / _NETS[kind]).glob("[!_]*.py")]


def checked(args: Mapping[str, str]) -> dict[str, str]:
    """Each value in one spelling, so that 1e-3 and 0.001 are the same job. Raises ValueError."""
    kind = _parsed("kind", value(args, "kind"), _flags()["kind"])
    found = {name: _checked(name, text, kind) for name, text in args.items()}
    if value(found, "local_steps") != "0" and value(found, "issync") == "false":
        raise InvalidKey(
            "args.local_steps",
            "this keeps the workers in step, and issync: false does not. Remove one of the two flags.",
        )
    return found


def _check_together(args: Mapping[str, str]) -> None:
    kind, changed = value(args, "kind"), without_defaults(args)
    for name, problem in flag_rules.conflicts(changed.__contains__, kind):
        raise InvalidKey(f"args.{name}", problem)
    if "pretrained" in changed and (unfit := pretrained.problem(args["pretrained"], _net(args))):
        raise InvalidKey("args.pretrained", unfit)
    scores = [name.removeprefix("val_") for name in metrics(args) or () if name.startswith("val_")]
    if scores and (score := flag_rules.Criterion.parse(value(args, "best_by")).score) not in scores:
        raise InvalidKey("args.best_by", f"the kind {kind} has no score {score}. {suggest(score, scores)}")


def _net(args: Mapping[str, str]) -> str:
    return pretrained.TEXTCNN if value(args, "kind") == "estimator" else value(args, "net")


def value(args: Mapping[str, str], name: str) -> str:
    return args.get(name, _default(name, args.get("kind")))


def names() -> set[str]:
    """The flags that a job may set."""
    return _flags().keys() - {*CLUSTER_FLAGS, *_OF_COMMANDS, "model_dir", "conventions"}


def varied(args: Mapping[str, str], name: str, axis: Axis, is_alone: bool) -> Axis:
    """A sweep's choices or range for one flag, checked and spelt as `checked` does."""
    kind = value(args, "kind")
    if name in ("kind", "mode") or (name == "issync" and not is_alone):
        raise ValueError("all trials of a sweep share this. To compare values, write one job for each.")
    if name == "pretrained" or (name == "net" and args.get("pretrained")):
        raise ValueError(
            "a sweep sends one set of pretrained weights to the hosts, so this cannot vary. "
            "Write one job for each value."
        )
    if isinstance(axis, list):
        if name == "finetune" and not all(placeholders.used(text) for text in axis if text):
            raise ValueError(
                "a sweep sends one checkpoint. "
                "To try several, put them in the data folder, and list each as {{ data_dir }}/NAME."
            )
        return distinct([_checked(name, text, kind) for text in axis])
    [(scale, ends)] = axis.items()
    takes = _flags().get(name, {"type": "number"})["type"]
    counts = takes in ("integer", "steps")
    if takes != "number" and not (counts and scale == "int"):
        cure = "List its choices" + ", or write an int range" * counts
        raise ValueError(f"this flag takes {_TYPES[takes][1]}. {cure}.")
    for end in ends:
        _checked(name, str(end), kind)
    return axis


def metrics(args: Mapping[str, str]) -> tuple[str, ...] | None:
    """All that the trainer may report. None if the user's model names its own."""
    return None if args.get("model_fn") else (*_OF_EVERY_KIND, *_METRICS[value(args, "kind")])


def without_defaults(args: Mapping[str, str]) -> dict[str, str]:
    return {name: text for name, text in args.items() if text != _default(name, args.get("kind"))}


def _default(name: str, kind: str | None) -> str:
    default = _flags()[name].get("defaults", {}).get(kind, _flags()[name]["default"])
    return "the model's own" if default is None else _spelt(default)


def _checked(name: str, text: str, kind: str) -> str:
    if name in CLUSTER_FLAGS:
        raise InvalidKey(f"args.{name}", "tfherd sets this from the inventory. Remove it.")
    if name == "model_dir" and placeholders.without_spaces(text) != "{{model_dir}}":
        raise InvalidKey(
            "args.model_dir",
            "the model is kept in the run's folder. Remove this flag. To use another disk, set tfherd_home.",
        )
    if name == "conventions":
        raise InvalidKey(
            "args.conventions", "tfherd sets this from the pretrained or finetune weights. Remove it."
        )
    if name in _OF_COMMANDS or (name == "mode" and text.lower() in ("predicting", "exporting", "checking")):
        raise InvalidKey(
            f"args.{name}", "`tfherd doctor`, `evaluate`, `predict` and `export` set this. Remove it."
        )
    if name not in _flags():
        raise InvalidKey(f"args.{name}", f"the built-in trainer has no such flag. {suggest(name, names())}")
    flag = _flags()[name]
    if kind not in flag.get("kinds", [kind]):
        raise InvalidKey(
            f"args.{name}",
            f"this is for the kind {' or '.join(flag['kinds'])}, and args.kind is {kind}. "
            "Remove it, or set args.kind.",
        )
    if name == "net" and not (kind == "classifier" and ":" in text):
        if kind != "ssd" and text.lower() in _nets("ssd"):
            raise InvalidKey("args.net", f"{text} is a detector. Add kind: ssd to args.")
        return _parsed(name, text, {**flag, "choices": _nets(kind)})
    if name in FUNCTION_FLAGS and text and not _names_a_function(text):
        raise InvalidKey(
            f"args.{name}", f"{text!r} will not do. Write module:function, as in nets.small:build."
        )
    if name == "pretrained":
        with suppress(ValidationError):
            return "true" if TypeAdapter(bool).validate_python(text) else ""
    if name == "best_by":
        try:
            flag_rules.Criterion.parse(text)
        except ValueError as error:
            raise InvalidKey("args.best_by", str(error)) from None
    return _parsed(name, text, flag)


def _names_a_function(text: str) -> bool:
    module, _, function = text.partition(":")
    return all(word.isidentifier() for word in [*module.split("."), function]) and not module.endswith(".py")


def _parsed(name: str, text: str, flag: Mapping[str, Any]) -> str:
    kind, described = _TYPES[flag["type"]]
    given: str | float = text.lower() if "choices" in flag or flag["type"] == "steps" else text
    if kind is int and re.fullmatch(r"[0-9]+(\.[0-9]+)?[eE]\+?[0-9]+", text):  # as in max_steps: 1e5
        given = float(text)
    try:
        parsed = TypeAdapter(kind).validate_python(given)
    except ValidationError:
        raise InvalidKey(f"args.{name}", f"{text!r} will not do. Write {described}.") from None
    if "choices" in flag and parsed not in flag["choices"]:
        raise InvalidKey(f"args.{name}", f"there is no {text!r}. {suggest(text, flag['choices'])}")
    if "minimum" in flag and parsed < flag["minimum"]:
        raise InvalidKey(f"args.{name}", f"{text} is too small. Write at least {flag['minimum']}.")
    if "maximum" in flag and parsed > flag["maximum"]:
        raise InvalidKey(f"args.{name}", f"{text} is too large. Write at most {flag['maximum']}.")
    return text.replace(" ", "") if flag["type"] == "integers" else _spelt(parsed)


def _spelt(parsed: Any) -> str:
    return parsed if isinstance(parsed, str) else json.dumps(parsed)
