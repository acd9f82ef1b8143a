"""Read a job file and `--set` values into a Job, or say what is wrong with them."""

from collections.abc import Hashable, Iterable
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from tfherd.errors import UserError, explained, raise_all, suggest
from tfherd.job import Job
from tfherd.paths import shown

_LARGEST_FILE = 1_000_000
_NOTHING = ("", "~", "null")


class _TextLoader(yaml.BaseLoader):
    """Every value stays text, so `1e-3`, `007` and `no` reach the script as they were typed."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                problem = 'a value that begins with {{ needs quotes, as in "{{ model_dir }}"'
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            if key.value in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
            seen.add(key.value)
        return super().construct_mapping(node, deep)


def load(path: Path, settings: Iterable[str] = ()) -> Job:
    document = {key: value for key, value in _parse(path).items() if value not in _NOTHING}
    set_keys = {_apply(setting, document) for setting in settings}
    try:
        return Job.model_validate(document, context={"folder": path.absolute().parent})
    except ValidationError as invalid:
        problems = [explained(error, Job.model_fields) for error in invalid.errors()]
    raise UserError(
        "\n".join(
            f"--set {problem}" if problem.partition(":")[0] in set_keys else f"{shown(path)}: {problem}"
            for problem in problems
        )
    )


def check_folders(job: Job, path: Path) -> None:
    """Apart from `load`, since looking in on a run needs neither code nor data."""
    problems = [
        f"{shown(path)}: {key}: there is no folder {folder}. Name one, relative to the job file."
        for key, folder in (("code", job.code), ("data", job.data_folder))
        if folder and not folder.is_dir()
    ]
    raise_all(problems)
    if job.built_in and job.data_folder and "dataset_dir" not in job.args:
        raise_all(
            f"{shown(path)}: data: {job.data_folder} has no {name}, which the built-in trainer reads. "
            "Name a data folder, or add command to run a script of your own."
            for name in ("dataset.json", "train.tfrecords")
            if not (job.data_folder / name).is_file()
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
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UserError(f"{shown(path)}{line}: {error.problem}. {_cure(str(error.problem))}") from None
    except yaml.YAMLError:
        raise UserError(f"{shown(path)} is not UTF-8 text. Save it as UTF-8.") from None
    except RecursionError:
        raise UserError(f"{shown(path)} is nested too deeply for a job file. Is it the right file?") from None
    if not isinstance(document, dict):
        raise UserError(f"{shown(path)}: a job file is lines of `key: value`. Begin with `name: my-run`.")
    return document


def _cure(problem: str) -> str:
    if "'\\t'" in problem:
        return "YAML takes spaces, not tabs."
    return "Correct that line; a title or note needs a # in front."


def _apply(setting: str, document: dict[str, Any]) -> str:
    """Apply KEY=VALUE or KEY.INNER=VALUE, and return what is left of the =."""
    dotted, equals, value = setting.partition("=")
    key, dot, inner = dotted.partition(".")
    if not equals or not key:
        raise UserError(f"--set {dotted}: write KEY=VALUE, as in --set args.lr=0.1.")
    if key not in Job.model_fields:
        raise UserError(f"--set {dotted}: a job has no key {key}. {suggest(key, Job.model_fields)}")
    if dot and key not in ("args", "env"):
        raise UserError(f"--set {dotted}: only args and env have keys of their own. Write --set {key}=VALUE.")
    if dot:
        mapping = document.get(key, {})
        document[key] = {**mapping, inner: value} if isinstance(mapping, dict) else mapping
    elif value in _NOTHING:
        document.pop(key, None)
    else:
        document[key] = value
    return dotted
