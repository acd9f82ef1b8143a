"""A host, the calls that reach it, and as much of supervisord as our extension of it needs."""

import signal
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from supervisor import events
from supervisor.states import SupervisorStates

from _tfherd_shared import crontab
from launcher import __main__ as launcher
from launcher._keeper.remote import NoAnswer, Refused
from launcher._store.run_folder import RunFolder
from launcher._supervisor import parent, start
from launcher._supervisor.supervision import Supervision
from tests.simulation import kernel
from tests.simulation.disk import Disk
from tests.simulation.kernel import Process
from tests.simulation.training import Task

if TYPE_CHECKING:
    from tests.simulation.world import World

_SECONDS_TO_ANSWER = 5


class Machine:
    def __init__(self, world: "World", name: str, gpus: int, disk: Disk) -> None:
        self.world, self.name, self.gpus, self.disk = world, name, gpus, disk
        self.clock = 1e6 + world.random.choice((0, 0, 7200, -7200))
        self.is_up, self.boots, self.cuts = True, 0, 0
        self.processes: dict[int, Process] = {}
        self.supervisords: dict[str, Supervisord] = {}  # by run
        self.crontab: set[str] = set()  # runs
        self.cron_is_due: set[str] = set()
        self.is_to_boot = False

    def folder(self, run: str) -> RunFolder:
        return RunFolder(self.disk.root / "runs" / run, self.name)

    def reaches(self, other: "Machine") -> bool:
        return other is self or (other.is_up and not self.cuts and not other.cuts)

    def tasks(self) -> list[Task]:
        return [each for each in self.processes.values() if isinstance(each, Task)]

    def power_off(self) -> None:
        self.is_up = False
        for process in list(self.processes.values()):
            process.exit(-signal.SIGKILL)
        if not self.world.shares_a_home:
            self.disk.lose_power()

    def shut_down(self) -> None:
        """In order: every process is told to end, and the disk is flushed."""
        for process in list(self.processes.values()):
            self.world.kernel.after(self.world.random.random() / 100, partial(process.signal, signal.SIGTERM))
        self.world.kernel.after(3, lambda: (self.disk.flush(), self.power_off()))

    def boot(self) -> None:
        self.is_up, self.boots = True, self.boots + 1
        self.is_to_boot, self.cron_is_due = False, set(self.crontab)
        for run in sorted(self.crontab):
            self.world.kernel.after(self.world.random.uniform(1, 30), partial(self._cron, run))

    def spawn_parent(self, run: RunFolder, environ: dict[str, str]) -> None:
        self.run(Process(self, "parent", environ), lambda: parent._Parent(str(run.root)).keep())

    def run(self, process: Process, main: Callable[[], object]) -> None:
        def run() -> None:
            try:
                main()
            except Exception as error:
                if not (isinstance(error, OSError) or self.disk.was_wiped):
                    raise
                self.world.tell(f"The {process.name} on {self.name} fails: {error}")
                process.exit(1)
            process.exit(0)

        self.world.kernel.after(0.3, lambda: self.world.kernel.start(run, process), process)

    def _cron(self, run: str) -> None:
        if not (self.is_up and run in self.cron_is_due):
            return
        self.cron_is_due.remove(run)
        if (self.folder(run).frozen / crontab.SCRIPT).exists():
            self.run(
                Process(self, "come-back", {"TFHERD_LAUNCH": self.world.jobs[run].launch}),
                lambda: start.come_back(self.folder(run)),
            )
        else:
            self.crontab.discard(run)


class Program:
    def __init__(self, supervisord: "Supervisord", name: str) -> None:
        self._supervisord, self.config = supervisord, SimpleNamespace(name=name, environment={}, priority=0)
        self.pid, self.killing = 0, False
        self.process: Any = None

    def spawn(self) -> int:
        owner, name = self._supervisord, self.config.name
        machine, run = owner.machine, owner.run
        if "/" in name:  # placed by the keeper: its command is its script, in its run's or trial's folder
            run = machine.folder(self.config.command.split("/runs/")[1].partition("/")[0])
        if not run.frozen.exists():
            process = Process(machine, name, {})
            kernel.current.after(0.01, lambda: process.exit(127), process)
        elif name == "keeper":
            process = Process(machine, name, owner.environ)
            machine.run(process, lambda: launcher._keep(run))
        elif name == "tunnel":
            process = Process(machine, name, {})
        else:
            process = Task(machine, run, name.rpartition("/")[2], f"{owner.job.launch}/{name}")
        process.on_exit.append(lambda: kernel.current.after(0.01, self.reap, owner))
        self.process, self.pid, self.killing = process, process.pid, False
        return self.pid

    def reap(self) -> None:
        if self.pid and (code := self.process.code) is not None:
            self._supervisord.guarded(self.finish, self.pid, -code if code < 0 else code << 8)

    def finish(self, pid: int, status: int) -> None:
        self.pid = 0

    def stop(self) -> None:
        if self.pid and not self.killing:
            self.killing, process = True, self.process
            process.signal(signal.SIGTERM)
            kernel.current.after(10, lambda: process.signal(signal.SIGKILL), process)


