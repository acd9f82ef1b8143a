"""The cluster that an inventory describes, once Ansible has resolved its groups and variables."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from tfherd._base import events
from tfherd._base.errors import UserError, explained, key_of, raise_all
from tfherd._job.schema import passable, settable

MOST_TASKS = 1024
PREFIX = "tfherd_"
GROUPS = ("ps", "worker", "workers", "evaluator")


class Settings(BaseModel):
    """The host variables, without their prefix."""

    model_config = ConfigDict(extra="forbid", alias_generator=lambda name: PREFIX + name)

    workers: int = Field(1, ge=1)
    gpus: Literal["auto"] | list[int] = "auto"  # `none` is an empty list
    address: str | None = None
    port: int = Field(2222, ge=1024, le=65535)
    home: str = "~/.tfherd"
    python: str | None = None
    share_gpus: bool = False
    env: dict[str, str] = Field({}, repr=False)
    setup: str = Field("", repr=False)

    @field_validator("setup", mode="before")
    @classmethod
    def _shell_text(cls, text: Any) -> str:
        lines = text if isinstance(text, list) else ["" if text is None else text]
        if not all(isinstance(line, str) for line in lines):
            raise ValueError("this will not do. Write shell text, such as 'module load cuda', in quotes.")
        return passable("\n".join("\n".join(lines).splitlines()).strip())

    @field_validator("env", mode="before")
    @classmethod
    def _settable(cls, env: Any) -> dict[str, str]:
        """No message shows a value, which may come from a vault."""
        if not isinstance(env, dict) or not all(isinstance(value, str | int) for value in env.values()):
            raise ValueError("this will not do. Write `NAME: text` pairs, with numbers in quotes.")
        return settable({str(key): passable(str(value)) for key, value in env.items()})

    @field_validator("workers", mode="before")
    @classmethod
    def _counts(cls, value: Any) -> Any:
        if isinstance(value, bool):
            raise ValueError(f"{str(value).lower()} will not do. Write a whole number.")
        return value

    @field_validator("gpus", mode="before")
    @classmethod
    def _ids(cls, value: Any) -> Any:
        text = (",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)).strip().lower()
        if text == "auto":
            return text
        if text in ("none", "false", "no", "off", ""):
            return []
        if not re.fullmatch(r"[0-9]+([\s,;]+[0-9]+)*", text.strip("[], ")):
            raise ValueError(f"{text!r} will not do. Write auto, none, or ids such as 0,1.")
        return [int(gpu) for gpu in re.findall(r"[0-9]+", text)]

    @field_validator("address")
    @classmethod
    def _without_port(cls, address: str | None) -> str | None:
        if address is not None and not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]*", address):
            raise ValueError(f"{address!r} will not do. Write an IPv4 address or a host name, with no port.")
        return address

    @field_validator("home", "python")
    @classmethod
    def _fits_a_search_path(cls, path: str | None) -> str | None:
        if path is not None and not re.fullmatch(r"[^:\x00-\x1f]*[^:/\x00-\x1f]/*", path):
            raise ValueError(f"{path!r} will not do. Write a path with no ':' or line break in it.")
        if path and re.search(r"\s[#;]", path):  # under [GROUP:vars], Ansible takes the whole line
            raise ValueError(f"{path!r} seems to end in a comment. Put the comment on a line of its own.")
        return path and path.rstrip("/")


VARIABLES = [PREFIX + name for name in Settings.model_fields]


@dataclass(frozen=True)
class Host:
    name: str
    settings: Settings
    ssh_target: str
    is_laptop: bool


@dataclass(frozen=True)
class Cluster:
    hosts: dict[str, Host]  # every host of the inventory, with tasks or not
    ps: list[str]
    workers: list[str]  # a host appears once for each worker that it runs
    has_evaluator: bool
    # Where the hosts say that a run is, if its keeper places it or only its name was given.
    found_chief: str | None = None
    found_keeper: str | None = None
    has_lost_its_ps: bool = False  # all of that group were left out
    as_listed: "Cluster | None" = None  # before any host was left out

    @property
    def chief(self) -> str:
        """The host that has the run's model and record."""
        return self.found_chief or self.workers[0]

    @property
    def keeper(self) -> str:
        return self.found_keeper or self.chief

    @property
    def task_hosts(self) -> list[str]:
        return list(dict.fromkeys([*self.ps, *self.workers]))


