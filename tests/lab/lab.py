"""A set of hosts, and the laptop's way in to them."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Self

from tests.lab import disks, image, openssh
from tests.lab.control import Control
from tests.lab.errors import LabError
from tests.lab.host import Host
from tests.lab.other_user import OtherUser
from tests.lab.spec import HostSpec

MOST_HOSTS = 200


class Lab:
    """The hosts run inside a `with` block. Their disks stay in `folder` after it.

    Jump hosts need a `folder` without spaces: ssh passes its -F on unquoted.
    """

    control: Control

    def __init__(self, folder: Path, specs: Iterable[HostSpec]) -> None:
        self.folder = folder.resolve()
        self.bin = self.folder / "bin"
        self.ssh_config = self.folder / "ssh_config"
        self.known_hosts = self.folder / "known_hosts"
        self.private_key = self.folder / "id_ed25519"
        self.hosts: list[Host] = []
        for spec in specs:
            self._add(spec)

    def __getitem__(self, name: str) -> Host:
        return {host.name: host for host in self.hosts}[name]

    def __enter__(self) -> Self:
        self.folder.mkdir(parents=True, exist_ok=True)
        self.control = Control(self.folder / "log")
        try:
            self._write_files()
            pids = self.control.switch(on=[host.folder for host in self.hosts])
        except BaseException:
            self.control.close()
            raise
        for host in self.hosts:
            host.init_pid = pids[host.folder]
        return self

    def __exit__(self, *_: object) -> None:
        self.control.close()
        for host in self.hosts:
            host.init_pid = None

    def command(self, argv: Iterable[str | Path]) -> list[str]:
        """`argv`, wrapped to run as the laptop: the same process, user and files, in the lab's network."""
        return [*self.control.enter(), *map(str, argv)]

    @property
    def environment(self) -> dict[str, str]:
        """What such a command needs on top of os.environ."""
        return {
            "PATH": f"{self.bin}{os.pathsep}{os.environ.get('PATH', os.defpath)}",
            "ANSIBLE_SSH_CONTROL_PATH_DIR": self.control.sockets,
        }

    @property
    def other_user(self) -> OtherUser:
        """Of the laptop. Ask `why_no_other_user` first."""
        return OtherUser(self.control.pid)

    def _add(self, spec: HostSpec) -> None:
        earlier = [host.name for host in self.hosts]
        if spec.name in earlier:
            raise LabError(f"Two hosts are named {spec.name}. Rename one.")
        if len(earlier) == MOST_HOSTS:
            raise LabError(f"The lab's network has room for {MOST_HOSTS} hosts. Ask for fewer.")
        folder = self.folder / "hosts" / spec.name
        home, disk = f"/home/{spec.user}", folder / "home"
        if owner := spec.shares_home_with:
            if owner not in earlier:
                raise LabError(f"{spec.name} shares the home of {owner}. List {owner} before it.")
            home, disk = self[owner].home, self[owner].disk
        self.hosts.append(Host(self, spec, f"10.77.0.{11 + len(earlier)}", folder, spec.home or home, disk))

    def _write_files(self) -> None:
        image.build(self.folder / "image")
        public_key = openssh.new_key(self.private_key)
        with self.known_hosts.open("w") as known_hosts:
            for host in self.hosts:
                host_key = disks.prepare(host, self.hosts, self.folder / "image", public_key)
                known_hosts.write(openssh.known_hosts_line(host, host_key))
        self.ssh_config.write_text(openssh.client_config(self.hosts, self.private_key, self.known_hosts))
        openssh.write_clients(self.bin, self.ssh_config)
