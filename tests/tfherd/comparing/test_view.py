"""`tfherd tensorboard` as a browser meets it, with no host in reach."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

from tests.cluster.laptop import eventually
from tests.tfherd.comparing import fetched
from tfherd._comparing import curves
from tfherd._comparing.view import View
from tfherd._results.folder import Results

PROGRAM = """
from tfherd._cli import board, commands, main, playbook
from tfherd._comparing import view
board._SECONDS_BETWEEN_RELOADS = view._SECONDS_BETWEEN_REFRESHES = 0.1
commands._run = lambda *_: playbook.Outcome(code=1)
main.main()
"""
ALL = ["STATUS_UNKNOWN", "STATUS_SUCCESS", "STATUS_FAILURE", "STATUS_RUNNING"]


def get(url: str, body: dict | None = None):
    request = Request(url, body and json.dumps(body).encode(), {"Content-Type": "text/plain"})
    try:
        with build_opener(ProxyHandler({})).open(request) as answer:
            return json.load(answer)
    except HTTPError:
        return None


def rows(url: str) -> dict[str, tuple]:
    """Of the HParams tab."""
    asked = {"allowedStatuses": ALL, "sliceSize": 100}
    return {
        group["name"]: (
            group["hparams"],
            {each["name"]["tag"]: each["value"] for each in group["metricValues"]},
            group["sessions"][0]["status"],
        )
        for group in get(f"{url}data/plugin/hparams/session_groups", asked)["sessionGroups"]
    }


def steps(url: str, run: str, tag: str) -> list[int]:
    return [step for _, step, _ in get(f"{url}data/plugin/scalars/scalars?run={run}&tag={tag}") or []]


def scored(score: float) -> dict[str, float]:
    return {"Sweep/val_f1": score, "val_f1": score}


@contextmanager
def serving(home: Path, name: str):
    (home / "tmp").mkdir()
    argv = [sys.executable, "-c", PROGRAM, "tensorboard", name, "--port=0", "--json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(argv, cwd=home, env=os.environ | {"TMPDIR": str(home / "tmp")}, **pipes) as process:
        try:
            yield json.loads(process.stdout.readline())["url"]
        finally:
            process.terminate()
        out, err = process.communicate()
    assert (process.returncode, out, b"Traceback" in err) == (0, b"", False)
    assert not list((home / "tmp").iterdir())


def test_trials_show_in_the_hparams_tab_as_they_come_and_nothing_is_written_beside_them(tmp_path):
    runs, job = tmp_path / "runs", {"command": "python train.py"}
    first, second = {"args.lr": 0.1, "env.NET": "wide"}, {"args.lr": 2, "env.NET": "deep"}
    (one,) = fetched.sweep(runs, "s", [("running", 0.25, first)], 1, job, maximize="val_f1")
    fetched.lines(one, val_f1={1: 0.25})
    with serving(tmp_path, "s") as url:
        eventually(lambda: rows(url) == {one.name: (first, scored(0.25), "STATUS_UNKNOWN")})

        fetched.lines(one, val_f1={2: 0.5})
        trials = [("succeeded", 0.5, first), ("pruned", 0.125, second), ("failed", None, second)]
        _, two, three = fetched.sweep(runs, "s", trials, 1, job, maximize="val_f1")
        fetched.events(two / "model/validation", f1={5: 0.125})
        fetched.events(two / "model/train", loss={4: 1, 5: 2})
        before = sorted(runs.rglob("*"))
        expected = {
            one.name: (first, scored(0.5), "STATUS_SUCCESS"),
            two.name: (second, scored(0.125), "STATUS_SUCCESS"),
            three.name: (second, {}, "STATUS_FAILURE"),
        }
        eventually(lambda: rows(url) == expected and steps(url, f"{two.name}.train", "loss") == [4, 5])
        assert steps(url, one.name, "val_f1") == [1, 2]
        tab = get(f"{url}data/plugin/hparams/experiment", {"experimentName": ""})
        assert {each["name"]: sorted(each.get("domainDiscrete", [])) for each in tab["hparamInfos"]} == {
            "args.lr": [],
            "env.NET": ["deep", "wide"],
        }
        assert get(f"{url}data/plugins_listing")["hparams"]["enabled"]
    assert sorted(runs.rglob("*")) == before


def values(folder: Path) -> dict[str, list[float]]:
    return {name: [each.value for each in curve.points] for name, curve in curves.read(folder).items()}


def test_a_built_in_trial_shows_the_score_by_which_it_is_ranked(tmp_path):
    (trial,) = fetched.sweep(tmp_path, "s", [("succeeded", 0.75, {"args.lr": 1})], 1, maximize="val_f1")
    fetched.events(trial / "model/validation", f1={1: 0.75, 2: 0.5})
    View(Results(tmp_path, "s"), tmp_path / "view").refresh()
    assert values(tmp_path / "view" / trial.name) == {"val_f1": [0.75, 0.5], "Sweep/val_f1": [0.75]}


def test_a_curve_ends_on_its_last_value_though_the_score_came_first_or_a_restart_went_back(tmp_path):
    (trial,) = fetched.sweep(tmp_path, "s", [("running", 3, {"args.lr": 1})], 1, maximize="f1")
    view, away = View(Results(tmp_path, "s"), tmp_path / "view"), trial.rename(tmp_path / "unfetched")
    view.refresh()
    assert values(view.folder / trial.name) == {"Sweep/f1": [3]}
    fetched.lines(away.rename(trial), f1={1: 1, 2: 2, 100: 3})
    view.refresh()
    assert values(view.folder / trial.name)["f1"] == [1, 2, 3]
    fetched.lines(trial, f1={2: 2})
    view.refresh()
    assert values(view.folder / trial.name)["f1"] == [1, 2]


def test_a_plain_run_keeps_its_folders_and_gains_the_lines_of_its_metrics_file(tmp_path):
    run = fetched.run(tmp_path, "plain")
    events = fetched.events(run / "model/train", loss={1: 1})
    fetched.lines(run, score={1: 0.5}, wild={1: 1e300})
    View(Results(tmp_path, "plain"), tmp_path / "view").refresh()
    assert (tmp_path / "view/train" / events.name).samefile(events)
    (tmp_path / "view/metrics.jsonl").unlink()  # which TensorBoard does not read
    assert values(tmp_path / "view") == {"score": [0.5]}
