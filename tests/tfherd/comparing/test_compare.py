"""`tfherd compare`, on folders as a fetch leaves them."""

import csv
import io
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image
from typer.testing import CliRunner

from tests.tfherd.comparing import fetched
from tfherd._cli.main import app

SCRIPT = {"command": "python train.py"}
TRIALS = [
    ("succeeded", 0.5, {"args.lr": 0.1, "env.MODE": "a"}),
    ("pruned", 0.1, {"args.lr": 0.2, "env.MODE": "a"}),
    ("succeeded", 0.3, {"args.lr": 0.3, "env.MODE": "a"}),
    ("failed", None, {"args.lr": 0.4, "env.MODE": "a"}),
]


@pytest.fixture
def runs(tmp_path, monkeypatch) -> Path:
    monkeypatch.chdir(tmp_path)
    return tmp_path / "runs"


def compare(*words: str, code: int = 0):
    done = CliRunner().invoke(app, ["compare", *words], catch_exceptions=False)
    assert done.exit_code == code, done.output
    return done


def answer(*words: str) -> dict:
    return json.loads(compare(*words, "--json", "--no-picture").stdout, parse_constant=pytest.fail)


def column(key: str, *words: str) -> list:
    return [run[key] for run in answer(*words)["runs"]]


def test_the_table_has_the_best_first_and_only_what_differs(runs):
    fetched.run(runs, "a", {"val_accuracy": 0.91, "loss": 0.1}, {"args": {"batch_size": "64"}})
    fetched.run(runs, "b", {"val_accuracy": 0.97, "loss": 0.2}, {"args": {"batch_size": "64", "lr": "1e-2"}})
    done = compare("-i", "nowhere.ini", "-v", "--", "--timeout=3")
    assert done.stdout == (
        "RUN  STATE      STEP  val_accuracy  loss  args.lr\n"
        "b    succeeded  100   0.97          0.2   0.01\n"
        "a    succeeded  100   0.91          0.1   0.001\n"
    )
    assert "b, by the highest val_accuracy" in done.stderr


def test_names_ports_paths_spellings_and_written_defaults_are_no_difference(runs):
    weights = {"code": "c" * 32, "data": "d" * 32, "weights": f"{'e' * 32}/model.ckpt-5"}
    one = {"code": "/one", "data": "/one/data", "args": {"finetune": "/one/w", "optimizer": "adam"}}
    other = {"code": "/other", "data": "/other/data", "args": {"finetune": "w"}, "on_end": "curl secret"}
    fetched.run(runs, "a", job=one, versions=weights)
    fetched.run(runs, "b", job=other, versions=weights, tasks=[{"name": "worker-0", "host": "b", "port": 1}])
    assert column("settings") == [{}, {}]
    fetched.run(runs, "c", job=SCRIPT | {"args": {"lr": "1e-3", "id": "007"}})
    fetched.run(runs, "d", job=SCRIPT | {"args": {"lr": "0.001", "id": "7"}})
    assert column("settings", "c", "d") == [{"args.id": "007"}, {"args.id": 7}]


def test_versions_of_code_and_data_and_the_number_of_workers_are_settings(runs):
    two = [{"name": name} for name in ("ps-0", "worker-0", "worker-1")]
    fetched.run(runs, "a", job=SCRIPT, versions={"code": "1" * 32, "data": "2" * 32})
    fetched.run(runs, "b", job=SCRIPT, versions={"code": "3" * 32, "data": "4" * 32}, tasks=two)
    assert column("settings") == [
        {"code": "11111111", "data": "22222222", "workers": 1},
        {"code": "33333333", "data": "44444444", "workers": 2},
    ]


def test_a_default_counts_by_its_kind_and_is_no_difference_from_a_script(runs):
    fetched.run(runs, "a")
    fetched.run(runs, "b", job={"args": {"kind": "estimator"}})
    fetched.run(runs, "c", job=SCRIPT | {"data": "sample:mnist"})
    assert [each["args.lr"] for each in column("settings", "a", "b")] == [0.001, 0.03]
    assert column("settings", "a", "c") == [{"command": None}, {"command": "python train.py"}]


def test_a_record_of_the_first_format_is_read_with_what_its_script_wrote(runs):
    fetched.run(runs, "new", {"score": 1}, SCRIPT)
    job = {"name": "old", "command": ["python", "train.py"], "args": {}, "env": {}, "restarts": 3}
    old = fetched.run(runs, "old", format=1)
    (old / "run.json").write_text(json.dumps(json.loads((old / "run.json").read_text()) | {"job": job}))
    fetched.lines(old, score={1: 5, 2: 3})
    assert [(run["name"], run["settings"], run["metrics"]) for run in answer()["runs"]] == [
        ("old", {}, {"score": 3}),
        ("new", {}, {"score": 1}),
    ]


