"""The guard for a cluster that is started by hand, with `tfherd python`."""

import fcntl
import json
import os
import re
import socket
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

from tfherd._base import events

_ALLOW_FROM = "TFHERD_ALLOW_FROM"
_HOSTS_FLAG = re.compile(r"--?\w+[_-]hosts(=(.*))?", re.DOTALL)
_TASK = re.compile(r"\s*\[?(.+?)\]?:(\d{1,5})\s*", re.ASCII)
_LOWEST_FILE_NUMBER = 100  # clear of those that shells redirect


def rules(arguments: Sequence[str], environment: Mapping[str, str]) -> str:
    """For launcher/guard/guard.c. Empty if no cluster is named. Warns of what they leave open."""
    found = map(_TASK.fullmatch, [*_in_flags(arguments), *_in_tf_config(environment.get("TF_CONFIG", ""))])
    tasks = {(task[1], int(task[2])) for task in found if task}
    if not tasks:
        return ""
    places = {(address, port) for host, port in tasks for address in _addresses([host])}
    own = {(address, port) for address, port in places if _is_own(address)}
    allowed = _addresses(environment.get(_ALLOW_FROM, "").replace(",", " ").split())
    others = sorted(each for each in allowed | {address for address, _ in places} if not _is_own(each))
    if others:
        events.warn(
            f"Any user of {', '.join(others)} can reach this task and run code as you, and traffic is not "
            "encrypted. `tfherd deploy` has neither risk. Connections from all other addresses are reset: "
            f"if a host connects from another address, list that address in {_ALLOW_FROM}."
        )
    ports = sorted({port for _, port in tasks})
    lines = [f"port {port}" for port in ports]
    lines += [f"route {address} {port}" for address, port in sorted(own)]
    lines += [f"allow {address} {port}" for address in others for port in ports]
    return "".join(f"{line}\n" for line in [*lines, *others])


def kept_open(text: str) -> str:
    """The path of a file that lasts through `exec`, and is gone when this process ends."""
    with tempfile.TemporaryFile("w") as file:
        file.write(text)
        number = fcntl.fcntl(file, fcntl.F_DUPFD, _LOWEST_FILE_NUMBER)
    return f"/proc/{os.readlink('/proc/self')}/fd/{number}"


def _in_flags(arguments: Sequence[str]) -> Iterable[str]:
    for word, following in zip(arguments, [*arguments[1:], ""], strict=False):
        if flag := _HOSTS_FLAG.fullmatch(word):
            yield from (flag[2] if flag[1] else following).split(",")


def _in_tf_config(text: str) -> Iterable[str]:
    with suppress(ValueError, LookupError, TypeError, AttributeError):  # the program will say what is wrong
        for job in json.loads(text)["cluster"].values():
            yield from map(str, job.values() if isinstance(job, dict) else job)


def _addresses(names: Iterable[str]) -> set[str]:
    found = set()
    for name in names:
        with suppress(OSError, UnicodeError):
            found |= {str(place[0]) for *_, place in socket.getaddrinfo(name, None)}
    return found


def _is_own(address: str) -> bool:
    with suppress(OSError), socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET) as trial:
        trial.bind((address, 0))
        return True
    return address == "::1"  # a name for this machine, even where IPv6 is off
