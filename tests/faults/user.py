"""The job of a dealt run, and what its user does on the laptop."""

import json
import shutil

from tests.cluster import nvidia_smi
from tests.cluster.laptop import ROOT, Laptop
from tests.cluster.nvidia_smi import Card
from tests.faults import hosts
from tests.faults.deal import CHEAP, Deal
from tests.faults.kinds import Shape

HOSTS = ("node1", "node2", "node3", "node4")
CRONTAB = "# mine\n17 3 1 1 * true\n"
WORKERS = 2
_STALL_TIMEOUT = {CHEAP: 20, "sync": 40, "async": 40, "script": 60}  # they must cover loading
_STRANGERS = Card(used=11059, busy=97, computing=True)


class User:
    def __init__(self, laptop: Laptop, deal: Deal) -> None:
        self.laptop, self._deal, self._lab = laptop, deal, laptop.lab
        self.ps, self.workers = ["node3"], ["node1", "node2", "node4"][: WORKERS + deal.shape.takes_any]
        self.trials = 1
        self.taken_by_a_stranger: set[str] = set()
        if deal.shape.trial_workers:
            self.ps, self.workers = [], list(HOSTS)
            self.trials = len(HOSTS) // deal.shape.trial_workers + len(deal.faults) + 1
        self.keeper = self.workers[0]  # its host, which a later deploy may choose anew
        code = "stepping" if deal.workload == CHEAP else "paced"
        shutil.copytree(ROOT / "tests/scripts" / code, laptop.folder / "code")

    def prepare_hosts(self, keeps_the_keeper_apart: bool) -> None:
        if self._deal.workload == CHEAP:
            self.taken_by_a_stranger = {self.keeper} if keeps_the_keeper_apart else set()
            self._install_gpus()
        for host in self._lab.hosts if self._deal.shape.resumes else ():
            assert host.run(f"printf '{CRONTAB}' | crontab -").returncode == 0
        if self._deal.fills_a_disk:
            small = f"/small/runs/{self.laptop.name}"
            made = self._lab[self.keeper].run(f"mkdir -p {small} .tfherd/runs; ln -s {small} .tfherd/runs/")
            assert made.returncode == 0, made.stderr

    def write_job(self, restarts: int) -> None:
        deal, shape = self._deal, self._deal.shape
        self.laptop.inventory(ps=self.ps, workers=self.workers)
        env = {
            "RUN": self.laptop.name,
            "TRIAL": "1",
            "TASK": "{{ job_name }}-{{ task_index }}",
            "MODEL": "{{ model_dir }}",
            "PS": "{{ ps_hosts }}",
            "WORKERS": "{{ worker_hosts }}",
            "NOTES": hosts.NOTES,
            "PACE": str(deal.seconds_a_step * (1 if deal.workload == "sync" else WORKERS)),
        }
        keys = {"code": "code", "env": env, "restarts": restarts} | self._workload() | self._placing(shape)
        self.laptop.job(stall_timeout=_STALL_TIMEOUT[deal.workload], **keys)

    def deploy_options(self) -> list[str]:
        return ["--detach", *["--wait"] * self._deal.shape.waits]

    def deploy(self, *options: str) -> None:
        self.laptop.tfherd("deploy", *self.deploy_options(), *options)

    def do_without(self, host: str) -> None:
        """A host that is not in use takes its place."""
        unused = [
            each for each in HOSTS if each not in (*self.ps, *self.workers) and self._lab[each].init_pid
        ]
        if host in self.ps:
            self.ps = unused[:1] or self.workers[-1:]
        if host in self.workers:
            self.workers = [each for each in self.workers if each != host] + unused[:1]
        if self.taken_by_a_stranger:
            self.taken_by_a_stranger = set()
            self._install_gpus()

    def let_end(self, trials: int) -> None:
        """The first so many. A run counts as one."""
        for host in self._lab.hosts:
            for trial in range(1, trials + 1):
                (hosts.notes(host) / f"may-end-{self.laptop.name}-{trial}").touch()

    def fetch(self) -> None:
        """What it brought is checked, since it may exit with 1 for a host that is down."""
        self.laptop.tfherd("fetch", *["--all"] * bool(self._deal.shape.trial_workers), code=None)

    def why_it_is_not_running(self) -> str:
        done = self.laptop.tfherd("status", "--json", code=None)
        record = json.loads(done.out or "{}")
        if record.get("state") == "failed":
            return record["fault"]["cause"]
        return self.laptop.tfherd("status", code=None).said

    def rival(self) -> "User":
        """It queues behind this run for one of its GPUs, and ends soon after it has got one."""
        folder, name = self.laptop.folder.with_name("rival"), f"rival-of-{self.laptop.name}"
        rival = User(Laptop(folder, self._lab, name), Deal(CHEAP, Shape("rival", waits=True), ()))
        rival.ps = []
        rival.workers = [each for each in self.workers if each not in self.taken_by_a_stranger][:WORKERS][
            ::-1
        ]
        rival.keeper = rival.workers[0]
        rival.write_job(restarts=10)
        rival.let_end(1)
        rival.deploy("--set", "workers=1")
        return rival

    def _workload(self) -> dict:
        workload, steps = self._deal.workload, {"max_steps": self._deal.steps}
        if workload == CHEAP:
            return {"runtime": "none", "command": "python stepping.py", "cluster": "manual"}
        if workload == "script":
            return {"command": "python paced.py", "args": {"out": "{{ model_dir }}", **steps}}
        often = {"save_steps": 5, "log_frequency": 1, "steps_to_val": 30}
        return {"args": {"net": "paced:logits", "issync": workload == "sync", **often, **steps}}

    def _placing(self, shape: Shape) -> dict:
        sweep = {"over": {"env.TRIAL": list(range(1, self.trials + 1))}, "maximize": "score"}
        keys = {
            "workers": shape.trial_workers or WORKERS * shape.takes_any,
            "min_workers": int(shape.is_elastic),
            "resume_after_reboot": shape.resumes,
            "sweep": shape.trial_workers and sweep,
        }
        return {key: value for key, value in keys.items() if value}

    def _install_gpus(self) -> None:
        """They show as idle while tasks use them, so only tfherd's claims keep others off."""
        for host in self._lab.hosts:
            nvidia_smi.install(host, _STRANGERS if host.name in self.taken_by_a_stranger else Card())
