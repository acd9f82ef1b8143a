"""Read a job file and `--set` values into a Job, or say what is wrong with them."""

import os
import re
from collections.abc import Hashable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from _tfherd_shared import sweep_space
from tfherd._base import events
from tfherd._base.errors import UserError, explained, key_of, raise_all, suggest
from tfherd._base.paths import shown
from tfherd._job import placeholders, trainer_flags
from tfherd._job.schema import _RUN_NAME, Job
from tfherd._job.sweep import flattened

_LARGEST_FILE = 1_000_000
_KEYS = Job.model_fields.keys()
_NESTED = ("args", "env", "sweep")
_NOTHING = ("", "~", "null", "Null", "NULL")
_SHELL_OPERATORS = ("&&", "||", "|", ";", ">", ">>", "<", "2>&1", "&")
_NEEDS_QUOTES = 'a value that begins with {{ needs quotes. Write it as in "{{ model_dir }}/logs".'
_NO_BREAK_SPACE = "it holds a no-break space, as text copied from a web page may. Type plain spaces."
# By a part of what PyYAML says.
_YAML_PROBLEMS = {
    "'\\t'": "YAML takes spaces, not tabs. Replace them.",
    "another document": "a second document begins here, and a job file holds one. Remove the ---.",
    "'<block ": "this line does not line up with those above it. Correct its indentation.",
    "mapping values are not allowed": (
        "a colon is out of place. Line up the keys, put quotes around a value that holds ': ', "
        "and put # in front of a title or note."
    ),
    "expected ':'": "this is not `key: value`. Put a colon and a space after the key, or # before a note.",
    "escape": "in double quotes a backslash begins an escape. Use single quotes.",
    "alias": "a value that begins with * needs quotes. Add them.",
    "'`'": "a line or value cannot begin with `. Remove the ``` lines of copied text, or add quotes.",
    "unexpected end of stream": "a quote is never closed. Close it.",
    "expected ',' or": "a bracket is never closed, or a comma is missing. Add it.",
}


class _Refused(yaml.MarkedYAMLError):
    """Valid YAML that is no job file. The problem is worded for the user already."""

    def __init__(self, problem: str, node: yaml.Node) -> None:
        super().__init__(problem=problem, problem_mark=node.start_mark)


class _TextLoader(yaml.BaseLoader):
    """Every value stays text, so `1e-3`, `007` and `no` reach the script as they were typed."""

    _size = 0

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        self.constructed_objects.pop(node, None)  # so that each use of an alias counts
        self._size += len(node.value) + 1
        if self._size > 2 * _LARGEST_FILE:
            raise _Refused(
                "its YAML aliases make the job larger than the limit of 1 MB. Use fewer aliases.", node
            )
        if node.tag.startswith("!") and node.tag != "!unsafe":
            raise _Refused(f"a job file cannot use {node.tag}. Write the value itself, in quotes.", node)
        return super().construct_object(node, deep)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise _Refused("a key must be one word. Remove the brackets, or add quotes.", key)
            if key.value == "<<":
                raise _Refused("a job file cannot merge with <<. Write the keys out.", key)
            if key.value in seen:
                raise _Refused(f"{key.value} is given twice. Keep one.", key)
            seen.add(key.value)
        return super().construct_mapping(node, deep)


def load(path: Path, settings: Iterable[str] = ()) -> Job:
    document = {key: value for key, value in _parse(path).items() if value not in _NOTHING}
    set_keys = {_apply(setting, document) for setting in settings}
    problems = [
        (key, f"{key}: {_unknown(key, 'Indent it under args.')}") for key in document if key not in _KEYS
    ]
    known = {key: value for key, value in document.items() if key in _KEYS}
    try:
        job = Job.model_validate(known, context={"folder": path.absolute().parent})
    except ValidationError as invalid:
        problems += [(key_of(error), explained(error, _KEYS)) for error in invalid.errors()]
    raise_all(
        f"--set {problem}" if key in set_keys else f"{shown(path)}: {problem}" for key, problem in problems
    )
    raise_all(
        f"--set {key}: the sweep varies this. Write --set sweep.over.{key}=VALUE."
        for key in (job.sweep.over if job.sweep else ())
        if key in set_keys
    )
    for doubt in _doubts(job):
        events.warn(f"{shown(path)}: {doubt}")
    return job


def _of_trial(job: Job, name: str, settings: Mapping[str, Any]) -> Job:
    """One trial of the sweep `job`. `settings` are those of its record."""
    over = job.sweep.over if job.sweep else {}
    sections = {"args": dict(job.args), "env": dict(job.env)}
    for key, value in settings.items():
        section, _, inner = key.partition(".")
        sections[section][inner] = sweep_space.text_of(over.get(key), value)
    if job.built_in:
        sections["args"] = trainer_flags.checked(sections["args"])
    shared = {"workers": job.workers or 1, "read_only_data": True}
    return job.model_copy(update={"name": name, "sweep": None, "on_end": [], **shared, **sections})


