"""Over a slow uplink, send something large to one host, the source, and let the others take it from there."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tfherd._base.errors import UserError
from tfherd._context.step import HostStep
from tfherd._planning import plan
from tfherd._transport import relay
from tfherd._transport.relay import Server

SMALLEST_BYTES = 20_000_000

_SECONDS_BETWEEN_LOOKS = 0.05


class Relay:
    """The hosts' steps for one `topic`, which run side by side and meet in the notebook."""

    def __init__(self, step: HostStep, topic: str, lacks: Callable[[str], bool]) -> None:
        self._step, self._topic = step, f"relay-{topic}"
        self._hosts = step.notebook.once(self._topic, lambda: self._choose(lacks))
        self.source = self._hosts[0] if self._hosts else None
        self.place = step.layout.path(step.layout.incoming("relay"))

    @contextmanager
    def taking_part(self) -> Iterator[None]:
        """However a host's step ends, no other is left waiting for it."""
        try:
            yield
        finally:
            self._step.notebook.write(f"{self._topic}-done-{self._step.host}", True)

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
            step.notebook.write(f"{self._topic}-serving", True)
            yield lambda name: step.notebook.write(self._offer(name), server)
            step.notebook.write(f"{self._topic}-offered-all", True)
            self._until(lambda: all(map(self._is_done, self._hosts[1:])))

    def await_serving(self) -> None:
        self._until_any(f"{self._topic}-serving")

    def take(self, name: str, rsync: str, body: str, **variables: str) -> bool:
        """Run `body` once `name` is offered. False if it must come from the laptop after all."""
        notebook = self._step.notebook
        self._until_any(self._offer(name), f"{self._topic}-offered-all")
        if not notebook.has(self._offer(name)):
            return False
        server: Server = notebook.read(self._offer(name))
        return relay.pull(self._step.link, server, rsync, body, name=name, place=self.place, **variables)

    def _choose(self, lacks: Callable[[str], bool]) -> list[str]:
        step, wanted = self._step, self._step.arguments["relay"]
        if wanted not in ("auto", True, False, "true", "false"):
            raise UserError(f"tfherd_relay: {wanted!r} will not do. Write auto, true or false.")
        hosts = [
            host
            for host in step.play_hosts
            if host in step.cluster.task_hosts and not step.cluster.hosts[host].is_laptop and lacks(host)
        ]
        if len(hosts) < 2 or wanted in (False, "false") or not (step.hosts_work_at_once and step.link.pipe()):
            return []
        is_worth_it = wanted != "auto" or step.notebook.once("slow", lambda: relay.is_slow(step.link))
        return hosts if is_worth_it else []

    def _offer(self, name: str) -> str:
        return f"{self._topic}-offer-{name.strip('/')}"

    def _is_done(self, host: str | None) -> bool:
        return self._step.notebook.has(f"{self._topic}-done-{host}")

    def _until_any(self, *notes: str) -> None:
        """Or until the source's step has ended."""
        self._until(lambda: self._is_done(self.source) or any(map(self._step.notebook.has, notes)))

    @staticmethod
    def _until(condition: Callable[[], bool]) -> None:
        while not condition():
            time.sleep(_SECONDS_BETWEEN_LOOKS)