class Supervisord(Process):
    def __init__(self, machine: Machine, run: RunFolder, environ: dict[str, str]) -> None:
        super().__init__(machine, "supervisord", environ)
        self.run, self.job = run, machine.world.jobs[run.root.name]
        log = SimpleNamespace(warn=lambda text: machine.world.tell(f"{machine.name}: {text}"))
        self.options = SimpleNamespace(mood=SupervisorStates.RUNNING, logger=log)
        self.options.signal_receiver = SimpleNamespace(receive=self._shut_down)
        self.process_groups: dict[str, Any] = {}
        self.subscribers: dict[object, Callable[[object], None]] = {}
        self.extension: Any = None
        self.handlers[signal.SIGTERM] = self._shut_down
        self.on_exit.append(self._orphan)
        kernel.current.after(machine.world.random.uniform(0.3, 3), self._come_up, self)

    def program(self, name: str) -> Any:
        return self.process_groups[name].processes[name] if name in self.process_groups else None

    def add_process_group(self, group: Any) -> None:
        self._add(group.name).config = group.process_configs[0]

    def remove_process_group(self, name: str) -> None:
        del self.process_groups[name]

    def reap(self) -> None:
        for program in self._programs():
            program.reap()

    def guarded(self, act: Callable[..., object], *arguments: object) -> None:
        """An error in its loop ends it."""
        try:
            act(*arguments)
        except Exception as error:
            self.machine.world.checks.error(error)
            self.exit(1)

    def _programs(self) -> list[Program]:
        return [group.processes[name] for name, group in self.process_groups.items()]

    def _add(self, name: str) -> Program:
        self.process_groups[name] = SimpleNamespace(processes={name: Program(self, name)})
        return self.program(name)

    def _come_up(self) -> None:
        if not self.run.frozen.exists():
            self.exit(2)
            return
        for name in self.job.programs(self.machine.name):
            self._add(name)
        self.extension = Supervision(self, self.run)
        self.machine.supervisords[self.job.name] = self
        self.guarded(self.subscribers[events.SupervisorRunningEvent], None)
        kernel.current.after(5, self._tick, self)

    def _tick(self) -> None:
        kernel.current.after(5, self._tick, self)
        self.guarded(self.subscribers[events.Tick5Event], None)

    def _shut_down(self, *_: object) -> None:
        self.options.mood = SupervisorStates.SHUTDOWN
        for program in self._programs():
            program.stop()
        is_done = not any(program.pid for program in self._programs())
        kernel.current.after(0.5, (lambda: self.exit(0)) if is_done else self._shut_down, self)

    def _orphan(self) -> None:
        if self.machine.supervisords.get(self.job.name) is self:
            del self.machine.supervisords[self.job.name]
        for program in self._programs():
            if program.process:
                program.process.exit(-signal.SIGKILL)

    def has_a_tunnel(self) -> bool:
        tunnel = self.program("tunnel").process
        return tunnel.code is None and not tunnel.is_frozen and kernel.current.now > tunnel.started_at + 0.3


class Child:
    """What the parent gets in place of `Popen`."""

    def __init__(self, argv: list[str], env: dict[str, str], **_: object) -> None:
        machine = kernel.current.process.machine
        self._process = Supervisord(machine, machine.folder(argv[-1].split("/")[2]), dict(env))
        self._ended = kernel.Condition()
        self._process.on_exit.append(self._ended.notify_all)

    def wait(self) -> int | None:
        self._ended.wait_for(lambda: self._process.code is not None)
        return self._process.code

    def terminate(self) -> None:
        self._process.signal(signal.SIGTERM)

    def kill(self) -> None:
        self._process.signal(signal.SIGKILL)


def call(world: "World", address: str, run: str, method: str, arguments: tuple[Any, ...]) -> Any:
    """One in a few takes a while on its way there or back, so that others act meanwhile."""
    clock = world.kernel
    caller = clock.process
    source = caller.machine
    target = world.machines.get(address.partition(".")[0], source)
    what = arguments[0].split('"')[3] if method == "queue" else method
    acts = what not in ("report", "want", "disk", "intruded", "silence")

    def travel() -> Supervisord | None:
        if acts:
            world.faults.at_a_step()
        if world.random.random() < (0.2 if acts else 0.01):
            clock.wait(world.random.uniform(0, 0.7))
        there = target.supervisords.get(run)
        own = source.supervisords.get(run)
        uses_tunnels = source is not target and own and there
        if not source.reaches(target) or (uses_tunnels and not (own.has_a_tunnel() and there.has_a_tunnel())):
            clock.wait(_SECONDS_TO_ANSWER)
            raise NoAnswer("TimeoutError")
        return there

    if not (supervisord := travel()):
        raise Refused("ConnectionRefusedError")
    clock.process = supervisord
    try:
        answer = getattr(supervisord.extension, method)(*arguments)
    except Exception as error:
        world.checks.error(error)
        raise Refused("ProtocolError") from None
    finally:
        clock.process = caller
    if travel() is not supervisord:
        raise NoAnswer("RemoteDisconnected")
    return answer
