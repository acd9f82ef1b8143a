"""The job file's schema. A new job key is one field here."""

import os
import posixpath
import re
import shlex
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PrivateAttr,
    ValidationInfo,
    field_validator,
    model_validator,
)

from tfherd._base.errors import InvalidKey, suggest
from tfherd._job import placeholders, pretrained, trainer_flags
from tfherd._job.sweep import LONGEST_NAME, Axis, Sweep
from tfherd._runtime.catalog import EXPORTING, NO_TENSORFLOW

SAMPLE_MNIST = "sample:mnist"
_SAMPLES = {"classifier": SAMPLE_MNIST, "estimator": "sample:reviews", "ssd": "sample:shapes"}  # by kind
_RUN_NAME = r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}"
_BUILT_IN_STALL_TIMEOUT = 600.0
_MOST_WORKERS = 1024
_LONGEST_TEXT = 128_000
_OURS_TO_SET = {
    "CUDA_VISIBLE_DEVICES": "Choose GPUs with tfherd_gpus in the inventory.",
    "CUDA_DEVICE_ORDER": "GPU ids are always those of nvidia-smi.",
}
_OF_THE_PLAN = ("TF_CONFIG", "PATH", "PYTHONPATH", "PYTHONUSERBASE", "LD_LIBRARY_PATH", "LD_PRELOAD")


def passable(text: str) -> str:
    if re.search(r"[\ud800-\udfff]", text):
        raise ValueError("holds something that is not UTF-8 text. Type it again.")
    if "\0" in text:
        raise ValueError("cannot hold a NUL character. Remove it.")
    if len(text.encode()) > _LONGEST_TEXT:
        raise ValueError(
            "is over 128 kB, which Linux cannot pass to a program. Put it in a file of the code."
        )
    return text


def settable(env: dict[str, str]) -> dict[str, str]:
    for key in env:
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", key):
            raise ValueError(f"{key!r} cannot name a variable. Use letters, digits and '_'.")
        if key in _OURS_TO_SET:
            raise ValueError(f"tfherd sets {key} for each task. {_OURS_TO_SET[key]}")
    return env


def _comma_separated(value: Any) -> Any:
    is_flat_list = isinstance(value, list) and all(isinstance(item, str) for item in value)
    return ",".join(value) if is_flat_list else value


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _seconds(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    try:
        return 0 if value.lower() in ("off", "none", "false", "no") else float(value)
    except ValueError:
        raise ValueError(f"{value!r} will not do. Write a number of seconds, with no unit, or off.") from None


def _is_address_or_name(word: str) -> bool:
    with suppress(ValueError):
        return bool(ip_address(word))
    return bool(re.fullmatch(r"[A-Za-z0-9._-]+", word) and not re.fullmatch(r"[0-9.]+", word))


def _on_one_line(command: str) -> str:
    """Without the backslashes that continue a line. YAML may have made their line breaks spaces."""
    quoted_or_escaped = r"""'[^']*'|"(?:\\.|[^"\\])*"|\\."""
    return re.sub(rf"\\\n|(?<=\s)\\ |({quoted_or_escaped})", r"\1", command)


Text = Annotated[str, AfterValidator(passable)]
Seconds = Annotated[float, BeforeValidator(_seconds), Field(ge=0, allow_inf_nan=False)]
Folded = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)


