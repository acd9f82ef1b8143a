"""What a test may choose about a host."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class HostSpec:
    name: str
    user: str = "researcher"
    port: int = 22
    home: str | None = None  # by default /home/USER, or the path of the home that it shares
    shell: str = "/bin/sh"  # or /bin/bash, or /opt/openssh/bin/tcsh
    banner: bool = False  # print a line before every command, as a chatty .bashrc does
    shares_home_with: str | None = None  # an earlier host, as if both mounted one NFS home
    password: str | None = None  # accepted as well as the lab's key
    environment: Mapping[str, str] = field(default_factory=dict)  # set in every session
    home_mount: str | None = None  # ro, noexec or a size such as size=50m: the home is then a tmpfs
    cpu_flags: str | None = None  # in place of this machine's, in /proc/cpuinfo
    sshd: tuple[str, ...] = ()  # lines of sshd_config, which win over the lab's own
    cron: bool = False  # it has crontab, and cron runs the `@reboot` lines at each boot
    deaf_to: tuple[str, ...] = ()  # hosts whose packets get no answer, as behind a firewall