@pytest.mark.parametrize(
    ("names", "chosen"),
    [
        (["loss", "accuracy", "val_loss", "val_accuracy"], ("val_accuracy", "maximize")),
        (["accuracy", "val_loss"], ("val_loss", "minimize")),
        (["val_mAP", "val_loss"], ("val_mAP", "maximize")),
        (["learning_rate", "train/Loss"], ("train/Loss", "minimize")),
        (["error_score"], ("error_score", "minimize")),
        (["global_step/sec", "bitmap"], (None, None)),
    ],
)
def test_the_metric_and_its_direction_are_told_by_name(runs, names, chosen):
    fetched.run(runs, "high", dict.fromkeys(names, 2))
    fetched.run(runs, "low", dict.fromkeys(names, 1))
    found = answer()
    assert (found["metric"], found["direction"]) == chosen
    assert found["best"] == {"maximize": "high", "minimize": "low", None: None}[chosen[1]]


def test_a_metric_can_be_chosen_and_one_that_few_runs_have_is_not_the_default(runs):
    fetched.run(runs, "a", {"loss": 2, "val_accuracy": 1, "size": 1})
    fetched.run(runs, "b", {"loss": 1, "size": 2})
    assert [answer(*words)["best"] for words in ([], ["--minimize=size"], ["--maximize=size"])] == [*"bab"]
    assert "Did you mean size?" in compare("--maximize=sise", code=1).stderr


def test_a_run_that_failed_or_diverged_is_never_the_best(runs):
    fetched.run(runs, "diverged", {"loss": float("nan")})
    fetched.run(runs, "failed", {"loss": 0.1}, state="failed")
    assert answer()["best"] is None
    fetched.run(runs, "stopped", {"loss": 0.5}, state="stopped")
    assert column("name") == ["stopped", "failed", "diverged"]


def test_a_sweep_stands_for_its_trials_fetched_or_not_in_its_own_order(runs):
    job = SCRIPT | {"env": {"MODE": "b", "TOKEN": "secret"}}
    folders = fetched.sweep(runs, "s", TRIALS, best=3, job=job, minimize="accuracy")
    shutil.rmtree(folders[2])
    found = answer("s")
    assert found["best"] == "s-trial-003"
    assert [(run["name"][-1], run["state"], run["metrics"]) for run in found["runs"]] == [
        ("3", "succeeded", {"accuracy": 0.3}),
        ("1", "succeeded", {"accuracy": 0.5}),
        ("2", "pruned", {"accuracy": 0.1}),
        ("4", "failed", {}),
    ]
    assert found["runs"][0]["settings"] == {"args.lr": 0.3, "env.MODE": "a"}
    assert answer() == answer("s-trial-001", "s", "s") == found
    assert column("state", "s-trial-002", "s-trial-003") == ["succeeded", "pruned"]


def test_no_value_of_env_shows_but_a_swept_one(runs):
    fetched.sweep(runs, "s", TRIALS[:1], best=1, job=SCRIPT, minimize="accuracy")
    for name in "ab":
        path = fetched.run(runs, name, job=SCRIPT) / "run.json"
        record = json.loads(path.read_text())
        record["job"]["env"] = {"MODE": f"secret-{name}", "TOKEN": f"secret-{name}"}
        path.write_text(json.dumps(record))
    for form in ([], ["--json"], ["--csv"]):
        assert not any(word in compare(*form).output for word in ("secret", "TOKEN"))
    assert [each["env.MODE"] for each in column("settings")] == ["a", "(hidden)", "(hidden)"]


def test_a_trial_of_another_sweep_of_that_name_lends_it_nothing(runs):
    (folder,) = fetched.sweep(runs, "s", TRIALS[:1], best=1, minimize="accuracy")
    record = json.loads((folder / "run.json").read_text())
    shutil.copytree(folder, runs / f"{folder.name}.earlier")
    record["trial"]["sweep_id"], record["metrics"] = "later", {"loss": 1}
    (folder / "run.json").write_text(json.dumps(record))
    ((name, metrics),) = zip(column("name", "s"), column("metrics", "s"), strict=True)
    assert (name, metrics) == ("s-trial-001.earlier", {"accuracy": 0.5})


