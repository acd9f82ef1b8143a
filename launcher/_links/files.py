"""What the port guard and the tunnel read in a launch's frozen folder."""

import json
import os
from collections.abc import Iterator
from pathlib import Path

from _tfherd_shared.files import write_json, write_whole
from _tfherd_shared.records import HostPlan, LinksPlan

KEY = "tunnel.pem"
_LINKS, _RULES = "links.json", "peers"


class Links(LinksPlan):
    """As one host sees them."""

    resolved: dict[str, list[str]]  # what each name or address of the plan stands for


def freeze(folder: Path, plan: HostPlan, host: str, key: str) -> None:
    """Names are resolved only now, so that a new placement does not wait for a lost host's."""
    from launcher._standalone.port_check import resolved  # here, so that the tunnel stays small

    links = plan["links"]
    names = {*links["peers"], *links["allow_from"], *(each["address"] for each in links["hosts"].values())}
    write_json(folder / _LINKS, {**links, "resolved": {name: resolved([name]) for name in sorted(names)}})
    if links["hosts"][host]["tunnel_port"]:
        with open(os.open(folder / KEY, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
            file.write(key)
    write_rules(folder, plan, host, read(folder))


def read(folder: Path) -> Links:
    found: Links = json.loads((folder / _LINKS).read_text())
    return found


def write_rules(folder: Path, plan: HostPlan, host: str, links: Links) -> None:
    """launcher/guard/guard.c says what each line means."""
    write_whole(folder / _RULES, "".join(f"{line}\n" for line in dict.fromkeys(_rules(plan, host, links))))


def _rules(plan: HostPlan, host: str, links: Links) -> Iterator[str]:
    hosts, own, resolved = links["hosts"], links["hosts"][host], links["resolved"]
    here = {name for name, each in hosts.items() if each["login"] == own["login"]}
    tasks = [(task["host"], task["port"]) for task in plan["tasks"]]
    ports = [*tasks, *((name, each["port"]) for name, each in plan["supervisors"].items())]
    allowed = [address for name in links["allow_from"] for address in resolved[name]]

    yield from (address for name in links["peers"] for address in resolved[name])
    yield from allowed
    yield from (f"port {port}" for name, port in ports if name in here)
    yield from (f"allow {address} {port}" for address in allowed for name, port in tasks if name in here)
    if own["tunnel_port"]:
        yield f"tunnel {own['tunnel_port']}"

    # The first route that fits counts. A host's other addresses, such as Docker's, may be this host's too.
    routes = [(address, name, port) for name, port in ports for address in resolved[hosts[name]["address"]]]
    routes += [
        (address, name, port)
        for name, port in ports
        for address in hosts[name]["own_addresses"]
        if name in here or address not in own["own_addresses"]
    ]
    for address, name, port in routes:
        yield f"route {address} {port}" if name in here else f"route {address} {port} {name}"
