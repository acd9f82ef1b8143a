"""Who holds each GPU or slot, and who waits for it. Pure."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from _tfherd_shared.claims import Claims, Wish
from _tfherd_shared.nvidia import Gpu
from _tfherd_shared.records import trial_number
from tfherd._hosts.facts import Facts, provisional
from tfherd._hosts.inventory import Cluster, Host
from tfherd._hosts.overview import Cards, Live, Process
from tfherd._planning.addresses import machine_of


@dataclass
class Card:
    host: str
    gpu: Gpu
    is_allowed: bool  # by tfherd_gpus
    runs: list[str]
    others: list[Process]
    waiting: list[str]  # in the queue's order

    @property
    def state(self) -> str:
        if self.gpu.out_of_order:
            return "broken"
        if self.runs or not self.gpu.idle:
            return "busy"
        return "free" if self.is_allowed else "excluded"


@dataclass
class Slots:
    host: str
    total: int
    runs: list[str]  # once for each slot that it holds
    waiting: list[str]


def cards(cluster: Cluster, found: Mapping[str, Cards]) -> list[Card]:
    """Once each, even if several hosts of the inventory are one machine."""
    machines: dict[tuple[str, ...], list[Host]] = {}
    for name, on in found.items():
        host = cluster.hosts[name]
        facts = Facts("", "", on.address) if on.address and not host.is_laptop else provisional(host)
        machines.setdefault((machine_of(host, facts), *(gpu.uuid for gpu, _ in on.gpus)), []).append(host)
    return [card for hosts in machines.values() for card in _of_a_machine(cluster, hosts, found)]


def slots(cluster: Cluster, found: Mapping[str, Cards]) -> list[Slots]:
    """Of the workers that have no GPU to give, or on which runs want none."""
    listed = []
    for name in (name for name in found if name in cluster.workers):
        settings, on = cluster.hosts[name].settings, found[name]
        each = _slots_of(name, settings.workers, on.lives)
        if each.runs or each.waiting or not (on.gpus and settings.gpus):
            listed.append(each)
    return listed


def _of_a_machine(cluster: Cluster, hosts: list[Host], found: Mapping[str, Cards]) -> Iterator[Card]:
    lives = list(dict.fromkeys(live for host in hosts for live in found[host.name].lives))

    def card(gpu: Gpu, processes: list[Process]) -> Card:
        allowing = [
            host.name
            for host in hosts
            if host.name in cluster.workers
            and (host.settings.gpus == "auto" or gpu.index in host.settings.gpus)
        ]
        runs = list(dict.fromkeys(_holders(lives, lambda claims: gpu.index in claims.gpus)))
        # In a container, /proc does not show our own tasks by the ids that the driver tells.
        others = [each for each in processes if not (runs and (each.is_mine or each.user is None))]
        waiting = _queue(lives, lambda wish: gpu.index in wish.gpus)
        return Card((allowing or [hosts[0].name])[0], gpu, bool(allowing), runs, others, waiting)

    return (card(*each) for each in found[hosts[0].name].gpus)


def _slots_of(host: str, total: int, lives: list[Live]) -> Slots:
    holders = _holders(lives, lambda claims: claims.slots.count(host))
    return Slots(host, total, holders, _queue(lives, lambda wish: not wish.gpus and wish.host == host))


def _holders(lives: list[Live], held: Callable[[Claims], int]) -> list[str]:
    """Once for each that it holds. A sweep's file repeats the claims of its trials."""
    trials = [live.run for live in lives if live.is_trial for _ in range(held(live.claims))]
    return trials + [
        live.run
        for live in lives
        if not live.is_trial
        for _ in range(held(live.claims) - sum(trial_number(live.run, each) is not None for each in trials))
    ]


def _queue(lives: list[Live], is_for_it: Callable[[Wish], bool]) -> list[str]:
    wishes = sorted((wish, live.run) for live in lives for wish in live.claims.wishes if is_for_it(wish))
    return list(dict.fromkeys(run for _, run in wishes))
