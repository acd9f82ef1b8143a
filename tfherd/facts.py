"""What launcher/scripts/probe.sh found on a host."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

from tfherd import gpus
from tfherd.errors import UserError
from tfherd.inventory import Host

Document = dict[str, Any]

SUPPORTED_SYSTEM = "Linux x86_64"
_FORMAT = 1


@dataclass(frozen=True)
class Claims:
    """What running supervisords hold for their tasks, which may not have taken it yet."""

    ports: frozenset[int] = frozenset()
    gpus: frozenset[int] = frozenset()

    @classmethod
    def parse(cls, text: str) -> "Claims":
        return cls(*(frozenset(map(int, re.findall(rf"\b{key}=(\d+)", text))) for key in ("port", "gpu")))


@dataclass(frozen=True)
class RunOnHost:
    record: Document = field(default_factory=dict)  # run.json, which only a chief's host has
    launches: tuple[str, ...] = ()  # of this run, whose supervisord is alive here
    claims: Claims = Claims()

    @classmethod
    def parse(cls, found: dict[str, str]) -> "RunOnHost":
        launches = tuple(line.split()[0] for line in found["launches"].splitlines())
        return cls(_document(found, "run.json"), launches, Claims.parse(found["launches"]))


@dataclass(frozen=True)
class Facts:
    user_home: str
    home: str
    address: str  # at which SSH reached the host
    system: str = SUPPORTED_SYSTEM
    listening: frozenset[int] = frozenset()
    gpus: "tuple[gpus.Gpu, ...]" = ()
    gpu_error: str = ""
    missing_paths: tuple[str, ...] = ()  # the settings that name something the host lacks
    folders: frozenset[str] = frozenset()  # layers, code and data, relative to `home`
    other_claims: Claims = Claims()
    run: RunOnHost = RunOnHost()
    inputs: Document = field(default_factory=dict)  # that the run last started with
    trainer: Document = field(default_factory=dict)  # what its checkpoint holds
    checkpoint_step: int | None = None
    staged: str = ""  # the digest of what `configure` last wrote


def sections(output: str) -> dict[str, str]:
    parts = re.split(r"^== (\S+)\n", output, flags=re.MULTILINE)
    return {name: text.strip("\n") for name, text in zip(parts[1::2], parts[2::2], strict=True)}


def parse(output: str, host: Host) -> Facts:
    found = sections(output)
    connection = found["ssh_connection"].split()
    newest_checkpoint = re.match(r'model_checkpoint_path: ".*-(\d+)"', found["checkpoint"])
    return Facts(
        user_home=found["user_home"],
        home=found["home"],
        address=connection[2] if connection and not host.is_laptop else provisional(host).address,
        system=found["system"],
        listening=frozenset(int(port, 16) for port in found["listening"].split()),
        gpus=gpus.parse(found.get("gpus", "")),
        gpu_error=found.get("gpu_error", ""),
        missing_paths=tuple(found["missing_paths"].split()),
        folders=frozenset(found["folders"].splitlines()),
        other_claims=Claims.parse(found["other_claims"]),
        run=RunOnHost.parse(found),
        inputs=_document(found, "inputs.json"),
        trainer=_document(found, "trainer.json"),
        checkpoint_step=int(newest_checkpoint[1]) if newest_checkpoint else None,
        staged=found["staged"],
    )


def provisional(host: Host) -> Facts:
    """A guess that contacts no host: every port is free, and just the GPUs named are there and idle."""
    named = host.settings.gpus if isinstance(host.settings.gpus, list) else []
    address = "127.0.0.1" if host.is_laptop else host.ssh_target
    return Facts("~", host.settings.home, address, gpus=tuple(gpus.Gpu(index, 0, 0, 0) for index in named))


def _document(found: dict[str, str], name: str) -> Document:
    try:
        document: Document = json.loads(found[name] or "{}")
    except ValueError:
        raise UserError(
            f"The run's {name} on the host is damaged. Delete it there, or use a new name."
        ) from None
    if document.get("format", _FORMAT) != _FORMAT:
        raise UserError(f"The run's {name} has format {document['format']}. Upgrade tfherd to read it.")
    return document
