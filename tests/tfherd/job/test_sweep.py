from pathlib import Path

import pytest

from _tfherd_shared import sweep_space
from tests.tfherd.builders import refusal
from tfherd._base import events
from tfherd._job import job_file
from tfherd._job.schema import Job

SCRIPT = "command: python train.py\n"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def load(over, *changes, rest="minimize: val_loss, trials: 2", job=""):
    Path("job.yml").write_text(f"name: s\n{job}sweep: {{over: {{{over}}}, {rest}}}\n")
    return job_file.load(Path("job.yml"), changes)


def test_the_trainers_choices_are_spelt_as_its_args_are_and_the_job_survives_json():
    job = load(
        "args.lr: {Log_Uniform: [1e-4, 1]}, args: {--optimizer: [Adam, sgd], max_steps: [1e3]}, "
        "args.seed: {integer: [1, 1e2]}, env.A: {uniform: [-1, 1]}, env.B: [1e-3, no, '', [a, b]]"
    )
    dumped = job.model_dump(mode="json")
    assert repr(dumped["sweep"]["over"]) == repr(
        {
            "args.lr": {"log": [0.0001, 1.0]},
            "args.optimizer": ["adam", "sgd"],
            "args.max_steps": ["1000"],
            "args.seed": {"int": [1, 100]},
            "env.A": {"linear": [-1.0, 1.0]},
            "env.B": ["1e-3", "no", "", "a,b"],
        }
    )
    assert Job.model_validate(dumped) == job


@pytest.mark.parametrize(
    ("over", "message"),
    [
        ("", "sweep.over: name what to vary"),
        ("lr: [1]", "sweep.over.lr: only keys under args and env"),
        ("args.lr: 0.1", "args.lr: this is neither choices nor a range."),
        ("args.lr: []", "args.lr: this is neither"),
        ("args.lr: {min: 1, max: 2}", "args.lr: this is neither"),
        ("args.lr: [{log: [1, 2]}]", "args.lr: a choice is text"),
        ("args.lr: [1], args.--lr: [2]", "args.lr: it is given twice."),
        ("args.lr: [1e-3, 0.001]", "args.lr: '0.001' is listed twice."),
        ("args.lr: [fast]", "sweep.over.args.lr: 'fast' will not do."),
        ("args.lr: {log: [0, 1]}", "args.lr: a log range cannot reach 0."),
        ("args.lr: {log: [2, 1]}", "args.lr: a range goes from a lower"),
        ("args.lr: {log: [1, 2, 3]}", "args.lr: a range is two numbers"),
        ("args.lr: {linear: [nan, 1]}", "args.lr: a range is two numbers"),
        ("args.lr: {linear: [-1, 1]}", "args.lr: -1.0 is too small."),
        ("args.seed: {int: [1, 2.5]}", "args.seed: an int range has whole numbers"),
        ("args.batch_size: {log: [8, 64]}", "takes a whole number. List its choices, or write an int range."),
        ("args.optimizer: {int: [1, 2]}", "takes text. List its choices."),
        ("args.optimiser: [adam]", "args.optimiser: the built-in trainer has no such flag. Did you mean"),
        ("args.dropout: {linear: [0, 0.5]}", "args.dropout: this is for the kind estimator"),
        ("args.kind: [ssd]", "args.kind: all trials of a sweep share this."),
        ("args.finetune: [runs/a]", "args.finetune: a sweep sends one checkpoint."),
        ("args.task_index: [1]", "args.task_index: tfherd sets this"),
        ("env.CUDA_VISIBLE_DEVICES: [0, 1]", "env.CUDA_VISIBLE_DEVICES: tfherd sets"),
        ("env.TF_CONFIG: [a]", "env.TF_CONFIG: tfherd sets"),
        ("env.A B: [a]", "cannot name a variable."),
        ('env.A: ["\\0"]', "env.A: cannot hold a NUL"),
    ],
)
def test_a_bad_key_of_over_is_named(over, message):
    assert message in refusal(load, over)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (["sweep.trials=2001"], "--set sweep.trials: '2001' will not do. Write at most 2000."),
        (["sweep.trials=", "sweep.over.env.A={int: [1, 2]}"], "sweep.trials: missing."),
        (["sweep.trials=", *(f"sweep.over.env.A{n}=1,2" for n in range(10))], "more than 2,000 trials"),
        (["sweep.minimize="], "sweep: name the score"),
        (["sweep.maximise=x"], "--set sweep.maximise: unknown name. Did you mean maximize?"),
        (["sweep.args.lr=1"], "--set sweep.args.lr: unknown name. Indent it under over."),
        (["sweep.maximize=val_acc"], "the kind classifier has no score val_acc. Did you mean val_accuracy?"),
        (["sweep.over.args.lr=[1"], "--set sweep.over.args.lr: write as in"),
        (["sweep.over=1"], "--set sweep.over: write as in"),
        (["args.lr=5"], "--set args.lr: the sweep varies this. Write --set sweep.over.args.lr=VALUE."),
        (["name=" + "n" * 89], "name: its trials' names would be too long."),
        (["workers=1025"], "Write at most 1024."),
        (["workers=2", "sweep.over.args.issync=true,false"], "all trials of a sweep share this."),
        (
            ["gpus_per_worker=2", "sweep.over.args.batch_size=1,8"],
            "args.batch_size: a worker's batch is split",
        ),
        (["args.mode=testing"], "no trial would train."),
        (["on_end=TO=me mail"], "--set on_end: no shell runs it"),
    ],
)
def test_a_bad_sweep_is_refused(changes, message):
    assert message in refusal(load, "args.lr: [1, 2]", *changes)


