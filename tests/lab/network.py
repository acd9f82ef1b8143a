"""The lab's switch and its cables. Nothing has a default route, so no packet can leave."""

import os
from ipaddress import IPv4Address

from pyroute2 import IPRoute

from tests.lab.init import system_call

_LAPTOP_ADDRESS = "10.77.0.1"
_SWITCH = "switch"
_CLONE_NEWNET = 0x40000000
_NUD_PERMANENT = 0x80


def create_switch() -> None:
    with IPRoute() as ip:
        ip.link("add", ifname=_SWITCH, kind="bridge", address=_mac(_LAPTOP_ADDRESS))
        _bring_up(ip, _SWITCH, _LAPTOP_ADDRESS)


def enter_new_host(address: str, deaf_to: list[str]) -> None:
    """Move the calling thread to a network of its own, with a cable that `plug` can connect."""
    system_call("unshare", _CLONE_NEWNET)
    far_end = {"ifname": _cable(address), "net_ns_pid": os.getpid()}
    with IPRoute() as ip:
        ip.link("add", ifname="eth0", kind="veth", address=_mac(address), peer=far_end)
        _bring_up(ip, "eth0", address)
        for peer in deaf_to:  # answers go to a network card that does not exist
            nobody = {"lladdr": "02:ff:ff:ff:ff:ff", "state": _NUD_PERMANENT}
            ip.neigh("add", dst=peer, ifindex=_index(ip, "eth0"), **nobody)


def plug(address: str) -> None:
    with IPRoute() as ip:
        ip.link("set", index=_index(ip, _cable(address)), master=_index(ip, _SWITCH), state="up")


def unplug(address: str) -> None:
    with IPRoute() as ip:
        ip.link("del", index=_index(ip, _cable(address)))


def _bring_up(ip: IPRoute, interface: str, address: str) -> None:
    ip.addr("add", index=_index(ip, interface), address=address, prefixlen=24)
    for name in ("lo", interface):
        ip.link("set", index=_index(ip, name), state="up")


def _index(ip: IPRoute, interface: str) -> int:
    return int(ip.link_lookup(ifname=interface)[0])


def _cable(address: str) -> str:
    return f"cable{IPv4Address(address).packed[-1]}"


def _mac(address: str) -> str:
    """The same at every boot, so that the neighbours' ARP caches stay right."""
    return f"02:00:{IPv4Address(address).packed.hex(':')}"
