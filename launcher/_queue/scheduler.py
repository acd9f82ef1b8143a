"""Get GPUs for the runs of one keeper: it gathers the hosts' offers, places, and claims all or nothing."""

import logging
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import lru_cache, partial

from _tfherd_shared import placement
from _tfherd_shared.placement import Demand, Placed
from _tfherd_shared.records import CHIEF, HostPlan, PlannedTask, Waiting
from launcher._keeper import loop
from launcher._keeper.patience import BOOT
from launcher._keeper.remote import Failed, NoAnswer, seen_from
from launcher._queue.host import SILENT, Host, Wanted

log = logging.getLogger("keeper")

_SECONDS_FOR_A_CALL = 6.0
_CLAIMS_A_KEEPER = 10**9
SETTLING = 10.0  # seconds for which a run waits for all its workers, before it takes fewer


@dataclass(frozen=True)
class Request:
    chief: str | None = None  # the host that it must have
    earlier: tuple[str, ...] = ()  # the hosts that it had
    since: float = field(default_factory=lambda: loop._now())


@dataclass(frozen=True)
class Grant:
    number: int  # of its claims
    tasks: list[PlannedTask]


class Scheduler:
    """Any thread may call it."""

    def __init__(self, plan: HostPlan, own_host: str, secret: str, earlier_keepers: int = 0) -> None:
        self._demand, self._own_host = Demand.of(plan["queue"]["demand"]), own_host
        self._addresses = plan["queue"]["addresses"]
        self._placing, self._books = threading.Lock(), threading.RLock()  # the first is held during calls
        self._waiting: dict[str, Request] = {}  # by run, the oldest first
        self._granted: dict[str, Grant] = {}
        self._held: dict[str, int] = {}
        self._tasks: dict[str, list[Placed]] = {}  # of those that hold
        self._latest = earlier_keepers * _CLAIMS_A_KEEPER  # so that what they left is given up
        self._undrawn = 0
        self._may_be_replaced = bool(earlier_keepers) and plan["queue"]["resumes_after_reboot"]
        self._if_idle = lru_cache(partial(placement.if_idle, self._demand))
        self._news = threading.Condition()
        self.hosts = {
            host: Host(
                host,
                seen_from(own_host, host, each),
                secret,
                partial(self._wanted, host),
                self.wake,
                plan["queue"]["resumes_after_reboot"],
            )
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
            self._tasks.pop(name, None)
            self._waiting[name] = request
        if had_some:
            self._tell_hosts()

    def take_over(self, name: str, grant: Grant) -> None:
        """From an earlier keeper, before `start`."""
        self._held[name] = grant.number
        self._tasks[name] = [Placed(task["name"], task["host"], task["gpus"]) for task in grant.tasks]

    def has_room_to_grow(self, name: str) -> bool:
        """Trials that wait come first."""
        with self._books:
            tasks = self._short_of_tasks().get(name)
        if not tasks:
            return False
        offers = placement.with_those_of(self._offers(), tasks)
        larger = placement.place(self._demand, offers, _chief_of(tasks))
        return bool(larger and self._size(larger) > self._size(tasks))

    def withdraw(self, name: str) -> None:
        """Returns once the hosts know."""
        with self._placing, self._books:
            for book in (self._waiting, self._granted, self._held, self._tasks):
                book.pop(name, None)
        self._tell_hosts()

    def take(self, name: str) -> Grant | None:
        self.place()
        with self._books:
            return self._granted.pop(name, None)

    def place(self) -> bool:
        """Those that wait, as far as there is room. Returns whether one more would fit."""
        if self._unknown_to_all_for():
            return False
        with self._placing:
            with self._books:
                waiting = dict(self._waiting)
            for name, request in waiting.items():
                offers = self._offers()
                tasks = placement.place(self._demand, offers, request.chief, request.earlier)
                if tasks and (
                    self._is_the_most(tasks, request.chief) or loop._now() - request.since > SETTLING
                ):
                    self._claim(name, tasks, placement.without(self._demand, offers, tasks))
            tasks = placement.place(self._demand, self._offers())
            return bool(tasks and self._is_the_most(tasks, None))

    def leave_out(self, host: str, why: str) -> None:
        log.info("%s is left out: %s", host, why)
        self.hosts[host].why_unfit = why

    def why_it_cannot_fit(self, chief: str | None) -> tuple[str, str] | None:
        """The host that is to blame, and the cause."""
        if self._unknown_to_all_for() > BOOT:
            first = self._others()[0]
            why = f"no other host has the run (was it deployed again without {self._own_host}?)"
            return first.name, f"It cannot do without {first.name}: {first.why_absent}, and {why}"
        gone = {name: host.why_left_out for name, host in self.hosts.items() if host.why_left_out}
        if self._if_idle(frozenset(self.hosts.keys() - gone.keys()), chief):
            return None
        if chief and chief not in gone and (chief not in self.hosts or not gone):
            return chief, f"Its results are on {chief}, which is not among its hosts now"
        others = self._others()
        if len(others) > 1 and all(host.why_absent == SILENT for host in others):
            return self._own_host, f"{self._own_host} was cut off from all other hosts"
        host = chief if chief and chief in gone else next(iter(gone), self._own_host)
        return host, f"It cannot do without {host}: {gone.get(host, 'it has too few GPUs')}"

    def absent_hosts(self) -> dict[str, str]:
        whys = {name: host.why_unfit or host.why_absent for name, host in self.hosts.items()}
        return {name: why for name, why in whys.items() if why}

    def waiting(self, chief: str | None = None) -> Waiting:
        wanted = [
            each for each in self._demand.candidates if placement.most_wanted(self._demand, each, chief)
        ]
        absent = self.absent_hosts()
        offers = {host: self.hosts[host].offer for host in [*(each.host for each in wanted), *absent]}
        ahead = {name for offer in offers.values() if offer for name in offer["ahead"]}
        obstacles = [
            f"{host}: {'; '.join(offer['obstacles']) if offer else absent.get(host, 'it does not answer')}"
            for host, offer in offers.items()
            if not offer or offer["obstacles"]
        ]
        return {"place": len(ahead) + 1, "needs": self._demand.in_words(chief), "obstacles": obstacles}

    def _others(self) -> list[Host]:
        return [host for name, host in self.hosts.items() if name != self._own_host]

    def _unknown_to_all_for(self) -> float:
        """Seconds. While this host was away, the user may have had the run go on without it."""
        refusals = [host.only_refused_for for host in self._others() if self._may_be_replaced]
        return min(refusals, default=0)

    def _present(self) -> frozenset[str]:
        return frozenset(self.hosts.keys() - self.absent_hosts().keys())

    def _size(self, tasks: list[Placed]) -> tuple[int, int]:
        return placement.size(self._demand, tasks)

    def _is_the_most(self, tasks: list[Placed], chief: str | None) -> bool:
        """That the hosts which answer could give."""
        if not self._demand.min_workers:
            return True
        return self._size(tasks) >= self._size(self._if_idle(self._present(), chief))

    def _short_of_tasks(self) -> dict[str, list[Placed]]:
        held = {} if self.wants_any else self._tasks
        return {name: tasks for name, tasks in held.items() if not self._is_the_most(tasks, _chief_of(tasks))}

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
            self._granted[name], self._tasks[name] = Grant(number, planned), tasks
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
            present = self._present()
            if len(present) < len(self.hosts):  # no GPU is kept idle for a run that waits for a host
                for chief in [each for each in by_chief if not self._if_idle(present, each)]:
                    del by_chief[chief]
            most = 0
            for each in (each for each in self._demand.candidates if each.host == host and host in present):
                most += sum(
                    n * placement.most_wanted(self._demand, each, chief) for chief, n in by_chief.items()
                )
                most += sum(
                    placement.lacking(self._demand, each, own) for own in self._short_of_tasks().values()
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


def _chief_of(tasks: list[Placed]) -> str:
    return next(task.host for task in tasks if task.name == CHIEF)