@dataclass
class _Invalid(Exception):
    problems: list[tuple[str, str]]  # each with the variable that it is about


def looks_like_ours(variable: str) -> bool:
    """Also with the prefix misspelt, as in tfheard_gpus, which would otherwise be ignored in silence."""
    name = variable.lower()
    if name.startswith(PREFIX):
        return True
    prefixes = [name.removesuffix(f"_{rest}") for rest in Settings.model_fields if name.endswith(f"_{rest}")]
    return bool(get_close_matches("tfherd", prefixes, cutoff=0.8))


def is_near_a_variable(name: str, other_variables: Collection[str]) -> bool:
    endings = [known.removeprefix(PREFIX) for known in [*VARIABLES, *other_variables]]
    return not name.startswith(PREFIX) or bool(get_close_matches(name.lower().removeprefix(PREFIX), endings))


def read(
    source: str,
    groups: Mapping[str, Sequence[str]],
    variables: Mapping[str, Mapping[str, Any]],
    other_variables: Collection[str] = (),
    origins: Mapping[str, Mapping[str, str]] | None = None,
) -> Cluster:
    """`variables` are by host, as are `origins`, the files that set them.

    `other_variables` have our prefix but are no host settings.
    """
    hosts, problems = {}, []
    for name, given in variables.items():
        try:
            hosts[name] = _host(name, given, other_variables)
        except _Invalid as invalid:
            files = (origins or {}).get(name, {})
            problems += [f"{files.get(key, source)}: {name}: {problem}" for key, problem in invalid.problems]
    raise_all(problems)

    ps = list(groups.get("ps", []))
    worker_hosts = list(dict.fromkeys([*groups.get("workers", []), *groups.get("worker", [])]))
    evaluators = list(groups.get("evaluator", []))
    _check_groups(source, groups, worker_hosts, evaluators)
    tasks = len(ps) + len(evaluators) + sum(hosts[name].settings.workers for name in worker_hosts)
    if tasks > MOST_TASKS:
        raise UserError(
            f"{source}: that is {tasks:,} tasks, and the limit is {MOST_TASKS:,}. "
            "Use fewer hosts, or lower tfherd_workers."
        )
    workers = [name for name in worker_hosts for _ in range(hosts[name].settings.workers)]
    return Cluster(hosts, ps, workers, bool(evaluators))


def _host(name: str, given: Mapping[str, Any], other_variables: Collection[str]) -> Host:
    if not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_.@:+-]*", name):
        raise _Invalid(
            [
                (
                    "",
                    "a host's name may hold letters, digits and _.@:+- only. "
                    "Rename it, and put its address in ansible_host.",
                )
            ]
        )
    ours = {key: value for key, value in given.items() if looks_like_ours(key) and key not in other_variables}
    try:
        settings = Settings.model_validate(ours)
    except ValidationError as invalid:
        near = [other for key in ours for other in get_close_matches(key, other_variables, 1, 0.85)]
        known = [*VARIABLES, *near]
        raise _Invalid([(key_of(error), explained(error, known)) for error in invalid.errors()]) from None
    is_laptop = str(given.get("ansible_connection")).rpartition(".")[2] == "local"
    return Host(name, settings, str(given.get("ansible_host", name)).rpartition("@")[2], is_laptop)


def _check_groups(
    source: str, groups: Mapping[str, Sequence[str]], workers: list[str], evaluators: list[str]
) -> None:
    for group in groups:
        if group != group.lower() and group.lower() in GROUPS:
            raise UserError(f"{source}: group names are case-sensitive. Rename {group} to {group.lower()}.")
    if not workers:
        found = ", ".join(sorted(set(groups) - {"all", "ungrouped"})) or "none"
        near = get_close_matches("workers", set(groups) - set(GROUPS), n=1, cutoff=0.75)
        cure = f"Rename {near[0]} to workers." if near else "Add at least one."
        raise UserError(f"{source}: the group workers has no hosts (groups found: {found}). {cure}")
    for group, hosts in groups.items():
        for meant in get_close_matches(group, ["ps", "workers"], 1, 0.75) if group not in GROUPS else ():
            if set(hosts) - set(workers if meant == "workers" else groups.get("ps", ())):
                events.warn(f"{source}: the group {group} gives its hosts no task. Did you mean {meant}?")
    if evaluators not in ([], workers[:1]):
        raise UserError(
            f"{source}: the evaluator reads the chief's disk, so its group may hold only {workers[0]}."
        )
