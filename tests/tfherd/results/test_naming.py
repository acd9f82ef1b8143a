"""The job that a run's name stands for, and the folder that a sweep's does."""

import json

import pytest

from tests.tfherd.builders import refusal, write
from tfherd._job import job_file
from tfherd._results import best_trial, checkpoint_choice, recorded_job, resume_from
from tfherd._results.history import origin

JOB = "name: lr\ncode: code\nargs: {batch_size: 8}\nenv: {TOKEN: secret}\n"


def deployed(folder, text=JOB, *settings):
    path = write(folder, {"job.yml": text, "code/a.py": ""}) / "job.yml"
    job = job_file.load(path, settings)
    dumped = job.model_dump(mode="json") | {"env": dict.fromkeys(job.env, "(not recorded)")}
    return job, {"name": job.name, "origin": origin.of(path), "job": dumped}


def test_a_run_gets_its_own_args_and_its_job_files_env(tmp_path):
    job, record = deployed(tmp_path, JOB, "name=other", "args.batch_size=4")
    rebuilt = recorded_job.of(record, "other", {}, [])
    assert (rebuilt.job.model_dump(), rebuilt.file) == (job.model_dump(), tmp_path / "job.yml")


@pytest.mark.parametrize("now", ["", "name: another\ncommand: sh\nenv: {TOKEN: anothers}"])
def test_without_its_job_file_a_run_has_only_the_env_that_is_set(tmp_path, now):
    _, record = deployed(tmp_path)
    write(tmp_path, {"job.yml": now})
    rebuilt = recorded_job.of(record, "lr", {}, [])
    assert (rebuilt.file, rebuilt.job.env, rebuilt.unknown_env) == (None, {}, ["TOKEN"])
    assert recorded_job.of(record, "lr", {}, ["env.TOKEN=given"]).job.env == {"TOKEN": "given"}
    assert "batch_size" in refusal(recorded_job.of, record, "lr", {}, ["args.batch_size=many"])


def test_a_trial_has_its_settings_unless_they_are_set_otherwise(tmp_path):
    sweep = "sweep: {over: {args.lr: [0.1, 0.2], env.SEED: ['007', '008']}, maximize: val_accuracy}"
    _, record = deployed(tmp_path, JOB + sweep)
    job = recorded_job.of(record, "lr-trial-002", {"args.lr": 0.2, "env.SEED": "007"}, ["args.lr=0.5"]).job
    assert (job.name, job.sweep, job.args["lr"]) == ("lr-trial-002", None, "0.5")
    assert job.env == {"TOKEN": "secret", "SEED": "007"}


def fetched(runs, best):
    def trial(sweep_id):
        return json.dumps({"name": "lr-trial-002", "trial": {"sweep_id": sweep_id}})

    sweep = json.dumps({"name": "lr", "id": "old", "sweep": {"best": best}})
    files = {
        "lr.old/run.json": sweep,
        "lr-trial-002/run.json": trial("new"),
        "lr-trial-002.x/run.json": trial("old"),
    }
    return write(runs, files) / "lr.old"


def test_a_sweeps_folder_stands_for_its_own_best_trial_and_not_a_later_sweeps(tmp_path):
    assert best_trial.folder_for(fetched(tmp_path, "lr-trial-002"), "it") == tmp_path / "lr-trial-002.x"
    assert "tfherd fetch lr`" in refusal(best_trial.folder_for, fetched(tmp_path, None), "it")


def test_a_trial_without_its_weights_says_how_to_get_them(tmp_path):
    sweep = fetched(tmp_path, "lr-trial-002")
    assert "tfherd fetch lr-trial-002`" in refusal(checkpoint_choice.find, sweep, "--checkpoint")
    assert "tfherd fetch lr-trial-002`" in refusal(resume_from.find_resume_point, sweep)


def test_a_sweeps_folder_links_to_a_trials_export_only_while_that_trial_is_the_best(tmp_path):
    write(tmp_path, {"lr/export/own": "", "lr-trial-001/export/model.pb": "first"})
    best_trial.link(tmp_path / "lr", tmp_path / "lr-trial-001/export")
    best_trial.drop_links_to_others(tmp_path / "lr", "lr-trial-001")
    assert (tmp_path / "lr/export/model.pb").read_text() == "first"
    best_trial.drop_links_to_others(tmp_path / "lr", "lr-trial-002")
    assert [path.name for path in (tmp_path / "lr").iterdir()] == ["export.earlier"]
    assert (tmp_path / "lr-trial-001/export/model.pb").exists()
