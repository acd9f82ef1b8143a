"""A host's own files, and the plan that its init boots from."""

import json
import shlex
import uuid
from collections.abc import Iterable
from pathlib import Path

from tests.lab import cron, openssh
from tests.lab.host import Host

_UID = 1000


def prepare(host: Host, peers: Iterable[Host], image: Path, authorized_key: str) -> str:
    """Write all that `host` needs to boot, and return its public host key. An earlier home is kept."""
    etc, tmp = host.folder / "etc", host.folder / "tmp"
    for folder in (etc / "ssh", tmp, host.bin, host.disk, host.folder / "root"):
        folder.mkdir(parents=True, exist_ok=True)
    for name, text in _etc(host, peers, authorized_key).items():
        (etc / name).write_text(text)
    (etc / "chatty-shell").chmod(0o755)
    server, writable = openssh.SERVER_COMMAND, {"/tmp": tmp, host.home: host.disk}
    if host.spec.cron:
        image, server = cron.install(host.folder, image), cron.beside(server)
        writable["/var"] = host.folder / "var"
    plan = {
        "name": host.name,
        "address": host.address,
        "port": host.port,
        "uid": _UID,
        "server": server,
        "read_only": {
            **{f"/{folder.name}": folder for folder in image.iterdir()},
            "/etc": etc,
            "/usr/local/bin": host.bin,
            openssh.PREFIX_ON_HOSTS: openssh.prefix(),
        },
        "writable": writable,
        "home": host.home,
        "home_mount": host.spec.home_mount,
        "deaf_to": [peer.address for peer in peers if peer.name in host.spec.deaf_to],
    }
    (host.folder / "plan.json").write_text(json.dumps(plan, indent=2, default=str))
    return openssh.new_key(etc / "ssh/host_key")


def _etc(host: Host, peers: Iterable[Host], authorized_key: str) -> dict[str, str]:
    spec = host.spec
    password = "*" if spec.password is None else openssh.password_hash(spec.password)
    shell = "/etc/chatty-shell" if spec.banner else spec.shell
    addresses = "".join(f"{peer.address} {peer.name}\n" for peer in peers)
    return {
        **({} if spec.cpu_flags is None else {"cpuinfo": f"processor\t: 0\nflags\t\t: {spec.cpu_flags}\n"}),
        "passwd": f"root:*:0:0::/root:/bin/sh\n{host.user}:{password}:{_UID}:{_UID}::{host.home}:{shell}\n",
        # With a tty group, sshd would try to give it each terminal, and fail.
        "group": f"root:x:0:\n{host.user}:x:{_UID}:\n",
        "hostname": f"{host.name}\n",
        "hosts": f"127.0.0.1 localhost\n::1 localhost\n{addresses}",
        "machine-id": f"{uuid.uuid4().hex}\n",
        "nsswitch.conf": "passwd: files\ngroup: files\nshadow: files\nhosts: files\n",
        "chatty-shell": f'#!/bin/sh\necho "Welcome to {host.name}"\nexec {shlex.quote(spec.shell)} "$@"\n',
        "ssh/authorized_keys": f"{authorized_key}\n",
        "ssh/sshd_config": openssh.server_config(host),
    }
