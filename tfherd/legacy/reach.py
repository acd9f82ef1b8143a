"""The ports that were tested before a start when hosts called each other's tasks directly."""

from collections.abc import Collection, Sequence

from tfherd._planning.addresses import Addresses, is_loopback
from tfherd._planning.connectivity import Endpoint


def doors(
    addresses: Addresses, hosts_of_tasks: Sequence[str], chief: str, fit: Collection[str]
) -> list[Endpoint]:
    """Every task may call every other, on its own host too, and the keeper calls each supervisord."""
    callers = tuple(host for host in addresses.of if host in fit)
    ports = [(host, port, callers) for host, port in zip(hosts_of_tasks, addresses.task_ports, strict=True)]
    if chief in fit:
        ports += [
            (host, port, (chief,)) for host, port in addresses.supervisor_ports.items() if host != chief
        ]
    # Hosts that are all at loopback are one machine, or several behind SSH tunnels. Only trying tells.
    in_doubt = len(addresses.of) > 1 and all(map(is_loopback, addresses.of.values()))
    return [
        Endpoint(host, addresses.of[host], port, by)
        for host, port, by in ports
        if host in fit and ":" not in addresses.of[host] and (in_doubt or not is_loopback(addresses.of[host]))
    ]
