"""Whether one host is fit for a job. A new check is one function in `_CHECKS`."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from tfherd._base import wording
from tfherd._base.errors import last_lines
from tfherd._hosts.facts import SUPPORTED_SYSTEM, Facts
from tfherd._hosts.inventory import Host
from tfherd._hosts.problems import Problem
from tfherd._job.schema import Job
from tfherd._runtime.catalog import RUNTIMES

_GLIBC_OF_TOOLS = (2, 17)
_LARGEST_FILE = 1_040_000_000  # of a runtime
_ANOTHER_HOME = "Set tfherd_home to a folder"
_WITHOUT_CRON = {
    "missing": ("it has no cron", "install cron or cronie"),
    "denied": ("it does not let you use crontab", "allow that (see /etc/cron.allow and /etc/cron.deny)"),
    "stopped": ("its cron is not running", "enable and start cron"),
}


class _Limit(NamedTuple):
    flag: str  # of ulimit
    shown: Callable[[float], str]
    enough: float
    harm: str
    least: float = 0  # of the hard limit: below it, supervisord does not start


def _size(count: float) -> str:
    return wording.size(int(count))


_ANY = float("inf")
_MEMORY = "a task may fail to load or to get memory, above all on a GPU"
_LIMITS = {
    "cpu time": _Limit("t", wording.duration, _ANY, "a task is killed once it has computed that long"),
    "file size": _Limit("f", _size, 64e9, "a larger file of the runtime, data or model cannot be written"),
    "address space": _Limit("v", _size, _ANY, _MEMORY),
    "data size": _Limit("d", _size, _ANY, _MEMORY),
    "open files": _Limit("n", "{:.0f}".format, 0, "tasks need 1024", least=1024),
    "processes": _Limit("u", "{:.0f}".format, 1024, "a task may fail to start its threads", least=200),
}


class _OfRequirements(NamedTuple):
    glibc: tuple[int, ...]
    libraries: Mapping[str, list[str]]  # that its packages need of the host


@dataclass(frozen=True)
class Case:
    job: Job
    host: Host
    found: Facts
    has_tasks: bool
    least_bytes: int  # that deploying will write there
    most_bytes: int  # if no file is the same as in an earlier version
    required: _OfRequirements | None = None  # if the host gets any

    @property
    def runs_our_tensorflow(self) -> bool:
        return self.has_tasks and not self.host.settings.python and self.job._has_tensorflow

    def problem(self, check: str, cause: str, cure: str, blocks: bool = True) -> Problem:
        return Problem(self.host.name, check, cause, cure, blocks)


def of_host(case: Case) -> list[Problem]:
    return [problem for check in _CHECKS for problem in check(case)]


def laptop_as_host(host: str, system: str) -> Problem:
    machine = f"a Mac ({system})" if system.startswith("Darwin") else system
    return Problem(
        host,
        "architecture",
        f"this machine cannot be a host: it is {machine}, and TensorFlow 1.14 needs x86-64 Linux",
        "It can deploy to Linux hosts over SSH: list them in an inventory, as in inventory/ssh.example.ini, "
        "and name that with -i (make: INVENTORY=).",
    )


def _architecture(case: Case) -> Iterator[Problem]:
    system = case.found.system
    if system != SUPPORTED_SYSTEM and case.host.is_laptop:
        yield laptop_as_host(case.host.name, system)
    elif system != SUPPORTED_SYSTEM:
        cause = f"it is {system}, and TensorFlow 1.14 needs x86-64 Linux"
        yield case.problem("architecture", cause, "Use another host.")


def _glibc(case: Case) -> Iterator[Problem]:
    glibc = case.found.glibc
    needed = RUNTIMES[case.job.runtime].glibc if case.runs_our_tensorflow else _GLIBC_OF_TOOLS
    if glibc is not None and glibc < needed and case.found.system == SUPPORTED_SYSTEM:
        has = f"glibc {glibc[0]}.{glibc[1]}" if glibc else "no glibc"
        cure = "Use a host with a newer Linux"
        cure += (
            ", or point tfherd_python at a TensorFlow that works there." if glibc >= _GLIBC_OF_TOOLS else "."
        )
        yield case.problem("glibc", f"it has {has}, and the runtime needs {needed[0]}.{needed[1]}", cure)


def _avx(case: Case) -> Iterator[Problem]:
    if case.runs_our_tensorflow and not case.found.has_avx and case.found.system == SUPPORTED_SYSTEM:
        cure = "Use another host, or point tfherd_python at a TensorFlow built without AVX."
        yield case.problem("avx", f"its CPU has no AVX, which {RUNTIMES[case.job.runtime].title} needs", cure)


def _home(case: Case) -> Iterator[Problem]:
    found = case.found
    if ":" in found.home:
        yield case.problem(
            "home", f"{found.home} holds a ':', which breaks PATH", f"{_ANOTHER_HOME} without one."
        )
    if ";" in found.home and " " in found.home:
        cause = (
            f"{found.home} holds both a space and a ';', so the port guard (a library that tasks preload) "
            "cannot be loaded from it"
        )
        yield case.problem("home", cause, f"{_ANOTHER_HOME} without them.")
    if "ro" in found.mount_options or not found.home_writable:
        cause = f"{found.home} is read-only for this user"
        yield case.problem("home", cause, f"{_ANOTHER_HOME} in which you may write.")
    if "noexec" in found.mount_options:
        cause = f"{found.home} is on a disk mounted noexec, so the runtime cannot start"
        yield case.problem("home", cause, f"{_ANOTHER_HOME} on another disk.")


def _disk(case: Case) -> Iterator[Problem]:
    free = case.found.free_bytes
    if free is not None and free < case.most_bytes:
        certain = free < case.least_bytes
        need = (
            f"needs {wording.size(case.least_bytes)}"
            if certain
            else f"may need {wording.size(case.most_bytes)}"
        )
        cause = f"the disk of {case.found.home} has {wording.size(free)} of space left, and the job {need}"
        cure = "Free some (tfherd clean removes old runs), or set tfherd_home to a folder on a larger disk."
        yield case.problem("disk", cause, cure, blocks=certain)


def _given_paths(case: Case) -> Iterator[Problem]:
    given = {"tfherd_python": case.host.settings.python, "data_on_hosts": case.job.data_on_hosts}
    for setting, path in given.items():
        if case.has_tasks and setting in case.found.missing:
            yield case.problem(
                "paths", f"{setting} is {path}, which is not there", "Correct it, or remove it."
            )


def _requirements(case: Case) -> Iterator[Problem]:
    if case.has_tasks and case.job.requirements and case.host.settings.python:
        cause = "the job's requirements are not added to a tfherd_python"
        yield case.problem("requirements", cause, "Install them in that interpreter.", blocks=False)


def _fits_the_requirements(case: Case) -> Iterator[Problem]:
    if not case.required:
        return
    glibc, needed = case.found.glibc, case.required.glibc
    if glibc and _GLIBC_OF_TOOLS <= glibc < needed:
        cause = f"it has glibc {glibc[0]}.{glibc[1]}, and the requirements need {needed[0]}.{needed[1]}"
        yield case.problem(
            "glibc", cause, "Pin older versions, with manylinux2014 wheels, or use another host."
        )
    for package, libraries in case.required.libraries.items():
        if lacking := ", ".join(name for name in libraries if name not in case.found.libraries):
            cure = (
                "If the job imports it, choose a build of it that needs fewer libraries, such as a "
                "headless one, or have tfherd_setup add a folder with the missing library to "
                "LD_LIBRARY_PATH."
            )
            cause = f"it has no {lacking}, without which {package} cannot be imported"
            yield case.problem("libraries", cause, cure, blocks=False)


def _setup(case: Case) -> Iterator[Problem]:
    if said := case.found.setup_error:
        said = said.partition("tfherd_setup failed")[0]
        cause = f"tfherd_setup fails ({last_lines(said, 1).strip() or 'it printed nothing'})"
        yield case.problem("setup", cause, "Correct it. Its last command must succeed, and it must not exit.")


def _limits(case: Case) -> Iterator[Problem]:
    for name, limit in _LIMITS.items() if case.has_tasks else ():
        soft, hard = case.found.limits.get(name, (_ANY, _ANY))
        if soft < limit.enough or hard < limit.least:
            cause = (
                f"a login's limit of {name} is {limit.shown(soft)} (ulimit -{limit.flag}), and {limit.harm}"
            )
            cure = "Raise or remove it in your shell's start-up files there, or ask the host's administrator."
            cannot_unpack = name == "file size" and soft < _LARGEST_FILE < case.least_bytes
            blocks = hard < limit.least or (cannot_unpack and case.runs_our_tensorflow)
            yield case.problem("limits", cause, cure, blocks)


def _tar(case: Case) -> Iterator[Problem]:
    if "tar" in case.found.missing:
        yield case.problem(
            "tar", "it has no tar, which unpacks the runtime", "Install tar there, on the PATH."
        )


def _cron(case: Case) -> Iterator[Problem]:
    if case.has_tasks and case.found.cron:
        lack, cure = _WITHOUT_CRON[case.found.cron]
        cause = f"{lack}, so resume_after_reboot cannot bring a run back there"
        cure = f"Ask its administrator to {cure}, or deploy again after a reboot."
        yield case.problem("cron", cause, cure, blocks=False)


def _logout(case: Case) -> Iterator[Problem]:
    if case.has_tasks and case.found.kills_at_logout:
        cause = (
            "it kills your processes at logout (KillUserProcesses), so a run would end with its connection"
        )
        cure = (
            "Ask its administrator to add you to KillExcludeUsers in /etc/systemd/logind.conf. "
            "loginctl enable-linger is not enough."
        )
        yield case.problem("logout", cause, cure, blocks=False)


_CHECKS = (
    _architecture,
    _glibc,
    _avx,
    _home,
    _disk,
    _given_paths,
    _requirements,
    _fits_the_requirements,
    _setup,
    _limits,
    _tar,
    _cron,
    _logout,
)
