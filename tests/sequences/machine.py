"""Two projects, each on two laptops, give their job one name on the same three hosts."""

import hashlib
import itertools
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from tests.cluster.laptop import Laptop, eventually
from tests.tfherd.builders import git
from tests.trainer.harness import interpreter
from tfherd._base.cache import cached

HOSTS = ("node1", "node2", "node3")
SHIPPED = ("code/w.h5", "code/lib/a.txt", "data/w.h5", "data/lib/a.txt")
NAMES = (
    *("w.h5", "w.h5", "lib/a.txt", "checkpoint", "m.index", "m.data-00000-of-00001", "w.tempstate1", "x.pyc"),
    *("events.out.tfevents.1", "graph.pbtxt", "notes.log", "a b/é.txt", "-r", "tmp/x", "w.h5.earlier"),
)
INVENTORIES = (  # the workers, as name: host
    {"node1": "node1", "node2": "node2"},
    {"node1": "node1"},
    {"node2": "node2", "node1": "node1"},
    {"node3": "node3", "node2": "node2"},
    {"node1": "node2", "node2": "node1"},
    {"renamed": "node1", "node2": "node2"},
)
KINDS = {  # of a deploy: the job's keys
    "plain": {},
    "--wait": {},
    "any host": {"workers": 1},
    "any two hosts": {"workers": 2},
    "sweep": {"sweep": {"over": {"env.SCORE": [1, 2]}, "maximize": "score"}},
}
_UNDER_WAY = re.compile(r"rsync|python3 -I|launcher (bring-up|start-keeper)|sh task\.sh|sh -c")
_numbers = itertools.count(1)

laptops = st.sampled_from([0, 0, 0, 1, 1, 2, 3])  # 0 and 1 have one project, 2 and 3 the other
cuts = st.sampled_from([None] * 12 + [0.6, 1.2, 1.6, 2.0, 2.4, 2.8])  # seconds until the command is killed
places = st.sampled_from(["model", "model", "model", ".", ".", "data", "..", "../logs", "../data"])
writes = st.lists(
    st.tuples(st.sampled_from(["worker-0", "worker-1"]), places, st.sampled_from(NAMES)), max_size=5
)
deploys = st.sampled_from(["", "", "--fresh", "--restart", "--restart", "--resume-from"])
kinds = st.sampled_from(["plain", "plain", *KINDS])
of_this_release = precondition(lambda self: self.knows_all)


