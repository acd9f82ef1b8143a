"""`ls` and `gpus` by their real steps and script, on hosts that are folders of this machine."""

import json
import os
import shutil
import time
from pathlib import Path

import pytest

from _tfherd_shared.claims import Wish
from tests.cluster import nvidia_smi
from tests.cluster.nvidia_smi import Card
from tests.tfherd.builders import refusal, write
from tfherd._base import events
from tfherd._cli import direct

MB = 1_000_000
VERSION = "0123456789abcdef"


def noise(size: int) -> str:
    return os.urandom(size // 2).hex()


class Hosts:
    def __init__(self, folder: Path) -> None:
        self.folder, self.down, self.warnings = folder, set(), []
        self.variables = {host: {"tfherd_home": str(folder / f"home of {host}")} for host in "ab"}

    def runs(self, host: str) -> Path:
        return Path(self.variables[host]["tfherd_home"], "runs")

    def record(self, host: str, name: str, state: str = "succeeded", file: str = "run.json", **keys) -> Path:
        tasks = [{"name": "worker-0", "host": host, "state": "running"}]
        record = {
            "id": name,
            "launch": name,
            "state": state,
            "started_at": time.time() - 7300,
            "tasks": tasks,
        }
        record |= {"global_step": 0, "metrics": {}, "job": {"command": ["x"]}, "ended_at": None, **keys}
        return write(self.runs(host) / name, {file: json.dumps(record, indent=2), "id": record["id"]})

    def live(self, host: str, name: str, *claims: object, is_alive: bool = True, kind: str = "hosts") -> None:
        """This process stands in for the supervisord."""
        born = int(Path("/proc/self/stat").read_text().rpartition(") ")[2].split()[19]) + (not is_alive)
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        line = " ".join(map(str, [boot, os.getpid(), born, name, *claims]))
        write(self.runs(host) / name, {f"{kind}/{host}/live": line + "\n"})

    def sweep(self, state: str, *trials: tuple[str, str | None, float | None]) -> None:
        listed = [
            {"name": f"lr-trial-{n:03}", "state": each, "host": host, "step": 5, "score": score}
            for n, (each, host, score) in enumerate(trials, 1)
        ]
        sweep = {"metric": "score", "planned": 9, "best": "lr-trial-002", "trials": listed}
        self.record("a", "lr", state, tasks=[], keeper="a", chief="a", sweep=sweep)

    def trial(self, host: str, number: int, state: str, score: float | None, pruned: bool = False) -> None:
        trial = {"sweep": "lr", "metric": "score", "score": score, "pruned": pruned}
        self.record(host, f"lr-trial-{number:03}", state, keeper="a", chief=host, trial=trial)

    def text(self, command: str, **options) -> str:
        given = {"groups": {"workers": ["a", "b"]}, "variables": self.variables, "origins": {}, **options}
        pipes = {
            host: ["sh", "-c", "exit 255"]
            if host in self.down
            else ["env", f"PATH={self.folder / host}:/usr/bin:/bin", "SSH_CONNECTION=", "sh", "-c"]
            for host in self.variables
        }
        heard = []
        with events.listening(heard.append):
            direct.run(command, given | {"inventory_sources": ["hosts.ini"], "secret_files": []}, pipes)
        self.warnings = [event.text for event in heard if event.kind == "warning"]
        return heard[-1].text

    def ls(self, *keys: str) -> list:
        runs = json.loads(self.text("ls", json=True))["runs"]
        return sorted((run["name"], *(run[key] for key in keys)) for run in runs)


@pytest.fixture
def hosts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Hosts(tmp_path)


def test_hosts_that_were_never_used_have_no_runs_and_stay_untouched(hosts):
    assert (hosts.text("ls"), hosts.ls()) == ("No runs on these hosts.", [])
    assert not hosts.runs("a").parent.exists()


def test_a_run_is_live_only_while_its_keeper_is(hosts):
    for name in ("alive", "rebooted"):
        hosts.record("a", name, "running")
        hosts.live("a", name, is_alive=name == "alive")
        hosts.live("b", name)
    awaited = hosts.record("a", "awaited", "running", job={"command": ["x"], "resume_after_reboot": True})
    write(awaited, {"hosts/a/frozen/come-back": ""})
    waiting = {"keeper": "a", "chief": None, "tasks": [], "waiting": {"place": 2}}
    hosts.record("a", "queued", "queued", ".tfherd/keeper.json", **waiting)
    hosts.live("a", "queued")
    hosts.record("b", "elsewhere", "running", keeper="a", chief="b")
    hosts.live("a", "elsewhere")
    write(hosts.runs("b"), {f"shipped/code/{VERSION}/a.py": ""})
    assert hosts.ls("state", "hosts", "place") == [
        ("alive", "running", ["a"], None),
        ("awaited", "running", ["a"], None),
        ("elsewhere", "running", ["b"], None),
        ("queued", "queued", ["a"], 2),
        ("rebooted", "failed", ["a"], None),
        ("shipped", "shipped", ["b"], None),
    ]
    hosts.down = {"a"}
    assert ("elsewhere", "unknown") in hosts.ls("state")
    assert [warning[:21] for warning in hosts.warnings] == ["a: SSH cannot connect"]
    hosts.down = {"a", "b"}
    assert "b: SSH cannot connect" in refusal(hosts.ls)


def test_a_record_that_a_later_launch_replaced_is_no_run_but_an_unrelated_one_is(hosts):
    hosts.record("a", "moved", "stopped", launch="1", launches=["1"])
    hosts.record("b", "moved", id="child", launch="2", launches=["1", "2"], started_at=1)
    hosts.record("a", "twice", "stopped")
    hosts.record("b", "twice", id="other", launch="other")
    assert hosts.ls("state", "hosts") == [
        ("moved", "succeeded", ["b"]),
        ("twice", "stopped", ["a"]),
        ("twice", "succeeded", ["b"]),
    ]


@pytest.mark.parametrize(
    "content", ["", "{", "[]", '{"format": 99}', '{"state": 1}', {"tasks": 3}, {"global_step": "many"}]
)
def test_a_damaged_record_is_a_warning(hosts, content):
    hosts.record("a", "good")
    bad = hosts.record("a", "bad", **(content if isinstance(content, dict) else {}))
    write(bad, {"run.json": content} if isinstance(content, str) else {})
    assert hosts.ls("state") == [("bad", "unknown"), ("good", "succeeded")]
    assert [warning[:26] for warning in hosts.warnings] == ["a: bad: The run's run.json"]


def test_the_score_is_the_best_checkpoints_or_else_the_last(hosts):
    last = {"loss": 0.1, "val_loss": 0.9, "val_accuracy": 0.7}
    for name, command in (("built-in", []), ("script", ["x"])):
        folder = hosts.record("a", name, metrics=last, job={"command": command})
        write(folder, {"model/best/scores.json": '{"metrics": {"val_loss": 0.5, "val_accuracy": 0.8}}'})
    hosts.record("a", "diverged", metrics={"loss": float("nan")})
    assert hosts.ls("metric", "score", "score_is_best") == [
        ("built-in", "val_accuracy", 0.8, True),
        ("diverged", "loss", None, False),
        ("script", "val_accuracy", 0.7, False),
    ]


def test_trials_follow_their_sweep_wherever_they_are(hosts):
    ended = [("pruned", "a", 0.1), ("succeeded", "b", 0.9), ("succeeded", "b", 0.5)]  # the third was cleaned
    hosts.sweep("running", *ended, ("running", "b", None), ("queued", None, None))
    hosts.trial("a", 1, "stopped", 0.1, pruned=True)
    hosts.trial("b", 2, "succeeded", 0.9)
    hosts.trial("b", 4, "running", None)
    hosts.live("a", "lr")
    hosts.live("b", "lr-trial-004", "trial")
    hosts.record("a", "later", metrics={"a\nb\x1b[2J": 1})
    write(hosts.runs("a"), {"later/collected": ""})
    write(Path("runs"), {"lr-trial-002/.id": "lr-trial-002", "lr/.id": "another"})
    rows = [" ".join(line.split()) for line in hosts.text("ls").splitlines()]
    begins = [
        "NAME STATE HOSTS STEP SCORE AGE DISK FETCHED",
        "lr running a,b 3/9 trials score 0.9 2 h",
        "lr-trial-001 pruned a - score 0.1 2 h",
        "lr-trial-002 succeeded b - score 0.9 * 2 h",
        "lr-trial-004 running b - - 2 h",
        "lr-trial-005 queued - 5 - -",
        "later succeeded a - a?b?[2J 1 (last) 2 h",
    ]
    assert [row[: len(begin)] for row, begin in zip(rows, begins, strict=True)] == begins
    assert [row.split()[-1] for row in rows[1:]] == ["no", "no", "partly", "no", "no", "yes"]

    hosts.live("a", "lr", is_alive=False)
    assert [state for _, state in hosts.ls("state")][1:] == ["failed", "pruned", "succeeded", "failed"]
    hosts.down = {"b"}
    assert ("lr-trial-002", "succeeded", 0.9) in hosts.ls("state", "score")


@pytest.mark.parametrize("shares_a_home", [False, True])
def test_disk_counts_each_folder_once_and_shared_data_apart(hosts, shares_a_home):
    if shares_a_home:
        hosts.variables["b"] = hosts.variables["a"]
    shipped = {f"data/{VERSION}/rows": noise(2 * MB), f"code/{VERSION[::-1]}/a": noise(MB)}
    first = write(hosts.record("a", "first"), {"model/data/w": noise(4 * MB), **shipped})
    write(hosts.runs("b"), {"first/hosts/b/out": noise(8 * MB)})
    second = hosts.record("a", "second")
    shutil.copytree(first / "data", second / "data", copy_function=os.link)
    shutil.copytree(first / "data" / VERSION, second / "work-data")

    def megabytes() -> list:
        return [
            (name, own // MB, shared // MB) for name, own, shared in hosts.ls("disk_bytes", "shared_bytes")
        ]

    assert megabytes() == [("first", 13, 2), ("second", 2, 2)]
    assert hosts.text("ls").endswith("The runs share another 2.0 MB of code and data.")
    (first / "data" / VERSION / "rows").unlink()  # which would show if the data were walked again
    assert megabytes() == [("first", 13, 2), ("second", 2, 2)]


def test_gpus_have_their_holders_and_their_queue(hosts):
    busy = Card(used=9000, busy=97, computing=True, program="/opt/my\x1b[2J python")
    nvidia_smi.write(hosts.folder / "a", busy, busy, busy, Card(used=5000), Card(), Card(), Card())
    apps = hosts.folder / "a/nvidia-smi.apps"
    mine, unseen = f"|{os.getpid()}|", "|99999999|"
    apps.write_text(
        apps.read_text().replace("|4000|", mine).replace("|4001|", mine).replace("|4002|", unseen)
    )
    hosts.variables["a"]["tfherd_gpus"] = "0,1,2,3,4,5"
    hosts.variables["b"]["tfherd_workers"] = 3
    hosts.live("a", "lr", "gpu=0", Wish("002", 6, (0, 1), "a"))
    hosts.live("a", "lr-trial-001", "trial", "gpu=0")
    hosts.live("a", "older", Wish("001", 1, (1,), "a"))
    hosts.live("a", "dead", "gpu=5", Wish("000", 1, (1,), "a"), is_alive=False)
    hosts.live("a", "tested", "gpu=4", kind="errands")
    hosts.live("b", "lr", "slot=b", "slot=b", Wish("002", 3, (), "b"))
    hosts.live("b", "lr-trial-002", "trial", "slot=b")
    found, me = json.loads(hosts.text("gpus", json=True)), Path("/proc/self").owner()
    assert [
        (gpu["state"], gpu["runs"], [other["user"] for other in gpu["others"]], gpu["waiting"])
        for gpu in found["gpus"]
    ] == [
        ("busy", ["lr-trial-001"], [], ["lr"]),
        ("busy", [], [me], ["older", "lr"]),
        ("busy", [], [None], []),
        ("busy", [], [], []),
        ("busy", ["tested"], [], []),
        ("free", [], [], []),
        ("excluded", [], [], []),
    ]
    assert found["slots"] == [{"host": "b", "total": 3, "runs": ["lr-trial-002", "lr"], "waiting": ["lr"]}]
    row = " ".join(hosts.text("gpus").splitlines()[2].split())
    assert (
        row == f"a 1 GeForce GTX 1080 Ti 8.8 of 11 GB 97% {me} (my?[2J python, pid {os.getpid()}) older, lr"
    )


def test_two_names_for_one_machine_show_each_card_once(hosts):
    for index, host in enumerate("ab"):
        nvidia_smi.write(hosts.folder / host, Card(), Card())
        hosts.variables[host] |= {"ansible_host": "gpu1.example.org", "tfherd_gpus": index}
    found = json.loads(hosts.text("gpus", json=True))
    assert [(gpu["host"], gpu["index"]) for gpu in found["gpus"]] == [("a", 0), ("b", 1)]


def test_a_driver_that_fails_is_a_warning(hosts):
    write(hosts.folder, {"a/nvidia-smi": "#!/bin/sh\necho Driver/library version mismatch; exit 18"})
    (hosts.folder / "a/nvidia-smi").chmod(0o755)
    assert "CPU, 1 slot" in hosts.text("gpus")
    assert hosts.warnings == ["a: nvidia-smi says: Driver/library version mismatch"]
