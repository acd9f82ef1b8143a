"""Where each host's tunnel listens, and who may call what. Pure."""

from collections.abc import Sequence

from _tfherd_shared.records import LinksPlan
from tfherd._job.schema import Job
from tfherd._planning.addresses import LOOPBACK, Addresses, is_loopback


def of(job: Job, addresses: Addresses, hosts_of_tasks: Sequence[str]) -> LinksPlan:
    """`hosts_of_tasks` is empty for a run that its keeper places."""
    facts = addresses._facts
    own = {host: sorted(filter(_is_routable, facts[host].own_addresses)) for host in addresses.of}
    # Machines behind one NAT have one address, and two logins on one machine cannot call each other directly.
    logins = {
        host: (LOOPBACK if is_loopback(address) else address, own[host], facts[host].user_home)
        for host, address in addresses.of.items()
    }
    numbers = {host: list(logins.values()).index(login) for host, login in logins.items()}
    ports = tunnel_ports(job, addresses, hosts_of_tasks)
    return {
        "encrypt": job.encrypt,
        "peers": addresses.peers(),
        "allow_from": job.allow_from,
        "hosts": {
            host: {
                "address": address,
                "own_addresses": own[host],
                "login": numbers[host],
                "tunnel_port": ports[host] if any(numbers.values()) else 0,
            }
            for host, address in addresses.of.items()
        },
    }


def tunnel_ports(job: Job, addresses: Addresses, hosts_of_tasks: Sequence[str]) -> dict[str, int]:
    """That of the host's first task, which listens on loopback and leaves it free at the host's address.

    It is supervisord's if the tasks have no ports yet, or must listen at that address for allow_from.
    """
    of_tasks = [] if job.allow_from else list(zip(hosts_of_tasks, addresses.task_ports, strict=False))
    return addresses.supervisor_ports | dict(reversed(of_tasks))


def _is_routable(address: str) -> bool:
    return not (is_loopback(address) or address.startswith("fe80:"))
