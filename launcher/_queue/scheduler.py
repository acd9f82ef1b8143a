"""Get GPUs for the runs of one keeper: it gathers the hosts' offers, places, and claims all or nothing."""

import logging
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

from _tfherd_shared import placement
from _tfherd_shared.placement import Demand, Placed
from _tfherd_shared.records import HostPlan, PlannedTask, Waiting
from launcher._keeper.remote import Failed, NoAnswer, seen_from
from launcher._queue.host import Host, Wanted

log = logging.getLogger("keeper")

_SECONDS_FOR_A_CALL = 6.0


@dataclass(frozen=True)
class Request:
    chief: str | None = None  # the host that it must have
    earlier: tuple[str, ...] = ()  # the hosts that it had


@dataclass(frozen=True)
class Grant:
    number: int  # of its claims
    tasks: list[PlannedTask]


class Scheduler:
    """Any thread may call it."""

    def __init__(self, plan: HostPlan, own_host: str, secret: str) -> None:
        self._demand, self._own_host = Demand.of(plan["queue"]["demand"]), own_host
        self._addresses = plan["queue"]["addresses"]
        self._placing, self._books = threading.Lock(), threading.RLock()  # the first is held during calls
        self._waiting: dict[str, Request] = {}  # by run, the oldest first
        self._granted: dict[str, Grant] = {}
        self._held: dict[str, int] = {}
        self._latest = self._undrawn = 0
        self._news = threading.Condition()
        self.hosts = {
            host: Host(host, seen_from(own_host, host, each), secret, partial(self._wanted, host), self.wake)
            for host, each in plan["supervisors"].items()
        }

    def start(self) -> None:
        """Returns once the hosts have made their first offers, so that the first placement is the best."""
        for host in self.hosts.values():
            host.call_now()
            host.start()
        self._await_calls()

    def close(self) -> None:
        with ThreadPoolExecutor(32) as pool:
            list(pool.map(lambda host: host.close(host.name != self._own_host), self.hosts.values()))

    def wake(self) -> None:
        with self._news:
            self._news.notify_all()

    def await_news(self, seconds: float) -> None:
        with self._news:
            self._news.wait(seconds)

    def expect(self, undrawn: int) -> None:
        """So many trials wait besides those that have asked."""
        self._undrawn = undrawn

    @property
    def holds_any(self) -> bool:
        return bool(self._held)

    @property
    def wants_any(self) -> bool:
        return bool(self._waiting or self._undrawn)

    def ask(self, name: str, request: Request) -> None:
        """Whatever it holds is given up in the same call to each host, so no later run comes between."""
        with self._books:
            had_some = self._held.pop(name, None)
            self._granted.pop(name, None)
            self._waiting[name] = request
        if had_some:
            self._tell_hosts()

    def withdraw(self, name: str) -> None:
        """Returns once the hosts know."""
        with self._placing, self._books:
            for book in (self._waiting, self._granted, self._held):
                book.pop(name, None)
        self._tell_hosts()

    def take(self, name: str) -> Grant | None:
        self.place()
        with self._books:
            return self._granted.pop(name, None)

    def place(self) -> bool:
        """Those that wait, as far as there is room. Returns whether one more would fit."""
        with self._placing:
            with self._books:
                waiting = dict(self._waiting)
            for name, request in waiting.items():
                offers = self._offers()
                if tasks := placement.place(self._demand, offers, request.chief, request.earlier):
                    self._claim(name, tasks, placement.without(self._demand, offers, tasks))
            return bool(placement.place(self._demand, self._offers()))

    def leave_out(self, host: str, why: str) -> None:
        log.info("%s is left out: %s", host, why)
        self.hosts[host].why_left_out = why

    def why_it_cannot_fit(self, chief: str | None) -> tuple[str, str] | None:
        """The host that is to blame, and the cause."""
        gone = {name: host.why_left_out for name, host in self.hosts.items() if host.why_left_out}
        if placement.could_fit(self._demand, self.hosts.keys() - gone.keys(), chief):
            return None
        if chief and chief not in gone and (chief not in self.hosts or not gone):
            return chief, f"Its results are on {chief}, which is not among its hosts now"
        host = chief if chief and chief in gone else next(iter(gone), self._own_host)
        return host, f"It cannot do without {host}: {gone.get(host, 'it has too few GPUs')}"

    def waiting(self, chief: str | None = None) -> Waiting:
        wanted = [
            each for each in self._demand.candidates if placement.most_wanted(self._demand, each, chief)
        ]
        offers = {each.host: self.hosts[each.host].offer for each in wanted}
        ahead = {name for offer in offers.values() if offer for name in offer["ahead"]}
        obstacles = [
            f"{host}: {'; '.join(offer['obstacles']) if offer else 'it does not answer'}"
            for host, offer in offers.items()
            if not offer or offer["obstacles"]
        ]
        return {"place": len(ahead) + 1, "needs": self._demand.in_words(chief), "obstacles": obstacles}

    def _offers(self) -> dict[str, list[int]]:
        offers = {name: host.offer for name, host in self.hosts.items() if not host.why_left_out}
        return {name: offer["free"] for name, offer in offers.items() if offer}

    def _claim(self, name: str, tasks: list[Placed], left: dict[str, list[int]]) -> None:
        """`left` is what then remains of the offers."""
        with self._books:
            self._held[name] = number = self._latest = self._latest + 1
        ports: dict[str, list[int]] = {}
        for host in sorted({task.host for task in tasks}, key=lambda host: (self._addresses[host], host)):
            own = [task for task in tasks if task.host == host]
            slots = sum(task.name.startswith("worker") and not task.gpus for task in own)
            gpus = [gpu for task in own for gpu in task.gpus]
            try:
                ports[host] = self.hosts[host].supervisor(name).call("claim", number, gpus, slots, len(own))
            except NoAnswer as error:
                ports[host] = []
                if isinstance(error, Failed):
                    self.leave_out(host, str(error))
            if not ports[host]:
                with self._books:
                    del self._held[name]
                self._shrink_offers({host: []})
                for each in ports:
                    self.hosts[each].call_now()
                return
        self._shrink_offers(left)
        planned: list[PlannedTask] = [
            {
                "name": task.name,
                "host": task.host,
                "address": self._addresses[task.host],
                "port": ports[task.host].pop(0),
                "gpus": task.gpus,
            }
            for task in tasks
        ]
        with self._books:
            del self._waiting[name]
            self._granted[name] = Grant(number, planned)
        for candidate in self.hosts.values():  # where it no longer waits, later runs may go
            candidate.call_now()
        self.wake()

    def _shrink_offers(self, left: dict[str, list[int]]) -> None:
        """Until the hosts make new ones."""
        for name, free in left.items():
            if offer := self.hosts[name].offer:
                self.hosts[name].offer = offer | {"free": [each for each in free if each in offer["free"]]}

    def _wanted(self, host: str) -> Wanted:
        with self._books:
            by_chief = Counter(request.chief for request in self._waiting.values())
            by_chief[None] += self._undrawn
            most = sum(
                count * placement.most_wanted(self._demand, each, chief)
                for each in self._demand.candidates
                if each.host == host and not self.hosts[host].why_left_out
                for chief, count in by_chief.items()
            )
            return {"most": most, "held": list(self._held.values()), "latest": self._latest}

    def _tell_hosts(self) -> None:
        for host in self.hosts.values():
            host.call_now()
        self._await_calls(only_of_those_that_answer=True)

    def _await_calls(self, only_of_those_that_answer: bool = False) -> None:
        for host in self.hosts.values():
            if host.offer or not only_of_those_that_answer:
                host.await_call(_SECONDS_FOR_A_CALL)