class Job(BaseModel):
    """Validate with `context={"folder": ...}`, the folder that paths are relative to."""

    model_config = ConfigDict(extra="forbid")

    name: str
    code: Path | None = None
    ship_anyway: Annotated[list[Text], BeforeValidator(_listed)] = []
    command: list[Text] = []
    args: dict[Text, Annotated[Text, BeforeValidator(_comma_separated)]] = {}
    env: dict[str, Text] = {}
    cluster: Annotated[Literal["flags", "tf_config", "manual"], Folded] = "flags"
    data: Text | None = None
    data_on_hosts: Text | None = None
    read_only_data: bool = False
    requirements: Path | None = None
    runtime: Annotated[Literal["tf1.14", "tf2.15", "none"], Folded] = "tf1.14"
    compat_v1: bool = False
    shim: bool = True
    chief_name: Annotated[Literal["chief", "master", "worker"], Folded] = "chief"
    writes_to: Text | None = None
    grace_period: Seconds = 30
    allow_from: list[str] = []
    encrypt: bool = True
    gpus_per_worker: int = Field(1, ge=0)
    gpu_memory_fraction: float | None = Field(None, gt=0, le=1, allow_inf_nan=False)
    restarts: int = Field(3, ge=0)
    stall_timeout: Seconds | None = None  # 0 is off
    timeout: Seconds = 0
    workers: int | None = Field(None, ge=1, le=_MOST_WORKERS)
    min_workers: int | None = Field(None, ge=1, le=_MOST_WORKERS)
    resume_after_reboot: bool = False
    sweep: Sweep | None = None
    on_end: list[Text] = []
    _folder: Path = PrivateAttr(default_factory=Path.cwd)

    @property
    def built_in(self) -> bool:
        return not self.command

    @property
    def kind(self) -> str | None:
        """Of the built-in trainer's training."""
        return trainer_flags.value(self.args, "kind") if self.built_in else None

    @property
    def is_async(self) -> bool:
        """Known only of the built-in trainer."""
        return self.kind == "estimator" or (self.built_in and self.args.get("issync") == "false")

    @property
    def is_shimmed(self) -> bool:
        """The built-in trainer does for itself what the shim does for a script."""
        return self.shim and not self.built_in

    @property
    def chief_is_apart(self) -> bool:
        """Whether the first worker is a job of its own in the cluster."""
        return self.cluster == "tf_config" and self.chief_name != "worker"

    @property
    def _takes_any_hosts(self) -> bool:
        return bool(self.workers or self.sweep)

    @property
    def _outlives_hosts(self) -> bool:
        return bool(self.min_workers or self.resume_after_reboot)

    @property
    def _copies_data(self) -> bool:
        """A script may write in its data_dir, and no other run must see that."""
        return not (self.built_in or self.read_only_data or self.sweep)

    @property
    def _has_tensorflow(self) -> bool:
        return self.runtime != NO_TENSORFLOW

    @property
    def _placeholders(self) -> set[str]:
        texts = [*self.command, *(text for _, text in [*self._given("args"), *self._given("env")])]
        return {name for text in texts for name in placeholders.used(text)}

    def _given(self, section: Literal["args", "env"]) -> list[tuple[str, str]]:
        """Each name with its text, and with each other text that a sweep gives it."""
        return [*getattr(self, section).items(), *(self.sweep.texts(section) if self.sweep else ())]

    @property
    def _has_only_workers(self) -> bool:
        """A task of such a job could not learn that it is a ps or an evaluator."""
        used = self._placeholders
        counts_ranks = not self._has_tensorflow or "rank" in used
        return (
            counts_ranks and self.cluster == "manual" and not used & {"job_name", "ps_hosts", "cluster_json"}
        )

    @property
    def sample(self) -> str | None:
        return self.data.partition(":")[2] if self.data and self.data in _SAMPLES.values() else None

    @property
    def data_folder(self) -> Path | None:
        return Path(self.data) if self.data and not self.sample else None

    @property
    def finetune(self) -> Path | None:
        """On the laptop. A path with a placeholder, as in {{ data_dir }}/start, is one on the hosts."""
        given = self.args.get("finetune") if self.built_in else None
        return self.path(given) if given and not placeholders.used(given) else None

    @property
    def _pretrained(self) -> pretrained.HubModel | Path | None:
        """As for `finetune`, a path with a placeholder is none of the laptop's business."""
        given = self.args.get("pretrained") if self.built_in else None
        if not given or placeholders.used(given):
            return None
        as_a_path = self._folder.absolute() / os.path.expanduser(given)  # a link's name tells the format
        return pretrained.source(given, trainer_flags._net(self.args), as_a_path)

    @property
    def _flag_of_weights(self) -> str | None:
        """The one that names first weights which the laptop ships."""
        return "finetune" if self.finetune else "pretrained" if self._pretrained else None

    @property
    def only_tests(self) -> bool:
        return self.built_in and self.args.get("mode") == "testing"

    def for_export(self, _of_a_keras_file: bool = False) -> Self:
        """Requirements are for the user's functions. A script's checkpoint is exported by its graph."""
        runs_own_code = self.built_in or (_of_a_keras_file and self.runtime == EXPORTING)
        changes: dict[str, object] = {} if runs_own_code and self.code else {"requirements": None}
        if self.runtime != EXPORTING:
            changes |= {"runtime": EXPORTING, "gpus_per_worker": 0, "compat_v1": False}
        return self.model_copy(update=changes)

    def path(self, given: str) -> Path:
        return Path(os.path.realpath(self._folder / os.path.expanduser(given)))

    @field_validator("name")
    @classmethod
    def _fits_a_folder(cls, name: str) -> str:
        if not re.fullmatch(_RUN_NAME, name):
            raise ValueError(
                f"{name!r} cannot name a folder. Use up to 100 letters, digits, '.', '_' and '-', "
                "beginning with a letter or digit."
            )
        return name

    @field_validator("code", "data", "requirements", mode="before")
    @classmethod
    def _beside_the_job_file(cls, path: Any, info: ValidationInfo) -> Any:
        if not isinstance(path, str):
            return path
        if info.field_name == "data" and path.lower().startswith("sample:"):
            if path.lower() not in _SAMPLES.values():
                raise ValueError(
                    f"there is no {path}. Write {', '.join(_SAMPLES.values())}, or name a folder."
                )
            return path.lower()
        folder: Path = (info.context or {}).get("folder", Path.cwd())
        return os.path.realpath(folder / os.path.expanduser(passable(path)))

    @field_validator("command", "on_end", mode="before")
    @classmethod
    def _split(cls, command: Any) -> Any:
        if not isinstance(command, str):
            return command
        try:
            return shlex.split(placeholders.without_spaces(_on_one_line(command)))
        except ValueError:
            raise ValueError(
                "a quote is never closed, or a backslash comes last. "
                "Close the quote or remove the backslash, or write the command as a list."
            ) from None

    @field_validator("command", "on_end")
    @classmethod
    def _begins_with_a_program(cls, command: list[str], info: ValidationInfo) -> list[str]:
        if command[:1] == [""]:
            raise ValueError("its first word is empty. Begin with the program, as in python train.py.")
        if command and (variable := re.match(r"([A-Za-z_]\w*)=", command[0])):
            cure = (
                "Set that variable under env: in the job."
                if info.field_name == "command"
                else "Put the word env before it, as in env NAME=value program."
            )
            raise ValueError(f"no shell runs it, so it cannot set {variable[1]}. {cure}")
        return command

    @field_validator("allow_from", mode="before")
    @classmethod
    def _addresses(cls, given: Any) -> Any:
        words = re.findall(r"[^\s,;]+", given) if isinstance(given, str) else given
        for word in words if isinstance(words, list) else ():
            if not _is_address_or_name(str(word)):
                raise ValueError(
                    f"{word!r} will not do. List addresses or host names, with no port or range."
                )
        return words

    @field_validator("writes_to")
    @classmethod
    def _a_folder_of_its_own(cls, path: str | None) -> str | None:
        path = path and posixpath.normpath(path)
        if path and (path.strip("/~") in ("", ".") or path.split("/")[0] == ".." or placeholders.used(path)):
            raise ValueError(f"{path} will not do. Name a folder that only the script's results go to.")
        return path

    @field_validator("args")
    @classmethod
    def _without_dashes(cls, args: dict[str, str]) -> dict[str, str]:
        bare = {key.lstrip("-"): value for key, value in args.items()}
        if len(bare) < len(args) or "" in bare:
            raise ValueError("a flag has no name, or is given twice. Write each once, without dashes.")
        return bare

    @field_validator("env")
    @classmethod
    def _settable(cls, env: dict[str, str]) -> dict[str, str]:
        return settable(env)

    @model_validator(mode="after")
    def _settle(self, info: ValidationInfo) -> Self:
        self._folder = (info.context or {}).get("folder", self._folder)
        if self.data and self.data_on_hosts:
            raise ValueError("data and data_on_hosts are both given. Keep one.")
        if not self._has_tensorflow:
            self._settle_without_tensorflow()
        if self.built_in:
            self.args = trainer_flags.checked(self.args)
        if self.sweep:
            self._settle_sweep(self.sweep)
        if self.built_in:
            self._settle_built_in()
        if self._takes_any_hosts and (self.min_workers or 1) > (self.workers or 1):
            has = f"workers is {self.workers}" if self.workers else "a trial has one worker"
            raise InvalidKey(
                "min_workers", f"it is {self.min_workers}, but {has}. Lower it, or raise workers."
            )
        if self.chief_name != "chief" and self.cluster != "tf_config":
            raise ValueError("chief_name is for TF_CONFIG. Add cluster: tf_config, or remove chief_name.")
        if not (self.data or self.data_on_hosts) and "data_dir" in self._placeholders:
            raise ValueError("{{ data_dir }} is used, but the job has no data. Add data or data_on_hosts.")
        if self.stall_timeout is None:
            self.stall_timeout = _BUILT_IN_STALL_TIMEOUT if self.built_in else 0
        return self

    def _settle_without_tensorflow(self) -> None:
        if self.built_in:
            raise InvalidKey(
                "runtime",
                "the built-in trainer needs TensorFlow. "
                "Add `command` to run your own script, or remove runtime.",
            )
        if self.compat_v1:
            raise InvalidKey(
                "compat_v1", "it is for runtime: tf2.15 only. Set that runtime, or remove compat_v1."
            )
        if "cluster" not in self.model_fields_set:
            self.cluster = "manual"

    def _settle_built_in(self) -> None:
        args = dict(self._given("args"))
        for key in ("chief_name", "writes_to"):
            if getattr(self, key) != Job.model_fields[key].default:
                raise ValueError(f"{key} is for your own script. Add `command` to run one, or remove {key}.")
        if self.kind == "estimator" and self.cluster != "manual":
            self.cluster = "tf_config"
        elif self.cluster != "flags":
            raise InvalidKey(
                "cluster",
                f"{self.cluster} is for your own script. Add `command` to run one, or remove cluster.",
            )
        if self.kind == "estimator" and self.gpus_per_worker > 1:
            raise InvalidKey(
                "gpus_per_worker", "an Estimator's worker uses one GPU. Write 1, and raise tfherd_workers."
            )
        batches = [text for name, text in self._given("args") if name == "batch_size"]
        if min(map(int, batches or [trainer_flags.value(args, "batch_size")])) < self.gpus_per_worker:
            raise InvalidKey(
                "args.batch_size",
                f"a worker's batch is split over its {self.gpus_per_worker} GPUs. "
                f"Write at least {self.gpus_per_worker}.",
            )
        if not (self.data or self.data_on_hosts or "dataset_dir" in args or args.get("input_fn")):
            self.data = _SAMPLES.get(trainer_flags.value(self.args, "kind"))
        trainer_flags._check_together(args)
        known = trainer_flags.metrics(args)
        if self.sweep and known and self.sweep.metric not in known:
            raise InvalidKey(
                f"sweep.{self.sweep.direction}",
                f"the kind {self.kind} has no score {self.sweep.metric}. {suggest(self.sweep.metric, known)}",
            )

    def _settle_sweep(self, sweep: Sweep) -> None:
        if len(self.name) > LONGEST_NAME:
            raise InvalidKey(
                "name", f"its trials' names would be too long. Use up to {LONGEST_NAME} letters."
            )
        if self.only_tests:
            raise InvalidKey(
                "sweep", "args.mode is testing, so no trial would train. Remove either args.mode or sweep."
            )
        for key, axis in sweep.over.items():
            try:
                section, _, name = passable(key).partition(".")
                sweep.over[key] = self._varied(section, name, axis)
            except ValueError as error:
                problem = error.problem if isinstance(error, InvalidKey) else str(error)
                raise InvalidKey(f"sweep.over.{key}", problem) from None

    def _varied(self, section: str, name: str, axis: Axis) -> Axis:
        for choice in axis if isinstance(axis, list) else ():
            passable(choice)
        if section == "env":
            settable({name: ""})
            if name in _OF_THE_PLAN or name.startswith("TFHERD_"):
                raise ValueError("tfherd sets this for each task, so a sweep cannot vary it. Remove it.")
        elif self.built_in:
            return trainer_flags.varied(self.args, name, axis, is_alone=(self.workers or 1) == 1)
        elif self.cluster == "flags" and name in trainer_flags.CLUSTER_FLAGS:
            raise ValueError("tfherd sets this for each task, so a sweep cannot vary it. Remove it.")
        return axis
