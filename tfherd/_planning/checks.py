"""Whether one host is fit for a job. A new check is one function in `_CHECKS`."""

from collections.abc import Iterator
from dataclasses import dataclass

from tfherd._base import wording
from tfherd._hosts.facts import SUPPORTED_SYSTEM, Facts
from tfherd._hosts.inventory import Host
from tfherd._hosts.problems import Problem
from tfherd._job.schema import Job
from tfherd._runtime.catalog import RUNTIMES

_GLIBC_OF_TOOLS = (2, 17)
_ANOTHER_HOME = "Set tfherd_home to a folder"


@dataclass(frozen=True)
class Case:
    job: Job
    host: Host
    found: Facts
    has_tasks: bool
    least_bytes: int  # that deploying will write there
    most_bytes: int  # if no file is the same as in an earlier version

    @property
    def runs_our_tensorflow(self) -> bool:
        return self.has_tasks and not self.host.settings.python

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
        cause = f"{found.home} holds both a space and a ';', so the port guard cannot be loaded from it"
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


def _tar(case: Case) -> Iterator[Problem]:
    if "tar" in case.found.missing:
        yield case.problem("tar", "it has no tar, which unpacks the runtime", "Put one on its PATH.")


_CHECKS = (_architecture, _glibc, _avx, _home, _disk, _given_paths, _requirements, _tar)
