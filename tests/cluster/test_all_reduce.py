"""MultiWorkerMirroredStrategy with no ps, by the scripts in examples/all_reduce."""

import pytest

from tests.cluster.laptop import ROOT
from tests.lab.cache import preinstall
from tests.trainer.harness import run_script


@pytest.mark.parametrize(
    ("runtime", "script", "flag", "length", "prefix"),
    [
        ("tf1.14", "with_estimator.py", "steps", 100, "model.ckpt"),
        ("tf2.15", "with_keras.py", "epochs", 1, "epoch"),
    ],
)
def test_both_workers_data_shapes_the_weights_and_both_resume_from_the_chiefs(
    laptop, runtime, script, flag, length, prefix
):
    laptop.inventory(ps=[], workers=["node1", "node2"])
    for host in ("node1", "node2"):
        preinstall(laptop.lab[host].disk, runtime)
    laptop.job(
        runtime=runtime,
        code=str(ROOT / "examples/all_reduce"),
        command=["python", script, "--model_dir={{ model_dir }}"],
        cluster="tf_config",
        restarts=0,
    )
    for end in (length, 2 * length):
        laptop.tfherd("deploy", "--set", f"args.{flag}={end}")
        assert [task["exit_code"] for task in laptop.record()["tasks"]] == [0, 0]

    # Only node2's rows say anything of the second weight.
    newest, kernel = run_script("read_kernel.py", laptop.results / "model")
    assert (newest, kernel) == (f"{prefix}-{2 * length}", pytest.approx([1, 2], abs=1e-3))
    assert f"the chief's {prefix}-{length} is read from a copy" in laptop.log("worker-1")
    assert laptop.leftovers() == {}
