"""From a folder of pictures to a tested model, and on to a fine-tuned one, over SSH."""

import json
import shutil

from PIL import Image

from tests.cluster import jobs, nvidia_smi
from tests.cluster.laptop import BIN, ROOT, eventually
from tests.cluster.nvidia_smi import Card
from tests.tfherd.builders import job
from tfherd._pretrained import converted

COLOURS = {"moss": (40, 160, 60), "rust": (200, 60, 10), "sky": (90, 140, 250)}
ARGS = {"net": "own_nets:linear", "lr": 0.05, "batch_size": 4, "max_steps": 12, "steps_to_val": 4}


def prepare(laptop, out, names):
    for name in names:
        (laptop.folder / f"{out} pictures" / name).mkdir(parents=True)
        for number in range(10):
            picture = Image.new("RGB", (20 + number, 20), COLOURS[name])
            picture.save(laptop.folder / f"{out} pictures" / name / f"{number}.jpg")
    laptop.run([BIN / "tfherd", "prepare", "images", f"{out} pictures", out, "--size=4"])
    laptop.write("code/own_nets.py", (ROOT / "tests/scripts/own_nets.py").read_text())


def test_pictures_are_trained_on_evaluated_and_labelled_even_after_clean(laptop):
    prepare(laptop, "data", COLOURS)
    laptop.job(code="code", data="data", args={**ARGS, "debug": True})
    assert "Deploy it first" in laptop.tfherd("evaluate", code=1).err
    laptop.tfherd("deploy")
    opening = (
        "import sys; from tensorflow.python import debug; print(debug.DebugDumpDir(sys.argv[1]).nodes())"
    )
    dump = laptop.results / "model/debug/step-12"
    assert "linear/head/MatMul" in laptop.run([BIN / "tfherd", "python", "-c", opening, dump]).out

    on_the_host = json.loads(laptop.tfherd("evaluate", "--json").out)
    assert (on_the_host["split"], on_the_host["examples"], on_the_host["top1"]) == ("test", 3, 1)
    assert on_the_host["checkpoint"] == "best/model.ckpt-12"
    assert (laptop.results / "evaluation/confusion.png").is_file()

    laptop.write("{{ not }} a picture.png", "text")
    files = ["data pictures/sky/3.jpg", "{{ not }} a picture.png", "data pictures/rust"]
    labelled = laptop.tfherd("predict", *files, code=1)
    assert "{{ not }} a picture.png: not a picture" in labelled.err
    assert labelled.out.splitlines()[1].split()[:3] == ["data", "pictures/sky/3.jpg", "sky"]
    predictions = json.loads((laptop.results / "predictions.json").read_text())["predictions"]
    assert [each["name"] for each in predictions] == ["sky"] + ["rust"] * 10

    laptop.tfherd("clean")
    laptop.lab["node2"].power_off()
    assert "top-1 100.00%" in laptop.tfherd("deploy", "--set=args.mode=testing").out
    after_clean = json.loads((laptop.results / "evaluation/evaluation.json").read_text())
    assert after_clean["loss"] == on_the_host["loss"]
    assert not list(laptop.run_folder("node1").glob("data/*/train.tfrecords"))
    assert not list(laptop.run_folder("node1").glob("errands/*"))
    eventually(lambda: not laptop.lab["node1"].processes())


def test_a_run_folder_is_shipped_for_finetuning_and_a_resume_no_longer_needs_it(laptop):
    laptop.inventory(ps=["node2"], workers=["node1"])
    prepare(laptop, "three", COLOURS)
    prepare(laptop, "two", ["moss", "sky"])
    args = {**ARGS, "net": "own_nets:layers"}
    laptop.job(code="code", data="three", args=args)
    laptop.tfherd("deploy")
    shutil.move(laptop.results, laptop.folder / "an earlier run")

    laptop.job(code="code", data="two", args={**args, "finetune": "an earlier run", "max_steps": 2})
    said = laptop.tfherd("deploy", "--fresh").out
    assert "restored 4 of 6 variables from model.ckpt-12" in said
    assert "layers/head/kernel has shape [48, 3], and should be [48, 2]" in said
    assert laptop.record()["global_step"] == 2
    assert not (laptop.run_folder("node2") / "weights").exists()

    shutil.rmtree(laptop.folder / "an earlier run")
    said = laptop.tfherd("deploy", "--set=args.max_steps=3").out
    assert "Resuming from step 2" in said
    assert "Finetune" not in said
    assert "there is no checkpoint at an earlier run" in laptop.tfherd("deploy", "--fresh", code=1).err


def test_evaluate_takes_the_cpu_if_the_gpu_is_busy_and_leaves_the_job_running(laptop):
    laptop.inventory(ps=[], workers=["node1"])
    jobs.long(laptop, {"save_steps": 2, "steps_to_val": 10**6})
    laptop.tfherd("deploy", "--detach")
    eventually(lambda: laptop.on_host("node1", "model/checkpoint"))
    nvidia_smi.install(laptop.lab["node1"], Card(used=9000, computing=True))
    done = laptop.tfherd("evaluate")
    assert "with its CPU" in done.err
    assert "on 1,000 val examples" in done.out
    assert (laptop.status()["state"], laptop.status()["restarts"]) == ("running", 0)


def test_photos_are_learnt_from_pretrained_weights_whose_conventions_every_worker_keeps(laptop):
    converted.weights_for(job(args={"net": "mobilenetv2", "pretrained": "true"}), None)  # as `build` does
    prepare(laptop, "data", COLOURS)
    args = {"net": "mobilenetv2", "pretrained": True, "freeze": "backbone", "batch_size": 4, "max_steps": 6}
    laptop.job(data="data", args=args)
    first = laptop.tfherd("deploy")
    assert "from timm/mobilenetv2_100.ra_in1k@5afa125" in first.out + first.err
    assert "licence: apache-2.0" in laptop.log("worker-0")

    del args["pretrained"]
    laptop.job(data="data", args={**args, "max_steps": 8})
    laptop.tfherd("deploy")
    about = json.loads((laptop.results / "model/trainer.json").read_text())
    assert about["conventions"]["padding"] == "symmetric"
    assert "after 2 batches" in laptop.log("worker-1")
    host = next(task["host"] for task in laptop.record()["tasks"] if task["name"] == "worker-1")
    (script,) = laptop.run_folder(host).glob("hosts/*/frozen/worker-1.sh")
    assert json.dumps(about["conventions"]) in script.read_text()
