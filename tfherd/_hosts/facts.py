"""What launcher/scripts/probe.sh found on a host."""

import json
import platform
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from ipaddress import ip_address
from pathlib import PurePosixPath
from typing import cast

from _tfherd_shared import checkpoints, nvidia, spares
from _tfherd_shared.claims import Claims as Claims
from _tfherd_shared.records import READABLE_FORMATS, Document, Launch, RunRecord
from _tfherd_shared.sections import sections as sections
from _tfherd_shared.spares import Spare
from tfherd._base.errors import UserError
from tfherd._hosts import logind
from tfherd._hosts.inventory import Host

SUPPORTED_SYSTEM = "Linux x86_64"


class Unreadable(UserError):
    def __init__(self, cause: str, cure: str) -> None:
        self.cause, self.cure = cause, cure
        super().__init__(f"{cause}. {cure}")


@dataclass(frozen=True)
class RunOnHost:
    record: RunRecord = field(default_factory=RunRecord)  # run.json, which only a chief's host has
    launches: tuple[str, ...] = ()  # of this run, whose supervisord is alive here
    claims: Claims = field(default_factory=Claims)
    is_copy: bool = False  # the record is the keeper's own, and the chief is elsewhere or not yet placed
    may_come_back: bool = False  # its supervisord here can be started again after a reboot

    @classmethod
    def parse(cls, found: dict[str, str]) -> "RunOnHost":
        launches = tuple(line.split()[0] for line in found["launches"].splitlines())
        record, copy = _document(found, "run.json"), _mapping(found.get("keeper.json", "")) or {}
        is_copy = bool(copy) and (not record or record.get("launch") in copy["launches"][:-1])
        shown, claims = cast(RunRecord, copy if is_copy else record), Claims.parse(found["launches"])
        return cls(shown, launches, claims, is_copy, bool(found.get("may_come_back")))


@dataclass(frozen=True)
class Facts:
    user_home: str
    home: str
    address: str  # at which SSH reached the host
    system: str = SUPPORTED_SYSTEM
    listening: frozenset[int] = frozenset()
    gpus: tuple[nvidia.Gpu, ...] = ()
    gpu_error: str = ""
    glibc: tuple[int, ...] | None = None  # empty if it has none; None if it does not tell
    has_avx: bool = True
    home_writable: bool = True
    mount_options: tuple[str, ...] = ()
    free_bytes: int | None = None
    missing: tuple[str, ...] = ()  # programs, and settings that name a path
    folders: frozenset[str] = frozenset()  # layers, code and data, relative to `home`
    other_claims: Claims = field(default_factory=Claims)
    run: RunOnHost = RunOnHost()
    inputs: Document = field(default_factory=dict)  # that the run last started with
    trainer: Document = field(default_factory=dict)  # what its checkpoint holds
    checkpoint_step: int | None = None
    staged: str = ""  # the digest of what `configure` last wrote
    has_run: bool = False
    never_collected: tuple[str, ...] = ()  # "." for the run itself, and earlier/ID
    paces: dict[str, float] = field(default_factory=dict)  # examples per second, by task
    own_addresses: tuple[str, ...] = ()  # of all its interfaces
    run_id: str = ""
    results_stamp: str = ""  # changes with any file of the run's logs and model; empty if not known
    has_results: bool = False  # whether tasks have ever run in the run's folder
    history: Launch = field(default_factory=Launch)  # its history.json, which format 1 lacks
    claim: Document = field(default_factory=dict)  # its origin.json
    model_is_lost: bool = False  # in whole or in part, since the tasks last wrote it; asked only for a start
    limits: dict[str, tuple[float, float]] = field(default_factory=dict)  # soft and hard, as in "open files"
    setup_error: str = ""
    libraries: frozenset[str] = frozenset()  # asked only for a job with requirements
    networks: tuple[tuple[str, str], ...] = ()  # each with its interface
    trials: tuple[str, ...] = ()  # the runs here that are named as its trials, of any history
    spares: tuple[Spare, ...] = ()
    earlier_ids: tuple[str, ...] = ()  # of the histories that were moved aside here
    mount: str = ""  # the point and type of `home`'s disk, as /proc/mounts has them
    cron: str = ""  # missing, denied or stopped; empty if it works, or was not asked about
    kills_at_logout: bool = False

    def versions_of(self, kind: str) -> list[str]:
        """The folders of any run's code, or data."""
        return [folder for folder in sorted(self.folders) if folder.split("/")[-2] == kind]


