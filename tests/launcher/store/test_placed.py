"""What a host makes of a queued run's launch scripts, once the keeper has placed it."""

import json
import subprocess
from dataclasses import replace

import pytest

from _tfherd_shared.nvidia import Gpu
from launcher._queue.trial import _of_a_trial
from launcher._store import history, placed
from launcher._store.run_folder import RunFolder
from launcher._supervisor import start
from tests.launcher.staging import LAUNCH, VERSIONS
from tests.tfherd.builders import cluster, facts, job, script_job, write
from tfherd._planning import plan, render

CHIEF = {"name": "worker-0", "host": "a", "address": "a.example.org", "port": 2222, "gpus": []}


def deployed(home, made, hosts, **found):
    every = {host: facts(host, user_home=str(home), home=str(home), **found) for host in hosts.hosts}
    run = RunFolder(home / "runs" / made.name, "a")
    write(
        run.staged,
        render.host_files(made, plan.make_queued(made, hosts, every, VERSIONS, None), {"args": {}}, "a"),
    )
    start.freeze(run, LAUNCH)
    return run, every


@pytest.mark.parametrize(
    "made",
    [
        job(data_on_hosts="/data"),
        job(data_on_hosts="/data", args={"kind": "estimator"}),
        script_job(cluster="tf_config", env={"AT": "{{ rank }} of {{ cluster_json }}"}),
        script_job(runtime="none", args={"it's": "{{ master_addr }}:{{ master_port }} $HOME"}),
    ],
)
def test_the_host_writes_what_the_laptop_would_have(tmp_path, made):
    hosts = plan.fitted(made, cluster(evaluator="a", a={"tfherd_workers": 2, "tfherd_setup": "true"}))
    run, found = deployed(tmp_path / "a home", made, hosts, gpus=(Gpu(0), Gpu(1)))
    plain = plan.make(made, hosts, found, VERSIONS)
    placed.open_folder(run, run, run.plan() | {"tasks": render.planned_tasks(plain)}, {})
    for task in plain.on("a"):
        written, expected = (run.frozen / f"{task.name}.sh").read_text(), render.launch_script(made, task)
        assert words(written) == words(expected)


def words(script):
    """Quotes and line breaks aside."""
    return script.replace("'", "").replace("\\\n", "").split()


def trial_of(sweep, settings, launch="l1"):
    trial = replace(sweep, root=sweep.root.with_name("digits-trial-001"))
    (sweep.frozen / "launch.json").write_text(json.dumps(LAUNCH | {"launch": launch}))
    its_plan = _of_a_trial(sweep.plan(), trial.root.name, settings) | {"tasks": [CHIEF]}
    return trial, placed.open_folder(sweep, trial, its_plan, {"id": "one-1", "settings": settings})


@pytest.fixture
def sweep(tmp_path):
    over = {"over": {"args.x": ["1"], "env.Y": ["2"]}, "maximize": "score"}
    made = script_job(
        command=["sh", "-c", 'printf "%s\\n" "$1" "$Y" "$PWD"', "-"], cluster="manual", sweep=over
    )
    return deployed(tmp_path, made, cluster(ps="", workers="a"))[0]


def test_a_trials_values_stay_text_but_for_placeholders(sweep):
    hostile = 'it\'s $(echo) `a` "b" \\'
    trial, _ = trial_of(sweep, {"args.x": hostile, "env.Y": "{{ model_dir }}/{{ other }}"})
    said = subprocess.check_output(["sh", trial.frozen / "worker-0.sh"], text=True, stderr=subprocess.DEVNULL)
    assert said.splitlines()[1:] == [
        f"--x={hostile}",
        f"{trial.root}/model/{{{{ other }}}}",
        f"{trial.root}/work",
    ]


def test_a_trial_resumes_under_its_id_and_one_that_finished_unheard_is_known(sweep):
    settings = {"args.x": "1", "env.Y": "2"}
    trial, opened = trial_of(sweep, settings)
    assert (opened["launch"]["id"], opened["has_finished"]) == ("one-1", False)
    write(trial.root / "model", {"weights": "kept"})
    placed.note_finished(trial)
    trial, opened = trial_of(sweep, settings, "l2")
    assert (opened["has_finished"], (trial.root / "model/weights").read_text()) == (True, "kept")
    assert [history.read(trial.root)[key] for key in ("id", "launches", "sweep")] == [
        "one-1",
        ["l1", "l2"],
        "digits",
    ]