def test_a_run_is_named_by_its_name_job_file_or_folder(runs):
    for name in "abc":
        fetched.run(runs, name)
    fetched.run(Path("elsewhere").absolute(), "a")
    Path("job.yml").write_text("name: b")
    Path("c").mkdir()  # its code, say
    assert column("name", "runs/a/", "job.yml", "c", "elsewhere/a") == ["a", "b", "c", "elsewhere/a"]
    assert column("name", "job.yml", "--set", "name=c") == ["c"]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (
            ["mnst"],
            "mnst is not in runs/. Fetch it first: tfherd fetch mnst -i INVENTORY. Did you mean mnist?",
        ),
        (["runs/other"], "tfherd fetch other"),
        (["."], "has no run.json"),
        (["no.yml"], "no.yml: No such file"),
        (["x" * 300], "too long"),
        (["--json", "--csv"], "Keep one"),
        (["--picture", "notes.txt"], "ends in .png"),
        (["--picture", "runs/mnist/run.json/a.png"], "Name another file"),
    ],
)
def test_a_mistake_is_told_with_its_cure(runs, words, said):
    fetched.lines(fetched.run(runs, "mnist"), loss={1: 1})
    done = compare(*words, code=1)
    assert (said in done.stderr, done.stdout) == (True, "")


def test_with_nothing_fetched_it_says_so_and_makes_no_folder(runs):
    assert "no fetched run in runs/" in compare(code=1).stderr
    assert not runs.exists()


@pytest.mark.parametrize(
    "text",
    [
        "{",
        "[]",
        '{"state": "failed", "job": 3}',
        '{"state": "failed", "sweep": {"trials": [1]}}',
        '{"format": 99}',
    ],
)
def test_a_damaged_record_is_left_out_unless_it_is_named(runs, text):
    fetched.run(runs, "good")
    (fetched.run(runs, "bad") / "run.json").write_text(text)
    assert column("name") == ["good"]
    assert "runs/bad/run.json" in compare().stderr
    assert "runs/bad/run.json" in compare("bad", code=1).stderr


def test_text_stays_text_in_a_spreadsheet_and_on_a_terminal(runs):
    cells = {"=1+1": "'=1+1", "+A1": "'+A1", "-2+A1": "'-2+A1", "@SUM(1)": "'@SUM(1)", " =1": "' =1"}
    cells |= {"\t=1": "?=1", "a\r\n=1": "a??=1", "a;=1": "a;'=1", 'a,"b"': 'a,"b"', "\x1b[2J\x9b": "?[2J?"}
    cells |= {"-0.5": "-0.5", "-.5": "-.5"}
    for number, text in enumerate(cells):
        fetched.run(runs, f"r{number}", {"=evil\a": -1.5, "name": 1}, SCRIPT | {"args": {"note": text}})
    header, *rows = csv.reader(io.StringIO(compare("--csv").stdout))
    assert dict(zip(header, rows[0], strict=True)) == {
        **{"name": "r0", "state": "succeeded", "step": "100", "args.note": "'=1+1"},
        **{"'=evil?": "-1.5", "metrics.name": "1.0"},
    }
    assert [row[3] for row in rows] == list(cells.values())
    lines = compare().stdout.split("\n")
    assert len(lines) == len(cells) + 2
    assert all(line.isprintable() for line in lines)
    assert column("settings")[9] == {"args.note": "\x1b[2J\x9b"}


def test_values_that_round_alike_are_written_out(runs):
    for name, lr in {"a": "0.100001", "b": "0.100002"}.items():
        fetched.run(runs, name, job={"args": {"lr": lr}})
    assert "0.100002" in compare().stdout


def test_the_picture_goes_to_the_sweep_or_the_best_run_or_where_it_is_sent(runs):
    for folder in fetched.sweep(runs, "s", TRIALS, best=3, minimize="$\\loss$"):
        fetched.lines(folder, **{"$\\loss$": {1: 1, 2: 0.5}})
    for name, loss in {"a": 2, "b": 1}.items():
        fetched.events(fetched.run(runs, name, {"loss": loss}) / "model", loss={1: loss})
    assert json.loads(compare("s", "--json").stdout)["picture"] == "runs/s/compare.png"
    assert "runs/b/compare.png" in compare("a", "b", "--csv").stderr
    compare("a", "--picture", "new/a.svg")
    assert Image.open(runs / "s/compare.png").format == "PNG"
    assert b"<svg" in Path("new/a.svg").read_bytes()
    assert sorted(map(str, Path().rglob("*.png"))) == ["runs/b/compare.png", "runs/s/compare.png"]


def test_other_commands_do_not_wait_for_the_drawing_library():
    program = "import sys, tfherd._cli.main; print({'matplotlib', 'tensorboard'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
