"""The laptop's side of own nets, fine-tuning, evaluate and predict."""

from dataclasses import replace

import pytest
from PIL import Image

from _tfherd_shared.nvidia import Gpu
from tests.tfherd import builders
from tests.tfherd.builders import VERSIONS, cluster, facts, job, refusal, write
from tfherd._data import unlabelled
from tfherd._hosts.facts import Claims, RunOnHost
from tfherd._job import job_file
from tfherd._planning import gpus, plan
from tfherd._report import model_results
from trainer._data.records import RecordFile


@pytest.mark.parametrize(
    ("net", "files", "problem"),
    [
        ("small.py:net", {"small.py": ""}, "Write module:function"),
        ("nets/small:net", {"nets/small.py": ""}, "Write module:function"),
        ("small:", {"small.py": ""}, "Write module:function"),
        ("nets.small:net", {"small.py": ""}, "has no nets/small.py"),
        ("small:net", {"small.py": "", "trainer.py": ""}, "would hide the built-in trainer"),
    ],
)
def test_a_net_that_cannot_be_imported_is_refused_on_the_laptop(tmp_path, net, files, problem):
    write(tmp_path / "code", files)
    path = write(tmp_path, {"job.yml": f"name: a\ncode: code\nargs:\n  net: '{net}'"}) / "job.yml"
    assert problem in refusal(lambda: job_file.check_folders(job_file.load(path), path))


def test_a_users_net_keeps_its_case():
    assert job(args={"net": "Nets.Small:myNet"}).args["net"] == "Nets.Small:myNet"


def test_finetune_is_relative_to_the_job_file_unless_it_is_on_the_hosts(tmp_path):
    path = write(tmp_path, {"jobs/a.yml": "name: a\nargs: {finetune: ../runs/b}"}) / "jobs/a.yml"
    assert job_file.load(path).finetune == tmp_path / "runs/b"
    on_hosts = job_file.load(path, ["args.finetune={{ data_dir }}/start"])
    assert on_hosts.finetune is None
    chief = builders.planned(on_hosts, cluster()).tasks[1]
    assert "--finetune=/home/ann/.tfherd/runs/a/data/data1/start" in chief.argv


@pytest.mark.parametrize("weights", ["abc/model.ckpt-7", None])
def test_only_the_chief_is_told_of_the_shipped_checkpoint_and_only_if_one_is(weights):
    hosts = cluster()
    found = {host: facts(host) for host in hosts.hosts}
    made = plan.make(job(args={"finetune": "runs/b"}), hosts, found, replace(VERSIONS, weights=weights))
    told = {task.name: word for task in made.tasks for word in task.argv if word.startswith("--finetune")}
    shipped = "--finetune=/home/ann/.tfherd/runs/digits/weights/abc/model.ckpt-7"
    assert told == ({"worker-0": shipped} if weights else {})


def test_a_worker_of_the_trainer_gets_all_its_gpus():
    made = builders.planned(
        job(gpus_per_worker=2), cluster(workers="a"), a={"gpus": tuple(map(Gpu, range(3)))}
    )
    assert made.tasks[1].env["CUDA_VISIBLE_DEVICES"] == "0,1"


@pytest.mark.parametrize(
    ("settings", "spare"),
    [
        ({}, [4]),
        ({"tfherd_share_gpus": True}, [4]),
        ({"tfherd_gpus": "0,5"}, [5]),
        ({"tfherd_gpus": "0,1,2,3", "tfherd_share_gpus": True}, []),
        ({"tfherd_gpus": "none"}, []),
    ],
)
def test_evaluate_takes_a_gpu_that_no_task_holds_or_else_the_cpu(settings, spare):
    cards = (Gpu(0), Gpu(1), Gpu(2, used_mebibytes=9000), Gpu(3, capability=(8, 0)), Gpu(4), Gpu(5))
    ours, others = (Claims(gpus=frozenset([index])) for index in (0, 1))
    found = facts(gpus=cards, run=RunOnHost(claims=ours), other_claims=others)
    assert gpus.spare(job(), cluster(a=settings).hosts["a"], found) == spare


def test_pictures_for_a_grey_model_are_made_grey_and_clutter_is_ignored(tmp_path):
    write(tmp_path / "in", {".DS_Store": "x", "notes.txt": "x"})
    Image.new("RGB", (9, 5), (255, 0, 0)).save(tmp_path / "in/red.png")
    files, skipped = unlabelled.write([tmp_path / "in", tmp_path / "gone.jpg"], tmp_path / "out", 3, 1)
    assert files == [str(tmp_path / "in/red.png")]
    assert [each["file"] for each in skipped] == [str(tmp_path / "in/notes.txt"), str(tmp_path / "gone.jpg")]
    assert b"\x09" + bytes([76] * 9) in RecordFile(tmp_path / "out")[0]


def test_of_very_many_classes_the_weakest_are_printed():
    classes = [
        {"name": f"c{n}", "examples": 100, "correct": 100 - n, "recall": 1 - n / 100, "precision": None}
        for n in range(100)
    ]
    results = {"checkpoint": "c", "examples": 1, "split": "test", "top1": 1, "top5": 1, "loss": 0}
    lines = model_results.evaluation({**results, "classes": classes}).splitlines()
    assert lines[1].split() == ["c99", "100", "1", "1.0%", "-"]
    assert lines[51] == "These are the 50 weakest of 100 classes."


@pytest.mark.parametrize(("typed", "meant"), [("Auto", "auto"), ("16", "16")])
def test_local_steps_is_a_number_or_auto(typed, meant):
    assert job(args={"local_steps": typed}).args["local_steps"] == meant


@pytest.mark.parametrize(
    ("args", "problem"),
    [
        ("local_steps: true", "Write a whole number, or auto"),
        ("local_steps: -1", "Write a whole number, or auto"),
        ("local_steps: 2.5", "Write a whole number, or auto"),
        ("local_steps: 8, issync: false", "Remove one"),
        ("local_steps: 8, kind: estimator", "this is for the kind"),
    ],
)
def test_local_steps_that_cannot_work_are_refused_on_the_laptop(tmp_path, args, problem):
    path = write(tmp_path, {"job.yml": f"name: a\nargs: {{{args}}}"}) / "job.yml"
    assert problem in refusal(job_file.load, path)
