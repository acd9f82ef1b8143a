"""Ansible's connection to a host, as tfherd.transport.link.Connection."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ansible.errors import AnsibleError
from ansible.utils.display import Display

from tfherd._transport import piped
from tfherd._transport.link import _SSH_FAILED
from tfherd._transport.master import Master

if TYPE_CHECKING:
    from tfherd._transport.paramiko_login import ParamikoLogin

_SHARED = "-o ControlMaster=auto -o ControlPersist=60s"
# Without it, a shared connection to a host that has gone silent hangs for good.
_KEEP_ALIVE = "-o ServerAliveInterval=5 -o ServerAliveCountMax=4"


class AnsibleConnection:
    def __init__(self, connection: Any) -> None:
        self._connection = connection
        if connection.transport == "ssh":
            given = connection.get_option("ssh_args") or ""
            # Ansible's default compresses, which slows large transfers.
            given = _SHARED if given == f"-C {_SHARED}" else given.removesuffix(f" {_KEEP_ALIVE}")
            connection.set_option("ssh_args", f"{given} {_KEEP_ALIVE}")

    @property
    def takes_input(self) -> bool:
        return self._has_channels or bool(self._connection.has_pipelining)

    def execute(self, command: str, stdin: bytes | None) -> tuple[int, bytes, bytes]:
        if self._has_channels:
            return self._paramiko.execute(command, stdin)
        if self._connection.transport != "ssh":
            return self._by_ansible(command, stdin)
        try:
            if pipe := self._through_the_master:
                Display().vvv(f"SSH: EXEC through your master connection: {command}", host=pipe[-1])
            code, out, err = (piped.Piped(pipe).execute if pipe else self._by_ansible)(command, stdin)
        except ConnectionError as error:
            self._after_a_failure(str(error))
            raise
        if code == _SSH_FAILED:
            self._after_a_failure(err.decode(errors="replace"))
        return code, out, err

    def _by_ansible(self, command: str, stdin: bytes | None) -> tuple[int, bytes, bytes]:
        with _as_connection_error():
            code, out, err = self._connection.exec_command(command, in_data=stdin, sudoable=False)
        return code, out, err

    def _after_a_failure(self, said: str) -> None:
        vars(self).pop("_through_the_master", None)  # by the next try, one may have been opened or closed
        self._master.explain(said)

    def put(self, source: Path, destination: str) -> None:
        with _as_connection_error():
            self._connection.put_file(str(source), destination)

    def fetch(self, source: str, destination: Path) -> None:
        if self.takes_input:
            piped.fetch(self, source, destination)
            return
        with _as_connection_error():
            self._connection.fetch_file(source, str(destination))

    @property
    def _has_channels(self) -> bool:
        return "paramiko" in self._connection.transport

    def _channel(self, command: str, anew: bool = False) -> Any:
        return self._paramiko.channel(command, anew)

    def _login_options(self) -> dict[str, Any]:
        return dict(self._connection.get_options())

    @cached_property
    def _paramiko(self) -> "ParamikoLogin":
        from tfherd._transport.paramiko_login import ParamikoLogin  # here, since paramiko is slow to load

        return ParamikoLogin(self._connection.get_option)

    def pipe(self) -> list[str] | None:
        connection = self._connection
        if connection.transport == "local":
            return ["/bin/sh", "-c"]
        if connection.transport != "ssh":
            return None
        if self._through_the_master:
            return self._through_the_master
        if connection.get_option("password"):
            # Only Ansible can type the password, so we ride on the shared connection that it opens.
            if not getattr(connection, "_persistent", False):
                return None
            self.execute("true", b"\n")
        return self._ssh

    @cached_property
    def _ssh(self) -> list[str]:
        connection, program = self._connection, self._connection.get_option("ssh_executable")
        connection.host = connection.get_option("host")
        with _as_connection_error():
            argv = [os.fsdecode(word) for word in connection._build_command(program, "ssh")]
        return [*argv[argv.index(program) :], "-T", connection.host]  # without sshpass

    @cached_property
    def _master(self) -> Master:
        return Master(self._ssh)

    @cached_property
    def _through_the_master(self) -> list[str] | None:
        return self._master.pipe()


@contextmanager
def _as_connection_error() -> Iterator[None]:
    try:
        yield
    except AnsibleError as error:
        raise ConnectionError(error.message) from None
