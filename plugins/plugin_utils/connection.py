"""Ansible's connection to a host, as tfherd.transport.link.Connection."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleError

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
        if "paramiko" in connection.transport:
            connection.force_persistence = (
                True  # refuse an unknown host key, and do not ask where none can see
            )

    @property
    def takes_input(self) -> bool:
        return bool(self._connection.has_pipelining)

    def execute(self, command: str, stdin: bytes | None) -> tuple[int, bytes, bytes]:
        with _as_connection_error():
            code, out, err = self._connection.exec_command(command, in_data=stdin, sudoable=False)
        return code, out, err

    def put(self, source: Path, destination: str) -> None:
        with _as_connection_error():
            self._connection.put_file(str(source), destination)

    def fetch(self, source: str, destination: Path) -> None:
        with _as_connection_error():
            self._connection.fetch_file(source, str(destination))

    @property
    def _has_channels(self) -> bool:
        return "paramiko" in self._connection.transport

    def _channel(self, command: str, anew: bool = False) -> Any:
        """`anew` is for a forked process, in which the connection's thread is gone."""
        from paramiko import SSHException

        with _as_connection_error():
            client = self._connection._connect_uncached() if anew else self._connection._connect().ssh
        try:
            channel = client.get_transport().open_session()
            channel.exec_command(command)
        except SSHException as error:
            raise ConnectionError(str(error)) from None
        channel.client = client  # which would close the connection once it was collected
        return channel

    def pipe(self) -> list[str] | None:
        connection = self._connection
        if connection.transport == "local":
            return ["/bin/sh", "-c"]
        if connection.transport != "ssh":
            return None
        connection.host = connection.get_option("host")
        with _as_connection_error():
            argv = [
                os.fsdecode(word)
                for word in connection._build_command(connection.get_option("ssh_executable"), "ssh")
            ]
        argv = argv[argv.index(connection.get_option("ssh_executable")) :]  # without sshpass
        if connection.get_option("password"):
            # Only Ansible can type the password, so we ride on the shared connection that it opens.
            if not connection._persistent:
                return None
            self.execute("true", None)
        return [*argv, "-T", connection.host]


@contextmanager
def _as_connection_error() -> Iterator[None]:
    try:
        yield
    except AnsibleError as error:
        raise ConnectionError(error.message) from None
