"""What a task gives its step."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, TypedDict

from _tfherd_shared import old_imports
from tfherd._context import needs as needs_table

# The roles' own variables and facts. Every other tfherd_* variable must be a host setting.
ROLE_VARIABLES = [
    f"tfherd_{name}"
    for name in (
        *("job", "set", "role", "json", "restart", "fresh", "resume_from", "adopt", "relay", "detach"),
        "wait",
        *("task", "tail", "follow", "events_only", "all", "allow_failure", "force", "runtimes", "train"),
        *("checkpoint", "split", "files"),
        *("format", "inputs", "outputs", "examples", "samples", "tolerance", "decode"),
    )
]
FACTS = ["tfherd_plan", "tfherd_run", "tfherd_results", "tfherd_interpreter"]


class ResolvedInventory(TypedDict, total=False):
    """As Ansible sees it from the task."""

    groups: dict[str, list[str]]
    variables: dict[str, dict[str, Any]]  # by host
    origins: dict[str, dict[str, str]]  # the files that set them
    inventory_sources: list[str]
    secret_files: list[str]
    role_variables: dict[str, dict[str, Any]]  # the host variables that the role has, and its play has not


@dataclass(frozen=True)
class Options:
    """Most are the variable tfherd_NAME; roles/preflight/meta/argument_specs.yml explains those."""

    job: str = ""
    set: Sequence[str] = ()
    restart: bool = False
    fresh: bool = False
    adopt: bool = False
    detach: bool = False
    wait: bool = False
    resume_from: str = ""
    relay: str = "auto"
    json: bool = False
    task: str = ""
    tail: int = -1
    follow: bool = False
    events_only: bool = False
    all: bool = False
    allow_failure: bool = False
    force: bool = False
    runtimes: bool = False
    checkpoint: str = ""
    split: str = ""
    files: Sequence[str] = ()
    formats: Sequence[str] = ("pb",)
    inputs: Sequence[str] = ()
    outputs: Sequence[str] = ()
    examples: str = ""
    samples: str = "200"
    tolerance: str = "0.05"
    decode: bool = False

    kind: str = ""  # of what to ship
    needs: str = "preflight"
    limit: str = ""
    set_by_the_command: Sequence[str] = ()
    run_tags: Sequence[str] = ("all",)
    skip_tags: Sequence[str] = ()
    inherited_tags: Sequence[str] = ()
    is_our_playbook: bool = True
    inventory: ResolvedInventory = field(default_factory=ResolvedInventory)

    def needed(self) -> needs_table.Needs:
        if self.needs != "deploy":
            return needs_table.of(self.needs)
        if self.is_our_playbook:
            needs_table.refuse_misspelt(self.run_tags, self.skip_tags)
        return needs_table.of_a_deploy(self.run_tags, self.skip_tags, self.inherited_tags)

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> "Options":
        """Each value takes the type of its default. The inventory's keys are among the others."""
        renamed = old_imports.of_program("step")[1]
        given = {renamed.get(key, key): value for key, value in given.items()}
        typed: dict[str, Any] = {
            each.name: type(getattr(cls, each.name))(given[each.name])
            for each in fields(cls)
            if each.name != "inventory" and given.get(each.name) is not None
        }
        typed["set"] = tuple(_settings(typed.get("set", ())))
        typed["inventory"] = {key: given[key] for key in ResolvedInventory.__annotations__ if key in given}
        return cls(**typed)


def _settings(given: Iterable[object], prefix: str = "") -> Iterator[str]:
    """As KEY=VALUE. A playbook may give a mapping, as in {args: {lr: 0.1}}."""
    for each in given:
        if not isinstance(each, Mapping):
            yield str(each)
            continue
        for key, value in each.items():
            if isinstance(value, Mapping):
                yield from _settings([value], f"{prefix}{key}.")
            else:
                text = (
                    ",".join(map(str, value)) if isinstance(value, list) else "" if value is None else value
                )
                yield f"{prefix}{key}={text}"