def parse(output: str, host: Host) -> Facts:
    found = sections(output)
    connection = found["ssh_connection"].split()
    history = cast(Launch, _mapping(found.get("history.json", "")) or {})
    brief = Facts(
        user_home=found["user_home"],
        home=found["home"],
        address=connection[2] if connection and not host.is_laptop else provisional(host).address,
        gpus=nvidia.parse(found.get("gpus", ""), found.get("computing", ""), found.get("gpu_modes", "")),
        gpu_error=found.get("gpu_error") or nvidia.lost(found.get("gpus", "")),
        folders=frozenset(found["folders"].splitlines()),
        other_claims=Claims.parse(found["other_claims"]),
        run=RunOnHost.parse(found),
        inputs=_document(found, "inputs.json"),
        trainer=_about_the_trainer(found),
        checkpoint_step=checkpoints.newest_step(found["checkpoint"].encode()),
        staged=found["staged"],
        run_id=found["id"],
        has_run=bool(found["has_run"]),
        never_collected=tuple(found["never_collected"].split()),
        paces={task: float(pace) for task, pace in re.findall(r"(\S+) ([0-9.]+)", found["paces"])},
        results_stamp=found.get("results", ""),
        has_results=bool(found.get("has_results")),
        history=history if found["id"] in ("", history.get("id")) else {},  # format 1 may have started since
        trials=tuple(found.get("trials", "").splitlines()),
        spares=tuple(_spares(found.get("spares", ""))),
        earlier_ids=tuple(name.rstrip("+") for name in found.get("earlier", "").split()),
        claim=_mapping(found.get("origin.json", "")) or {},
    )
    return _with_fitness(brief, found) if "system" in found else brief


def _with_fitness(brief: Facts, found: dict[str, str]) -> Facts:
    free = re.search(r"(\d+)\s+\d+%\s", found["disk"])
    mount, mount_options = _mount(found["mounts"], found["real_home"])
    return replace(
        brief,
        system=found["system"],
        glibc=_glibc(found["glibc"]),
        has_avx=not found["cpu_flags"] or "avx" in found["cpu_flags"].split(),
        home_writable=bool(found["home_writable"]),
        mount=mount,
        mount_options=mount_options,
        cron=found.get("cron", ""),
        kills_at_logout=logind.kills_at_logout(found.get("logind", "")),
        free_bytes=1024 * int(free[1]) if free else None,
        missing=tuple(found["missing"].split()),
        own_addresses=tuple(str(ip_address(each)) for each in dict.fromkeys(found["addresses"].split())),
        listening=frozenset(int(port, 16) for port in found["listening"].split()),
        limits=_limits(found.get("limits", "")),
        setup_error=found.get("setup_error", ""),
        libraries=frozenset(found.get("libraries", "").split()),
        networks=_networks(found.get("routes", "")),
    )


def laptop_system() -> str:
    return f"{platform.system()} {platform.machine()}"


def provisional(host: Host) -> Facts:
    """A guess that contacts no host: every port is free, and just the GPUs named are there and idle."""
    named = host.settings.gpus if isinstance(host.settings.gpus, list) else []
    address = "127.0.0.1" if host.is_laptop else host.ssh_target
    return Facts("~", host.settings.home, address, gpus=tuple(nvidia.Gpu(index) for index in named))


def _glibc(said: str) -> tuple[int, ...] | None:
    """The version ends the first line of getconf, ldd and libc itself."""
    version = re.match(r".* (\d+)\.(\d+)", said)
    return (int(version[1]), int(version[2])) if version else () if said == "none" else None


def _limits(table: str) -> dict[str, tuple[float, float]]:
    rows = re.findall(
        r"^Max ([a-z ]+?) +(\d+|inf) +(\d+|inf)", table.replace("unlimited", "inf"), re.MULTILINE
    )
    return {name: (float(soft), float(hard)) for name, soft, hard in rows}


def _networks(routes: str) -> tuple[tuple[str, str], ...]:
    """Those that need no gateway, the smallest first. The kernel writes each number's last byte first."""
    direct = re.findall(r"^(\S+)\s+(\w{8})\s+0{8}(?:\s+\S+){4}\s+(\w{8})\s", routes, re.MULTILINE)
    sized = sorted(((int(mask, 16).bit_count(), first, name) for name, first, mask in direct), reverse=True)
    return tuple((f"{ip_address(bytes.fromhex(first)[::-1])}/{bits}", name) for bits, first, name in sized)


def _mount(mounts: str, folder: str) -> tuple[str, tuple[str, ...]]:
    """The one that holds `folder`, and its options. A later mount hides an earlier one."""
    found: tuple[str, tuple[str, ...]] = ("", ())
    for _, escaped, kind, listed, *_ in (line.split(" ") for line in mounts.split("\n") if line):
        point = re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), escaped)
        if PurePosixPath(folder).is_relative_to(point):
            found = (f" {escaped} {kind} ", tuple(listed.split(",")))
    return found


def _about_the_trainer(found: dict[str, str]) -> Document:
    """A user's script may have a file of that name in its model_dir, too."""
    document = _mapping(found["trainer.json"]) or {}
    return _document(found, "trainer.json") if isinstance(document.get("format"), int) else {}


def _spares(lines: str) -> Iterator[Spare]:
    for document in filter(None, map(_mapping, lines.splitlines())):
        if document.get("format") != spares.FORMAT:
            raise Unreadable(
                f"A spare copy of the run has format {document.get('format')}", "Upgrade tfherd to read it."
            )
        yield cast(Spare, document)


def _mapping(text: str) -> Document | None:
    try:
        document = json.loads(text or "{}")
    except ValueError:
        return None
    return document if isinstance(document, dict) else None


def _document(found: dict[str, str], name: str) -> Document:
    document = _mapping(found[name])
    if document is None:
        raise Unreadable(
            f"The run's {name} on the host is damaged", "Delete it there, or give the job a new name."
        )
    if document.get("format", 1) not in READABLE_FORMATS:
        raise Unreadable(f"The run's {name} has format {document['format']}", "Upgrade tfherd to read it.")
    return document
