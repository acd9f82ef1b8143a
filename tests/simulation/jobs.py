"""A random job, planned by the laptop's real code, and deployed to simulated hosts."""

import json
from typing import TYPE_CHECKING, Any

from _tfherd_shared import crontab
from _tfherd_shared.nvidia import Gpu
from _tfherd_shared.records import RunRecord
from _tfherd_shared.standing import without_keeper
from launcher._store import history
from tests.tfherd import builders
from tfherd._base.errors import UserError
from tfherd._planning import candidates, plan, render

if TYPE_CHECKING:
    from tests.simulation.machines import Machine
    from tests.simulation.world import World

KINDS = ("plain runs", "queued runs", "sweeps")
_NO_SCRIPTS = {**dict.fromkeys(["worker-0", "worker", "ps", "evaluator"], ""), "data_dir": ""}


class Job:
    def __init__(self, world: "World", name: str, kind: str) -> None:
        self.world, self.name, self.kind, self.launch = world, name, kind, f"launch-of-{name}"
        while True:
            try:
                self._draw()
                break
            except UserError:  # it could never fit
                continue
        self.crashes_at = 0
        self.is_stopped = False

    def _draw(self) -> None:
        world, random = self.world, self.world.random
        self.built_in = random.random() < 0.6
        self.is_async = self.built_in and random.random() < 0.25
        self.tells_steps = self.built_in or world.is_long or random.random() < 0.7
        self.restarts = 1 if world.is_long else random.choice((0, 1, 3, 3, 10, 10, 10, 10))
        self.trials = random.randint(2, 4) if self.kind == "sweeps" else 0
        self.steps = 1500 if world.is_long else 2 * random.randint(20, 50 if self.trials else 130)
        self.steps += 300 * world.is_timed
        keys: dict[str, Any] = {"name": self.name, "restarts": self.restarts, "stall_timeout": 60}
        keys |= (
            {"args": {"issync": str(int(not self.is_async))}} if self.built_in else {"command": "python a.py"}
        )
        hosts = random.sample(sorted(world.machines), len(world.machines))
        ps, workers = random.choice(hosts), hosts[: random.randint(max(1, len(hosts) - 1), len(hosts))]
        if self.kind != "plain runs":
            if self.trials or random.random() < 0.5:
                keys["workers"] = random.randint(1, 3)
            if world.is_timed or random.random() < 0.6:
                keys["min_workers"] = 1 if world.is_timed else random.randint(1, keys.get("workers", 2))
            keys["resume_after_reboot"] = random.random() < 0.4
        if self.trials:
            keys["sweep"] = {"maximize": "val_accuracy", "over": {"args.lr": ["0.1", "0.2"]}}
        self.keys, self.min_workers = keys, keys.get("min_workers", 0)
        self.resumes = keys.get("resume_after_reboot", False)
        ports = {host: {"tfherd_port": 2222 + 100 * len(world.jobs)} for host in {ps, *workers}}
        job, cluster = builders.job(**keys), builders.cluster(ps, " ".join(workers), **ports)
        facts = {
            host: builders.facts(host, gpus=tuple(map(Gpu, range(world.machines[host].gpus))))
            for host in cluster.hosts
        }
        if self.kind == "plain runs":
            made = plan.make(job, cluster, facts, builders.VERSIONS)
        else:
            chief = None if job.workers else workers[0]
            candidates.refuse_what_never_fits(job, candidates.demand_of(job, cluster, facts), chief)
            made = plan.make_queued(job, cluster, facts, builders.VERSIONS, chief)
        self.plan = render._for_the_keeper(job, made, {"args": {}})
        self.plan["to_repeat"]["job"] = {"workers": job.workers, "args": {}}
        self.keeper: Machine = world.machines[made.keeper]
        self.hosts: list[Machine] = [world.machines[host] for host in self.plan["supervisors"]]
        self.layout = f"ps on {ps}, workers on {' '.join(workers)}"

    def __str__(self) -> str:
        return f"{self.name}, one of the {self.kind}, of {self.steps} steps: {self.layout}, {self.keys}"

    def programs(self, host: str) -> list[str]:
        tasks = [task["name"] for task in self.plan["tasks"] if task["host"] == host]
        return [
            "tunnel",
            *["keeper"] * (host == self.keeper.name),
            *tasks,
            *["task"] * ("queue" in self.plan),
        ]

    def deploy(self) -> None:
        launch = {"id": f"id-of-{self.name}", "launch": self.launch, "secret": self.name}
        launch |= {"ticket": self.name, "first_trial": 1}
        for machine in self.hosts:
            run = machine.folder(self.name)
            environ = {"TFHERD_HOST": machine.name, "TFHERD_LAUNCH": self.launch}
            for folder in (run.frozen, run.root / "model"):
                folder.mkdir(parents=True)
            files = {"plan.json": self.plan, "launch.json": launch, "scripts.json": _NO_SCRIPTS}
            files |= {"environment.json": environ} if self.resumes or self.min_workers else {}
            files |= {crontab.SCRIPT: ""} if self.resumes else {}
            for name, content in files.items():
                (run.frozen / name).write_bytes(json.dumps(content).encode())
            history.begin(run.root, launch)
            machine.crontab |= {self.name} if self.resumes else set()
            machine.spawn_parent(run, environ)
        self.world.kernel.after(4, self._start_keeper)

    def _start_keeper(self) -> None:
        self.world.kernel.process = supervisord = self.keeper.supervisords[self.name]
        supervisord.extension.start("keeper", 0)

    def processes(self) -> list[Any]:
        found = (each for machine in self.hosts for each in machine.processes.values())
        return [each for each in found if self.launch in str(each.environ)]

    def is_live(self) -> bool:
        """Its keeper's host has a process of it, or is to come back."""
        keeper = self.keeper
        if keeper.is_up:
            return self.name in keeper.cron_is_due or any(each.machine is keeper for each in self.processes())
        return self.resumes and keeper.is_to_boot and self.name in keeper.crontab

    def record(self) -> RunRecord:
        """As `status` would tell it once the keeper is gone. It is empty if the keeper's disk has none."""
        run = self.keeper.folder(self.name)
        return without_keeper(history.own_record(run)) if run.frozen.exists() else RunRecord()
