"""Over a slow uplink, send something large to one host, the source, and let the others take it from there."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from tfherd._base.errors import UserError
from tfherd._context.step import HostStep
from tfherd._context.store import Field, Store, Value
from tfherd._planning import plan
from tfherd._transport import relay
from tfherd._transport.relay import Server

SMALLEST_BYTES = 20_000_000

_SECONDS_BETWEEN_LOOKS = 0.05


class _Meeting(Store):
    uplink_is_slow = Field[bool]()
    hosts = Field[list[str]]()  # by topic, as are the rest; the source is the first
    is_serving = Field[bool]()
    has_offered_all = Field[bool]()
    offer = Field[Server]()  # also by name
    is_done = Field[bool]()  # also by host


class Relay:
    """The hosts' steps for one `topic`, which run side by side and meet in a store."""

    def __init__(self, step: HostStep, topic: str, lacks: Callable[[str], bool]) -> None:
        self._step, self._topic = step, topic
        self._hosts = self._meeting().hosts.once(lambda: self._choose(lacks))
        self.source = self._hosts[0] if self._hosts else None
        self.place = step.layout.path(step.layout.incoming("relay"))

    @contextmanager
    def taking_part(self) -> Iterator[None]:
        """However a host's step ends, no other is left waiting for it."""
        try:
            yield
        finally:
            self._meeting(self._step.host).is_done.write(True)

    @property
    def takes(self) -> bool:
        return self._step.host in self._hosts[1:]

    @contextmanager
    def serving(self, folder: str) -> Iterator[Callable[[str], None]]:
        """For the source. Yields a function that offers a name in `folder`, and then waits for the takers."""
        step, addresses = self._step, self._step.addresses()
        first_task = list(plan.hosts_of_tasks(step.job, step.cluster).values()).index(step.host)
        endpoint = f"{addresses.of[step.host]}:{addresses.task_ports[first_task]}"
        guarding = plan.guarding(step.layout, step.versions(None, None))
        with relay.serving(step.link, folder, self.place, endpoint, addresses.peers(), guarding) as server:
            self._meeting().is_serving.write(True)
            yield lambda name: self._offer(name).write(server)
            self._meeting().has_offered_all.write(True)
            self._until(lambda: all(map(self._is_done, self._hosts[1:])))

    def await_serving(self) -> None:
        self._until_any(self._meeting().is_serving)

    def take(self, name: str, rsync: str, body: str, **variables: str) -> bool:
        """Run `body` once `name` is offered. False if it must come from the laptop after all."""
        self._until_any(self._offer(name), self._meeting().has_offered_all)
        if not (server := self._offer(name).get()):
            return False
        return relay.pull(self._step.link, server, rsync, body, name=name, place=self.place, **variables)

    def _choose(self, lacks: Callable[[str], bool]) -> list[str]:
        step, wanted = self._step, self._step.options.relay.lower()
        if wanted not in ("auto", "true", "false"):
            raise UserError(f"tfherd_relay: {wanted!r} will not do. Write auto, true or false.")
        hosts = [
            host
            for host in step.play_hosts
            if host in step.cluster.task_hosts and not step.cluster.hosts[host].is_laptop and lacks(host)
        ]
        if len(hosts) < 2 or wanted == "false" or not (step.hosts_work_at_once and step.link.pipe()):
            return []
        is_worth_it = wanted != "auto" or _Meeting(step.state.folder).uplink_is_slow.once(
            lambda: relay.is_slow(step.link)
        )
        return hosts if is_worth_it else []

    def _meeting(self, *key: object) -> _Meeting:
        return _Meeting(self._step.state.folder, self._topic, *key)

    def _offer(self, name: str) -> Value[Server]:
        return self._meeting(name.strip("/")).offer

    def _is_done(self, host: str | None) -> bool:
        return self._meeting(host).is_done.exists

    def _until_any(self, *signs: Value[Any]) -> None:
        """Or until the source's step has ended."""
        self._until(lambda: self._is_done(self.source) or any(sign.exists for sign in signs))

    @staticmethod
    def _until(condition: Callable[[], bool]) -> None:
        while not condition():
            time.sleep(_SECONDS_BETWEEN_LOOKS)
