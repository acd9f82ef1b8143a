"""What a test may choose about a host."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class HostSpec:
    name: str
    user: str = "researcher"
    port: int = 22
    home: str | None = None  # by default /home/USER, or the path of the home that it shares
    shell: str = "/bin/sh"  # or /bin/bash
    banner: bool = False  # print a line before every command, as a chatty .bashrc does
    shares_home_with: str | None = None  # an earlier host, as if both mounted one NFS home
    password: str | None = None  # accepted as well as the lab's key
    environment: Mapping[str, str] = field(default_factory=dict)  # set in every session
