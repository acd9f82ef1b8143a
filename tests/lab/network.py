"""The lab's switch and its cables. Nothing has a default route, so no packet can leave."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from ipaddress import IPv4Address

from pyroute2 import IPRoute, NetlinkError

from tests.lab.init import system_call

_LAPTOP_ADDRESS = "10.77.0.1"
_SWITCH = "switch"
_CLONE_NEWNET = 0x40000000
_NUD_PERMANENT = 0x80
_ROOT_QUEUE = 0xFFFFFFFF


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


def set_cable(address: str, up: bool) -> None:
    with IPRoute() as ip:
        ip.link("set", index=_index(ip, _cable(address)), master=_index(ip, _SWITCH) if up else 0)


def limit_laptop(megabits: float) -> None:
    """What it sends. Traffic between hosts does not pass this queue."""
    _limit(_SWITCH, megabits)


def limit_host(address: str, pid: int, megabits: float) -> None:
    """In both directions. `pid` is one of its processes."""

    def limit_its_own_end() -> None:
        with open(f"/proc/{pid}/ns/net") as namespace:
            system_call("setns", namespace.fileno(), _CLONE_NEWNET)
        _limit("eth0", megabits)

    _limit(_cable(address), megabits)
    with ThreadPoolExecutor(1) as thread:
        thread.submit(limit_its_own_end).result()


def _limit(interface: str, megabits: float) -> None:
    """0 lifts the limit."""
    with IPRoute() as ip:
        index = _index(ip, interface)
        with suppress(NetlinkError):
            ip.tc("del", index=index, handle=0x10000, parent=_ROOT_QUEUE)
        if megabits:
            ip.tc("add", "tbf", index, 0x10000, rate=f"{megabits}mbit", burst=256_000, latency="50ms")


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