def check_folders(job: Job, path: Path, trains: bool = True) -> None:
    """Apart from `load`, since looking in on a run needs neither code nor data."""
    problems = [
        f"{shown(path)}: {key}: there is no folder {folder}. Name one, relative to the job file."
        for key, folder in (("code", job.code), ("data", job.data_folder if trains else None))
        if folder and not folder.is_dir()
    ]
    if job.requirements and not job.requirements.is_file():
        problems.append(
            f"{shown(path)}: requirements: there is no file {job.requirements}. "
            "Name one, relative to the job file."
        )
    if job.code and job.writes_to and job.writes_to[0] not in "/~" and (job.code / job.writes_to).is_file():
        problems.append(f"{shown(path)}: writes_to: {job.writes_to} is a file of the code. Name a folder.")
    raise_all(problems)
    raise_all(f"{shown(path)}: {problem}" for problem in _problems_of_command(job) if trains)
    if job.built_in:
        raise_all(f"{shown(path)}: {problem}" for problem in _problems_of_code(job))
    args = dict(job._given("args"))
    needs_both = trains and job.built_in and job.kind == "keras"  # a plain .h5 file needs neither
    for name, purpose in (("model_fn", "builds the model"), ("input_fn", "yields batches")):
        if needs_both and not args.get(name):
            raise UserError(
                f"{shown(path)}: args.{name}: missing. Name the function that {purpose}, as module:function."
            )
    for_the_trainer = trains and job.built_in and "dataset_dir" not in args and not args.get("input_fn")
    if for_the_trainer and job.data_folder and not (job.data_folder / "train.tfrecords").is_file():
        raise UserError(
            f"{shown(path)}: data: {job.data_folder} has no train.tfrecords, which the built-in trainer "
            "reads. Make a data folder with `tfherd prepare`, or add command to run a script of your own."
        )


def _problems_of_command(job: Job) -> Iterator[str]:
    program = job.command[0] if job.command else ""
    runner = {".py": "python", ".sh": "bash"}.get(Path(program).suffix)
    if runner and job.code and not os.path.isabs(program) and (job.code / program).is_file():
        on_its_path = "/" in program or "PATH" in job.env
        if not (on_its_path and os.access(job.code / program, os.X_OK)):
            yield f"command: {program} cannot start by itself. Write {runner} {program}."


def _problems_of_code(job: Job) -> Iterator[str]:
    """The built-in trainer runs in the code's folder, and imports the user's functions from there."""

    def has(module: str) -> bool:
        names = (f"{module}.py", f"{module}/__init__.py")
        return any(job.code and (job.code / name).is_file() for name in names)

    for flag, text in job._given("args"):
        module, colon, _ = text.partition(":")
        if flag in trainer_flags.FUNCTION_FLAGS and colon and not has(path := module.replace(".", "/")):
            cure = (
                f"{job.code} has no {path}.py. Correct the module's name, or add that file."
                if job.code
                else "Add `code: FOLDER` to the job, naming the folder that holds it."
            )
            yield f"args.{flag}: {module} must be a module in the job's code. {cure}"
    if job.code and has("trainer") and not (job.code / "trainer/flags.json").exists():
        yield (
            "code: its module named trainer would hide the built-in trainer. "
            "Rename that module, or add `command` to run your own script."
        )