def test_a_sweep_goes_one_way():
    assert "both given" in refusal(lambda: load("args.lr: [1]", rest="maximize: a, minimize: b"))


def test_set_changes_adds_and_removes_keys_of_the_sweep():
    changes = ["over.args.lr={log: [0.1, 1]}", "over.args.seed=", "over.env.A=x, y", "maximize=accuracy"]
    job = load("args: {lr: [1], seed: [1]}", "sweep.trials=40", *(f"sweep.{each}" for each in changes))
    assert job.sweep.over == {"args.lr": {"log": [0.1, 1]}, "env.A": ["x", "y"]}
    assert (job.sweep.trials, job.sweep.direction, job.sweep.metric) == (40, "maximize", "accuracy")
    assert load("args.lr: [1]", "sweep=", "args.lr=2").sweep is None


def test_choices_count_wherever_args_do():
    assert "has no data" in refusal(lambda: load("args.x: ['{{ data_dir }}/a']", job=SCRIPT))
    job = load("args.model_fn: ['m:a', 'n:b']", job="code: .\nargs: {kind: keras, input_fn: 'm:f'}\n")
    Path("m.py").touch()
    assert "has no n.py" in refusal(job_file.check_folders, job, Path("job.yml"))


def test_what_was_probably_meant_otherwise_is_warned_of(monkeypatch):
    said = []
    monkeypatch.setattr(events, "warn", said.append)
    load("args.lr: [1, 2]", rest="maximize: val_loss, trials: 3")
    assert "only 2 different trials" in said[0]
    assert "Did you mean minimize?" in said[1]


@pytest.mark.parametrize(
    ("text", "setting"), [("1e-3", 0.001), ("16", 16), ("007", "007"), ("1.10", "1.10"), ("nan", "nan")]
)
def test_a_trials_job_has_the_choice_as_it_was_typed(text, setting):
    job = load("env.A: [1e-3, 16, 007, 1.1, 1.10, nan], args.x: {int: [1, 9]}", job=SCRIPT + "on_end: mail\n")
    assert repr(sweep_space.setting(job.sweep.over["env.A"], text)) == repr(setting)
    trial = job_file._of_trial(job, "s-trial-001", {"env.A": setting, "args.x": 3})
    assert (trial.name, trial.env, trial.args) == ("s-trial-001", {"A": text}, {"x": "3"})
    assert (trial.sweep, trial.on_end, job.env) == (None, [], {})