class Sequence(RuleBasedStateMachine):
    def __init__(self, lab, folder: Path, program: list | None, counts: Counter) -> None:
        super().__init__()
        self.lab, self.counts, self.name = lab, counts, f"train{os.getpid()}-{next(_numbers)}"
        self.knows_all = not program  # an earlier release is spared the new commands, and the last check
        self.inputs = {}  # by their hash: the project, and what its laptop had
        self.excused = set()  # contents that may be gone
        self.told = []
        self.laptops = [Laptop(folder / self.name / str(number), lab, self.name) for number in range(4)]
        self.plans = [{"writes": [], "stays": False, "kind": "plain"} for _ in self.laptops]
        for number, laptop in enumerate(self.laptops):
            laptop.program = program or laptop.program
            self._set_up(number)

    @initialize(what=writes, stays=st.booleans(), kind=kinds)
    def first_deploy(self, what, stays, kind):
        for plan in self.plans if self.knows_all else ():
            plan["kind"] = kind
        self.deploy(0, "", what, stays, None)

    @rule(laptop=laptops, how=deploys, what=st.none() | writes, stays=st.booleans(), cut=cuts)
    def deploy(self, laptop, how, what, stays, cut):
        self._do([(laptop, self._deploying(laptop, how, what, stays))], cut)

    @rule(laptop=laptops, how=deploys, what=writes)
    def deploy_another_script(self, laptop, how, what):
        self.deploy(laptop, how, what, False, None)

    @of_this_release
    @rule(laptop=laptops, how=deploys, kind=kinds, stays=st.booleans(), cut=cuts)
    def deploy_another_kind(self, laptop, how, kind, stays, cut):
        self.plans[laptop]["kind"] = kind
        self.deploy(laptop, how, self.plans[laptop]["writes"][1:], stays, cut)

    @of_this_release
    @rule(laptop=laptops, how=deploys, then=st.sampled_from([None, "stop", "fetch", "clean", "status"]))
    def queue_behind_another_run(self, laptop, how, then):
        """The other one is then cleaned away, so that what still waits can start."""
        other = f"{self.name}-other"
        self.laptops[laptop].job(name=other, command="sleep 998", cluster="manual")
        self._do([(laptop, ["deploy", "--wait", "--detach"])], None)
        self._do([(laptop, [*self._deploying(laptop, how, None, False), "--wait", "--detach"])], None)
        if then:
            self._do([(laptop, [then])], None)
        cleaning = ["clean", "--force", other]
        assert self._do([(laptop, cleaning)], None) == [0], self._story("The other run could not be cleaned")

    @of_this_release
    @rule(laptop=laptops, command=st.sampled_from(["ls", "gpus", "compare", "wait", "status", "logs"]))
    def look_in(self, laptop, command):
        words = [command, "--json"] if command in ("ls", "gpus") else [command, self.name]
        never_ends = command == "wait" and any(host.processes() for host in self.lab.hosts)
        (code,) = self._do([(laptop, words)], 3 if never_ends else None)
        assert not (code and "--json" in words), self._story("It needs no run, and has failed")

    @of_this_release
    @rule(laptop=laptops, task=st.sampled_from(["worker-0", "worker-1"]), place=places)
    def write_in_a_shell(self, laptop, task, place):
        writing = f"BY_HAND=yes SCORE= STAYS=no WRITES='{task}|{place}|by hand' sh task.sh"
        self._do([(laptop, ["shell", self.name, task, "-c", writing])], None)

    @of_this_release
    @rule(laptop=laptops, order=st.permutations(range(3)), count=st.integers(1, 3), cut=cuts)
    def clean_by_name(self, laptop, order, count, cut):
        names = [self.name, f"{self.name}-trial-001", f"{self.name}-trial-002"]
        self._do([(laptop, ["clean", *(names[place] for place in order[:count])])], cut)

    @rule(laptop=laptops, cut=cuts)
    def stop(self, laptop, cut):
        self._do([(laptop, ["stop"])], cut)

    @rule(laptop=laptops, everything=st.booleans(), cut=cuts)
    def fetch(self, laptop, everything, cut):
        self._do([(laptop, ["fetch", *["--all"] * (everything and self.knows_all)])], cut and cut / 4)

    @rule(laptop=laptops, force=st.sampled_from([False] * 7 + [True]), cut=cuts)
    def clean(self, laptop, force, cut):
        self._do([(laptop, ["clean", *["--force"] * force])], cut)

    @rule(laptop=laptops, other=laptops, command=st.sampled_from(["fetch", "clean"]), delay=st.floats(0, 2))
    def beside_a_fresh_deploy(self, laptop, other, command, delay):
        self._do([(laptop, self._deploying(laptop, "--fresh", None, False)), (other, [command])], None, delay)

    @rule(laptop=laptops, workers=st.sampled_from(INVENTORIES))
    def change_the_inventory(self, laptop, workers):
        self._inventory(laptop, workers)

    @rule(laptop=laptops, name=st.sampled_from(SHIPPED))
    def edit_the_project(self, laptop, name):
        self.laptops[laptop].write(name, f"shipped-{next(_numbers)}\n")

    @rule(
        host=st.sampled_from(HOSTS[:2]),
        how=st.sampled_from(["edit", "delete", "model", "id"]),
        pick=st.integers(0, 99),
    )
    def damage_a_host(self, host, how, pick):
        runs = self._folders(host) or [self.laptops[0].run_folder(host)]
        run = runs[pick % len(runs)]
        if how == "model":
            shutil.rmtree(run / "model", ignore_errors=True)
        elif how == "id":
            (run / "id").unlink(missing_ok=True)
        elif (
            how == "delete" or not self.lab[host].processes()
        ):  # beside a task, an edit is as good as its own
            self._damage(
                [path for path, content in _files(run) if content.startswith(("result", "shipped"))],
                how,
                pick,
            )
        self.told.append(f"on {host}: {how}")
        # While tasks run, a deletion passes for their own, so the spare follows it.
        is_running = any(each.processes() for each in self.lab.hosts)
        self.excused |= self._written().keys() - self._present(with_spares=not is_running)

    @rule(laptop=laptops, how=st.sampled_from(["edit", "delete"]), pick=st.integers(0, 99))
    def damage_a_laptop(self, laptop, how, pick):
        runs = self.laptops[laptop].folder / "runs"
        self._damage([path for path, content in _files(runs) if content.startswith("result")], how, pick)
        self.excused |= self._written().keys() - self._present()

    @invariant()
    def nothing_that_a_task_wrote_is_lost(self):
        written, replaced = self._written(), set()
        for host, inputs, notes in self._ledgers():
            for _, inode, content in (note for note in notes if note[0] == "replaced"):
                is_its_own = written.get(content, ())[:3] == (host, inode, inputs["project"])
                replaced |= {content} if is_its_own else set()
        lost = written.keys() - replaced - self.excused - self._present()
        assert not lost, self._story(f"Lost: {[written[content] for content in lost]}")

    @invariant()
    def every_task_read_what_its_laptop_had(self):
        """Or, while the code is the same, what its own run had saved over a file of the code."""
        written = self._written()
        for host, inputs, notes in self._ledgers():
            for _, name, content in (note for note in notes if note[0] == "read"):
                own = (inputs["project"], name.replace("code/", "./"), inputs["code"])
                is_own = written.get(content, ())[2:] == own and written[content][0] == host
                assert content == inputs[name] or is_own, self._story(f"{host} read {name} as {content!r}")

    def teardown(self):
        """Whatever has happened, all results can come home, and the run can then be cleaned with no force."""
        try:
            if self.knows_all and not self.told[-1].startswith("FAILED"):
                self._inventory(0, {host: host for host in HOSTS})
                self._do([(0, ["stop"])], None)
                self._do([(0, ["fetch", "--all"])], None)
                assert self._do([(0, ["clean"])], None) == [0], self._story("It could not be cleaned")
                assert not any(map(self._folders, HOSTS)), self._story("Something was left")
                self.nothing_that_a_task_wrote_is_lost()
            self.counts.update({"sequences": 1, "results written": len(self._written())})
            print(f"{self.name}: {len(self._written())} results", file=sys.stderr, flush=True)
        finally:
            for laptop in self.laptops:
                laptop.close()
            for host in self.lab.hosts:
                if host.processes():
                    host.power_off()
                    host.power_on()

    def _set_up(self, number):
        laptop = self.laptops[number]
        if number % 2:
            git(laptop.folder, "clone", "-q", self.laptops[number - 1].folder, ".")
        else:
            for name in SHIPPED:  # the projects have the same data
                laptop.write(name, f"shipped-{name}-{number if name.startswith('code') else ''}\n")
            shutil.copy(Path(__file__).with_name("task.sh"), laptop.folder / "code")
            laptop.job()
            for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "Begin"]):
                git(laptop.folder, *words)
        laptop.without_tensorflow()
        self._inventory(number, INVENTORIES[0])

    def _inventory(self, laptop, workers):
        self.laptops[laptop].inventory(
            [], workers, **{name: {"ansible_host": to} for name, to in workers.items()}
        )
        self.told.append(f"laptop {laptop} has the workers {workers}")

    def _deploying(self, number, how, what, stays):
        laptop, plan = self.laptops[number], self.plans[number]
        if what is not None:
            what = [each for each in what if each[1:] != ("..", "tmp/x")]  # the run's tmp/ holds no results
            plan.update(writes=[("worker-0", "model", "w.h5"), *what], stays=stays)
        had = {name: (laptop.folder / name).read_text().strip() for name in SHIPPED}
        had |= {"project": number // 2, "code": [had[name] for name in SHIPPED[:2]]}
        stamp = hashlib.sha256(json.dumps(had).encode()).hexdigest()[:8]
        self.inputs[stamp] = had
        env = {"RUN": self.name, "INPUTS": stamp, "TASK": "{{ job_name }}-{{ task_index }}"}
        env |= {
            "MODEL": "{{ model_dir }}",
            "DATA": "{{ data_dir }}",
            "STAYS": "yes" if plan["stays"] else "no",
        }
        env["WRITES"] = "\n".join(map("|".join, plan["writes"]))
        keys = {"restarts": 0, "grace_period": 5, **KINDS[plan["kind"]]}
        laptop.job(code="code", data="data", command="sh task.sh", env=env, **keys)
        self.counts[f"jobs: {plan['kind']}"] += 1
        options = [how] * bool(how) + ["--wait"] * (plan["kind"] == "--wait")
        if how == "--resume-from":  # which wants a checkpoint, so one lies beside the script's own files
            source = laptop.folder / "a copy"
            shutil.rmtree(source, ignore_errors=True)
            with suppress(FileNotFoundError):
                shutil.copytree(laptop.results, source)
            (source / "model/checkpoint").unlink(missing_ok=True)
            shutil.copytree(checkpoint(), source / "model/saved", dirs_exist_ok=True)
            options += [source.name, "--restart"]
        return ["deploy", *options, *["--detach"] * plan["stays"]]

    def _do(self, commands, cut, delay=0):
        started = []
        for number, words in commands:
            time.sleep(delay * len(started))
            laptop = self.laptops[number]
            plan = self.plans[number] if words[0] == "deploy" else ""
            self.told.append(f"laptop {number}: {' '.join(words)} {plan}")
            started.append((number, words, laptop.start(self._argv(laptop, words))))
        codes = []
        for number, words, process in started:
            if cut:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(cut)
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)
            done = self.laptops[number].finish(process, code=None)
            self.told.append(f"{done.said}(exit {done.code})")
            assert not re.search("Traceback|Ansible stopped", done.said), self._story("It crashed")
            self.counts[
                f"{words[0]}: {'cut off' if done.code < 0 else 'refused' if done.code else 'done'}"
            ] += 1
            codes.append(done.code)
        self._settle()
        if any(words == ["clean", "--force"] for _, words in commands):
            self.excused |= self._written().keys() - self._present()
        return codes

    def _argv(self, laptop, words):
        has_no_job = words[0] in ("ls", "gpus") or any(word.startswith(self.name) for word in words)
        inventory = ["-i", "hosts.yml"] * (words[0] != "compare")
        return [*laptop.program, *words, *inventory] if has_no_job else laptop.argv(*words)

    def _folders(self, host):
        """The run's, and those of its trials."""
        run = self.laptops[0].run_folder(host)
        return sorted([*run.parent.glob(run.name), *run.parent.glob(f"{run.name}-trial-*")])

    def _settle(self):
        def is_quiet():
            commands = [command for host in self.lab.hosts for command in host.processes().values()]
            has_a_keeper = any("launcher keep" in command for command in commands)
            stays = any(command.startswith("sleep 99") for command in commands)
            phases = {_phase(run) for host in HOSTS for run in self._folders(host)}
            waits = has_a_keeper and (not stays or phases & {"starting", "finishing"})
            return not (waits or any(map(_UNDER_WAY.search, commands)))

        try:
            eventually(lambda: is_quiet() and (time.sleep(0.2) or is_quiet()))
        except AssertionError:
            left = {host.name: host.processes() for host in self.lab.hosts}
            raise AssertionError(self._story(f"The hosts do not come to rest: {left}")) from None

    def _damage(self, paths, how, pick):
        if paths:
            path = sorted(paths)[pick % len(paths)]
            self.told.append(f"{how} {path}")
            if how == "delete":
                path.unlink()
            else:
                mode = path.stat().st_mode
                path.chmod(0o600)
                path.write_text(f"damage-{next(_numbers)}\n")
                path.chmod(mode)

    def _ledgers(self):
        for host in self.lab.hosts:
            for ledger in (host.disk / "ledger" / self.name).glob("*"):
                first, *notes = (line.split("|") for line in ledger.read_text().splitlines() or [""])
                if notes:
                    yield host.name, self.inputs[first[1]], notes

    def _written(self):
        return {
            note[2]: (host, note[1], inputs["project"], note[3], inputs["code"])
            for host, inputs, notes in self._ledgers()
            for note in notes
            if note[0] == "wrote"
        }

    def _present(self, with_spares=True):
        folders = [
            *(run for host in HOSTS for run in self._folders(host)),
            *(each.folder / "runs" for each in self.laptops),
        ]
        found = (each for folder in folders for each in _files(folder))
        return {content for path, content in found if with_spares or "spares" not in path.parts}

    def _story(self, failure):
        self.told.append(f"FAILED: {failure}")
        return "\n".join(self.told)


def run(lab, folder: Path, sequences: int, steps: int, chance: int, program: list | None = None) -> Counter:
    """Cuts depend on timing, so a failure tells its whole story in place of being shrunk."""
    counts = Counter()
    how = settings(
        max_examples=sequences,
        stateful_step_count=steps,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(seed(chance)(lambda: Sequence(lab, folder, program, counts)), settings=how)
    return counts


def _files(top):
    for folder, folders, names in os.walk(top):
        folders[:] = [name for name in folders if name != ".incoming"]
        for path in (Path(folder, name) for name in names):
            with suppress(OSError):
                if path.stat().st_size < 100:
                    yield path, path.read_text(errors="replace").strip()


def _phase(run):
    with suppress(OSError, ValueError):
        return json.loads((run / "run.json").read_text())["phase"]


def checkpoint() -> Path:
    saving = (
        "import sys, tensorflow as tf; a = tf.Variable(1); session = tf.Session();"
        "session.run(a.initializer);"
        "tf.train.Saver(save_relative_paths=True).save(session, sys.argv[1] + '/a', write_meta_graph=False)"
    )
    return cached(
        "samples/one-variable",
        lambda folder: subprocess.run([interpreter(), "-c", saving, folder], check=True, capture_output=True),
    )
