"""A login by paramiko that behaves as OpenSSH's does: it notices a silent host, and opens again once lost."""

import base64
import shlex
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import paramiko

from tfherd._transport import streams
from tfherd._transport.known_hosts import KnownHost
from tfherd._transport.link import _CHANGED_KEY, _NOT_LET_IN, _UNKNOWN_KEY, _UNKNOWN_NAME, _CannotConnect

_SECONDS_BETWEEN_PINGS = 5
_SECONDS_OF_SILENCE = 25
_OF_THE_SYSTEM = (Path("/etc/ssh/ssh_known_hosts"), Path("/etc/openssh/ssh_known_hosts"))
_FAILURES = (paramiko.SSHException, OSError, EOFError)
_KEY_CURES = {
    "unknown": _UNKNOWN_KEY,
    "changed": _CHANGED_KEY,
    "revoked": "Your known_hosts file marks its host key as revoked. Ask the host's administrator.",
}
_SECOND_FACTOR = (
    "paramiko cannot give a second factor. "
    "Remove ansible_connection, so that tfherd uses ssh and your master connection."
)


class ParamikoLogin:
    def __init__(self, option: Callable[[str], Any]) -> None:
        """`option` gives those of Ansible's connection plugin."""
        self._option = option
        self._client: paramiko.SSHClient | None = None

    def execute(self, command: str, stdin: bytes | None) -> tuple[int, bytes, bytes]:
        stream = streams.of_channel(self.channel(command))
        with suppress(OSError):  # its own error says why
            stream.send(stdin or b"")
        return stream.outcome()

    def channel(self, command: str, anew: bool = False) -> paramiko.Channel:
        """`anew` is for a forked process, in which the connection's thread is gone."""
        try:
            channel = None
            if self._client and not anew:
                with suppress(*_FAILURES):  # it was lost, and nothing has run
                    channel = self._client.get_transport().open_session()
            if not channel:
                self._client = self._connect()
                channel = self._client.get_transport().open_session()
            channel.client = self._client  # which would close the connection once it was collected
            channel.exec_command(command)
        except paramiko.AuthenticationException as error:
            raise _CannotConnect(str(error), _NOT_LET_IN) from None
        except socket.gaierror as error:
            raise _CannotConnect(str(error), _UNKNOWN_NAME) from None
        except _CannotConnect:
            raise
        except _FAILURES as error:
            raise ConnectionError(str(error)) from None
        return channel

    def _connect(self) -> paramiko.SSHClient:
        option = self._option
        host, port, user = option("remote_addr").lower(), option("port"), option("remote_user")
        own_file = Path("~/.ssh/known_hosts").expanduser()
        known = KnownHost([*_OF_THE_SYSTEM, own_file], host, port)
        client = paramiko.SSHClient()
        client.set_missing_host_key_policy(_Policy(known, own_file, option))  # which so judges every key
        if proxy := option("proxy_command"):
            for token, value in {"%h": host, "%p": port, "%r": user}.items():
                proxy = proxy.replace(token, shlex.quote(str(value)))
        key_file = option("private_key_file")
        disabled = [] if option("use_rsa_sha2_algorithms") else ["rsa-sha2-256", "rsa-sha2-512"]
        try:
            client.connect(
                host,
                port,
                user,
                password=option("password"),
                key_filename=str(Path(key_file).expanduser()) if key_file else None,
                allow_agent=option("password") is None,
                look_for_keys=option("look_for_keys"),
                sock=paramiko.ProxyCommand(proxy) if proxy else None,
                timeout=option("timeout"),
                auth_timeout=option("timeout"),
                banner_timeout=option("banner_timeout"),
                disabled_algorithms={"pubkeys": disabled, "keys": disabled},
                transport_factory=lambda *given, **named: _Transport(known, *given, **named),
            )
        except BaseException as error:
            transport = client.get_transport()
            # paramiko reports whichever failure came last, such as that a key is not of the last kind tried.
            was_refused = transport and transport.is_active() and transport.auth_handler
            client.close()
            if was_refused and isinstance(error, paramiko.SSHException):
                raise _CannotConnect("Permission denied", _NOT_LET_IN) from None
            raise
        client.get_transport().watch()
        return client


class _Policy(paramiko.MissingHostKeyPolicy):  # type: ignore[misc]
    def __init__(self, known: KnownHost, own_file: Path, option: Callable[[str], Any]) -> None:
        self._known, self._own_file, self._option = known, own_file, option

    def missing_host_key(self, client: paramiko.SSHClient, hostname: str, key: paramiko.PKey) -> None:
        if not self._option("host_key_checking"):
            return
        text = f"{key.get_name()} {base64.b64encode(key.asbytes()).decode()}"
        verdict = self._known.judge(text, key.public_blob and key.public_blob.key_blob)
        if verdict == "unknown" and self._option("host_key_auto_add"):
            if self._option("record_host_keys"):
                self._own_file.parent.mkdir(mode=0o700, exist_ok=True)
                with self._own_file.open("a") as file:
                    file.write(f"\n{self._known.name} {text}\n")
        elif verdict != "known":
            raise _CannotConnect("Host key verification failed", _KEY_CURES[verdict])


class _Packetizer(paramiko.Packetizer):  # type: ignore[misc]
    heard = 0.0

    def read_message(self) -> Any:
        message = super().read_message()
        self.heard = time.monotonic()
        return message


class _Transport(paramiko.Transport):  # type: ignore[misc]
    def __init__(self, known: KnownHost, *given: Any, **named: Any) -> None:
        self._known = known
        super().__init__(*given, **named, packetizer_class=_Packetizer)

    @property
    def preferred_keys(self) -> tuple[str, ...]:
        return tuple(sorted(super().preferred_keys, key=self._known.rank))

    def auth_interactive_dumb(self, *given: Any, **named: Any) -> None:
        """It would ask where nobody can see."""
        raise _CannotConnect("its login asks for a second factor", _SECOND_FACTOR)

    def watch(self) -> None:
        """paramiko's own keepalive asks for no answer."""
        for work in (self._ping, self._close_once_silent):
            threading.Thread(target=work, daemon=True).start()

    def _ping(self) -> None:
        with suppress(*_FAILURES):
            while self.is_active():
                time.sleep(_SECONDS_BETWEEN_PINGS)
                self.global_request("keepalive@openssh.com")

    def _close_once_silent(self) -> None:
        while self.is_active() and time.monotonic() - self.packetizer.heard < _SECONDS_OF_SILENCE:
            time.sleep(_SECONDS_BETWEEN_PINGS / 5)
        self.close()