def _parse(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(_LARGEST_FILE + 1)
        if len(content) > _LARGEST_FILE:
            raise UserError(f"{shown(path)} is over 1 MB, the limit for a job file. Is it the right file?")
        document = yaml.load(content, _TextLoader)
    except OSError as error:
        raise UserError(f"{shown(path)}: {error.strerror}. Name a job file, as in jobs/mnist.yml.") from None
    except yaml.MarkedYAMLError as error:
        line, problem = _yaml_problem(error)
        raise UserError(f"{shown(path)}, line {line}: {problem}") from None
    except yaml.reader.ReaderError as error:
        if error.encoding == "unicode":
            raise UserError(
                f"{shown(path)} holds the control character U+{error.character:04X}. "
                "Remove it, and save the file as UTF-8."
            ) from None
        raise UserError(f"{shown(path)} is not UTF-8 text. Save it as UTF-8.") from None
    except (ValueError, OverflowError):
        raise UserError(
            f"{shown(path)}: a \\U in double quotes is no character. Use single quotes."
        ) from None
    except RecursionError:
        raise UserError(f"{shown(path)} is nested too deeply for a job file. Is it the right file?") from None
    if not isinstance(document, dict):
        raise UserError(f"{shown(path)}: a job file is lines of `key: value`. Begin with `name: my-run`.")
    return document


def _yaml_problem(error: yaml.MarkedYAMLError) -> tuple[int, str]:
    """The line's number, and cause and cure."""
    said = str(error.problem)
    text = (error.problem_mark and error.problem_mark.buffer) or ""
    if odd_space := re.search(r"^ *([\w-]+:)?\xa0", text, re.MULTILINE):
        return text.count("\n", 0, odd_space.start()) + 1, _NO_BREAK_SPACE
    # PyYAML notices what was left unfinished only on a later line.
    unfinished = re.search("simple key|quoted scalar|flow (mapping|sequence)", error.context or "")
    mark = error.context_mark if unfinished else error.problem_mark
    assert mark
    if re.search(r"(:\s+|^\s*-\s+|[\[,]\s*)\{\{", mark.get_snippet(max_length=1000) or ""):
        return mark.line + 1, _NEEDS_QUOTES
    if isinstance(error, _Refused):
        return mark.line + 1, said
    ours = (problem for sign, problem in _YAML_PROBLEMS.items() if sign in f"{error.context} {said}")
    return mark.line + 1, next(
        ours, f"this is not valid YAML ({said}). Correct it, or put the value in quotes."
    )


def _unknown(key: str, cure_for_a_flag: str) -> str:
    if key in trainer_flags.names():
        return f"this is a flag of the trainer, not a key of the job. {cure_for_a_flag}"
    if "\N{NO-BREAK SPACE}" in key:
        return _NO_BREAK_SPACE
    return f"unknown name. {suggest(key, _KEYS)}"


def _doubts(job: Job) -> Iterator[str]:
    """What is passed on as it stands, but was probably meant otherwise."""
    given = [text for _, text in [*job._given("args"), *job._given("env")]]
    for text in dict.fromkeys([" ".join(job.command), *given]):
        for word, name in placeholders.misspelt(text).items():
            yield f"{{{{ {word} }}}} is passed on as it stands. Did you mean {{{{ {name} }}}}?"
    for key, command in (("command", job.command), ("on_end", job.on_end)):
        if operator := next((word for word in command if word in _SHELL_OPERATORS), None):
            yield f"{key}: no shell runs it, so {operator} is just an argument. For a shell, use sh -c '...'."
    if (sweep := job.sweep) and (sweep.trials or 0) > sweep.size:
        yield f"sweep.trials: there are only {sweep.size:.0f} different trials, and each runs once."
    if sweep and re.search("loss$" if sweep.maximize else "(accuracy|mAP)$", sweep.metric):
        other = "minimize" if sweep.maximize else "maximize"
        yield (
            f"sweep.{sweep.direction}: this would pick the trial with the worst {sweep.metric}. "
            f"Did you mean {other}?"
        )


def _apply(setting: str, document: dict[str, Any]) -> str:
    """Apply KEY=VALUE or KEY.INNER=VALUE, and return what is left of the =."""
    dotted, equals, value = setting.partition("=")
    key, dot, inner = dotted.partition(".")
    if not equals or not key or (dot and not inner) or (not dot and key in _NESTED and value):
        raise UserError(f"--set {dotted}: write KEY=VALUE, as in --set args.lr=0.1.")
    if key not in _KEYS:
        raise UserError(f"--set {dotted}: {_unknown(key, f'Write --set args.{key}=VALUE.')}")
    if dot and key not in _NESTED:
        raise UserError(
            f"--set {dotted}: only args, env and sweep have keys of their own. Write --set {key}=VALUE."
        )
    if dot and key == "sweep":
        if isinstance(sweep := document.setdefault(key, {}), dict):
            _apply_to_sweep(inner, value, sweep)
    elif dot:
        mapping = document.get(key, {})
        if isinstance(mapping, dict):  # if not, validation says so
            # The file may spell the same flag with dashes.
            name = next((name for name in mapping if name.lstrip("-") == inner.lstrip("-")), inner)
            document[key] = {**mapping, name: value}
    elif value in _NOTHING:
        document.pop(key, None)
    else:
        document[key] = value
    return dotted


def _apply_to_sweep(inner: str, value: str, sweep: dict[str, Any]) -> None:
    """An empty value removes the key."""
    within, key, given = sweep, inner, value
    if inner.partition(".")[0] == "over":
        [(key, given)] = flattened({inner.partition(".")[2]: _as_choices(inner, value)})
        within = sweep["over"] = dict(flattened(over)) if isinstance(over := sweep.get("over"), dict) else {}
    elif inner in ("maximize", "minimize") and value:
        sweep.pop("minimize" if inner == "maximize" else "maximize", None)
    within[key] = given
    if not value:
        del within[key]


def _as_choices(inner: str, value: str) -> Any:
    """As in the file, but a list needs no brackets."""
    try:
        if inner.count(".") > 1:
            return yaml.load(value if re.match(r"\s*(\[|\{(?!\{))", value) else f"[{value}]", _TextLoader)
    except (yaml.YAMLError, ValueError, OverflowError, RecursionError):
        pass
    raise UserError(
        f"--set sweep.{inner}: write as in --set sweep.over.args.lr=0.1,0.01 "
        "or --set 'sweep.over.args.lr={log: [1e-4, 1e-1]}'."
    )


def _is_a_name(given: Path) -> bool:
    """Of a run, in place of a job file."""
    is_one_word = re.fullmatch(_RUN_NAME, str(given))
    return (
        bool(is_one_word) and not given.is_file() and given.suffix.lower() not in (".yml", ".yaml", ".json")
    )
