"""Which host must reach which port, and what it means when a connection fails."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from tfherd._hosts.problems import Problem
from tfherd._planning.addresses import Addresses, is_loopback

_CURE = (
    "Set tfherd_address to an address that the other hosts reach, or tfherd_port to ports that a firewall "
    "allows."
)


@dataclass(frozen=True)
class Endpoint:
    host: str
    address: str
    port: int
    callers: tuple[str, ...]


def endpoints(addresses: Addresses, tunnel_ports: Mapping[str, int], fit: Collection[str]) -> list[Endpoint]:
    """Every host may call every tunnel. It calls itself too, since its tasks must know its name."""
    callers = tuple(host for host in addresses.of if host in fit)
    # Hosts that are all at loopback are one machine, or several behind SSH tunnels. Only trying tells.
    in_doubt = len(addresses.of) > 1 and all(map(is_loopback, addresses.of.values()))
    return [
        Endpoint(host, addresses.of[host], port, callers)
        for host, port in tunnel_ports.items()
        if host in fit and ":" not in addresses.of[host] and (in_doubt or not is_loopback(addresses.of[host]))
    ]


def problems(
    endpoints: Sequence[Endpoint], answers: Mapping[str, str], listening: Collection[str]
) -> Iterator[Problem]:
    """`answers` are each caller's lines of `address port outcome`. Hosts in `listening` had a listener."""
    shut: dict[tuple[str, str, str], tuple[dict[str, None], set[int]]] = {}
    for caller, endpoint, outcome in _failures(endpoints, answers, listening):
        callers, ports = shut.setdefault((endpoint.host, endpoint.address, outcome), ({}, set()))
        callers[caller] = None
        ports.add(endpoint.port)
    for (host, address, outcome), (callers, ports) in shut.items():
        listed = f"port{'s' * (len(ports) > 1)} {', '.join(map(str, sorted(ports)))}"
        where = f"the loopback address {address}" if is_loopback(address) else address
        cause = f"{', '.join(callers)} cannot reach it at {where}, {listed} ({outcome})"
        yield Problem(host, "network", cause, _CURE)


def _cut_off(
    endpoints: Sequence[Endpoint],
    answers: Mapping[str, str],
    listening: Collection[str],
    kept: Collection[str],
) -> Iterator[Problem]:
    """Of the hosts to do without, so that the others reach each other and those that must be `kept`."""
    failures, kept = list(_failures(endpoints, answers, listening)), {*kept}
    for host in (host for host in answers if host not in kept):
        for caller, called, outcome in failures:
            if host in (caller, called.host) and {caller, called.host} <= {host, *kept}:
                cause = f"{caller} cannot reach {called.host} at {called.address}:{called.port} ({outcome})"
                yield Problem(host, "network", cause, _CURE)
                break
        else:
            kept.add(host)


def _failures(
    endpoints: Sequence[Endpoint], answers: Mapping[str, str], listening: Collection[str]
) -> Iterator[tuple[str, Endpoint, str]]:
    outcomes = {
        (caller, address, int(port)): outcome
        for caller, lines in answers.items()
        for address, port, outcome in (line.split(" ", 2) for line in lines.splitlines())
    }
    for endpoint in endpoints:
        # Where nothing listens yet, a refusal shows that the way is open.
        fine = ("heard", "open") if endpoint.host in listening else ("open", "Connection refused")
        for caller in endpoint.callers:
            outcome = outcomes.get((caller, endpoint.address, endpoint.port), "open")
            if outcome not in fine:
                yield caller, endpoint, outcome.lower()
