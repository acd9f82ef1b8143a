"""Do each kind of fault to the lab."""

import os
import random
import shutil
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from tests.faults.deal import Fault
from tests.faults.hosts import KEEPER, Process
from tests.faults.user import User
from tests.faults.watch import Watch
from tests.lab import Host

_TUNNEL = "launcher._links.tunnel"
_SUPERVISORD, _PARENT = "supervisor.supervisord", "launcher._supervisor.parent"
_PROGRAMS = {
    "killed_keeper": (KEEPER,),
    "killed_supervisord": (_SUPERVISORD,),
    "killed_parent": (_PARENT,),
    "killed_supervisord_and_parent": (_PARENT, _SUPERVISORD),
    "killed_tunnel": (_TUNNEL,),
    "frozen_tunnel": (_TUNNEL,),
}


class Strikes:
    """A fault that lasts leaves the watch a timer, which ends it."""

    def __init__(self, user: User, watch: Watch, chance: random.Random) -> None:
        self._user, self._watch, self._chance, self._lab = user, watch, chance, user.laptop.lab

    def strike(self, fault: Fault) -> str | None:
        """Returns the host that it hit; None if what it is to hit is not there just now."""
        name, task = fault.kind.name, self._task(fault.target)
        if not (task or fault.target == "keeper"):
            return None
        host = self._lab[task.host if task else self._user.keeper]
        if name.endswith("_task") or name in _PROGRAMS:
            victims = [self._program(host, each) for each in _PROGRAMS[name]] if name in _PROGRAMS else [task]
            is_hit = all(victims) and self._signal(host, victims, name.startswith("frozen"))
            return host.name if is_hit else None
        seconds = self._chance.uniform(*fault.kind.lasts)
        if name.endswith("_partition"):
            self._partition(host, seconds)
        else:
            getattr(self, f"_{name}")(host, seconds)
        return host.name

    def kill_on_laptop(self, command: list[str], seconds: float) -> None:
        process = self._user.laptop.start(self._user.laptop.argv(*command))
        time.sleep(seconds)
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()

    def free_disks(self) -> None:
        for host in (host for host in self._lab.hosts if host.init_pid):
            (host.root / "small/filler").unlink(missing_ok=True)

    def _task(self, target: str) -> Process | None:
        """If the run has no such task, as after a loss or in a trial, another stands in."""
        tasks = [task for task in self._watch.tasks if task.host not in self._watch.cut_off]
        if target == "keeper" or not tasks:
            return None
        has = {"worker": len(tasks[0].addresses("WORKERS")) > 1, "ps": tasks[0].addresses("PS")}
        name = {"worker": "worker-1", "ps": "ps-0"}[target] if has.get(target) else None
        found = [task for task in tasks if task.task == (name or ("ps-0" if has["ps"] else "worker-0"))]
        if target == "chief":
            found = [task for task in tasks if task.task == "worker-0"]
        elsewhere = [task for task in found if task.host != self._user.keeper]
        return self._chance.choice(elsewhere or found) if found else None

    def _program(self, host: Host, words: str) -> Process | None:
        return next((e for e in self._watch.processes if e.host == host.name and words in e.command), None)

    def _signal(self, host: Host, victims: list[Process], freezes: bool) -> bool:
        with suppress(FileNotFoundError, ProcessLookupError):
            for victim in victims:
                host.kill(victim.pid, signal.SIGSTOP if freezes else signal.SIGKILL)
            return True
        return False

    def _later(self, seconds: float, action: Callable[[], None]) -> None:
        self._watch.timers.append((time.monotonic() + seconds, action))

    def _partition(self, host: Host, seconds: float) -> None:
        def heal() -> None:
            host.set_cable(up=True)
            self._watch.cut_off.remove(host.name)

        host.set_cable(up=False)
        self._watch.cut_off.add(host.name)
        self._later(seconds, heal)

    def _power_cut(self, host: Host, seconds: float) -> None:
        host.power_off()
        self._later(seconds, host.power_on)

    _host_lost_for_a_while = _power_cut

    def _orderly_reboot(self, host: Host, seconds: float) -> None:
        host.shut_down()
        self._later(seconds, host.power_on)

    def _host_lost_for_good(self, host: Host, _: float) -> None:
        host.power_off()

    def _replaced_disk(self, host: Host, seconds: float) -> None:
        """TensorFlow's layer stays, since sending it again would only cost time."""
        self._power_cut(host, seconds)
        home = host.disk / ".tfherd"
        lost = [path for path in home.iterdir() if path.name != "layers"]
        for path in [*lost, *(path for path in home.glob("layers/*") if not path.name.startswith("tf1.14"))]:
            _remove(host, path)

    def _wiped_folder(self, host: Host, _: float) -> None:
        """While the host runs. Its tasks then die, as they would of a disk that fails."""
        for folder in host.disk.glob(f".tfherd/runs/{self._user.laptop.name}*"):
            _remove(host, folder)
        for task in (task for task in self._watch.tasks if task.host == host.name):
            self._signal(host, [task], freezes=False)

    def _lasting_full_disk(self, host: Host, _: float) -> None:
        host.run("cat /dev/zero >/small/filler")

    def _passing_full_disk(self, host: Host, _: float) -> None:
        before = self._task("chief")
        self._lasting_full_disk(host, 0)
        self._watch.until(lambda: before not in self._watch.tasks, "the full disk has ended the chief")
        self.free_disks()

    def _killed_fetch(self, *_: object) -> None:
        self.kill_on_laptop(["fetch"], self._chance.uniform(0.3, 2.5))


def _remove(host: Host, path: Path) -> None:
    """At once, by way of a folder that the host does not see. Shipped folders are read-only."""
    lost = host.folder / "lost"
    lost.mkdir()
    path.rename(lost / path.name)
    for folder, _, _ in os.walk(lost):
        os.chmod(folder, 0o700)
    shutil.rmtree(lost)
