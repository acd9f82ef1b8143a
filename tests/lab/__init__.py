"""Bare SSH hosts on a private network, made of Linux namespaces. It needs no root."""

from tests.lab.errors import LabError
from tests.lab.host import Host
from tests.lab.lab import Lab
from tests.lab.other_user import why_no_other_user
from tests.lab.spec import HostSpec

__all__ = ["Host", "HostSpec", "Lab", "LabError", "why_no_other_user"]
