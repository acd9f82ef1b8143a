"""`callbacks_fn`, against Keras's own `fit`."""

import csv
import json

import numpy as np
import pytest

from tests.trainer.harness import CHIEF, run_script

FLAGS = {
    "kind": "keras",
    "epochs": 20,
    **{
        f"{flag}_fn": f"tests.scripts.own_callbacks:{name}"
        for flag, name in (("model", "model"), ("input", "batches"), ("callbacks", "usual"))
    },
}


@pytest.fixture(scope="module")
def by_fit(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fit")
    run_script("own_callbacks.py", folder)
    return folder


def diary(folder):
    return [json.loads(line) for line in (folder / "diary.jsonl").read_text().splitlines()]


def table(folder, *columns):
    rows = csv.DictReader((folder / "log.csv").read_text().splitlines())
    return np.array([[float(row[name]) for name in columns or row] for row in rows])


def assert_it_ends_as_fit_does(run, by_fit, *columns):
    np.testing.assert_allclose(table(run.model_dir, *columns), table(by_fit, *columns), rtol=1e-4)
    saved = [{path.name for path in folder.glob("epoch-*.h5")} for folder in (run.model_dir, by_fit)]
    assert saved[0] == saved[1]
    np.testing.assert_allclose(
        run.results.values["head/kernel"][:, 0], list(diary(by_fit)[-1][2].values()), atol=1e-5
    )
    assert run.results.global_step == 6 * len(table(by_fit)) == run.progress()["max_steps"]
    assert "a callback has asked" in run.progress()["stopped_early"]


def test_the_comparison_has_a_cut_of_the_rate_and_an_early_stop(by_fit):
    rates = table(by_fit, "lr")[:, 0]
    assert 4 < len(rates) < 20
    assert {round(each, 3) for each in rates[1:] / rates[:-1]} == {0.9, 0.45}


@pytest.mark.parametrize(
    "cluster", [{"batch_size": 8}, {"ps": 1, "workers": 2, "batch_size": 4}], ids=["alone", "sync"]
)
def test_every_hook_gets_what_fit_gives_it(new_run, by_fit, cluster):
    run = new_run(**FLAGS, **cluster).complete()
    ours, theirs = diary(run.model_dir), diary(by_fit)
    assert [each[:2] for each in ours] == [each[:2] for each in theirs]
    assert ours[0] == theirs[0]
    for one, other in zip(ours[1:], theirs[1:], strict=True):
        assert one[2] == pytest.approx(other[2], rel=1e-4)
    assert_it_ends_as_fit_does(run, by_fit)
    assert b"epoch_val_precision" in next(run.model_dir.glob("board/events*")).read_bytes()


def test_a_changed_rate_reaches_workers_with_their_own_copies(new_run, by_fit):
    run = new_run(ps=1, workers=2, batch_size=4, local_steps=1, **FLAGS).complete()
    assert_it_ends_as_fit_does(run, by_fit, "lr", "val_loss")


@pytest.mark.parametrize("steps_before_the_end", [9, 12], ids=["within an epoch", "at its end"])
def test_keras_own_callbacks_keep_their_state_over_a_restart(new_run, by_fit, steps_before_the_end):
    lines = [number for number, entry in enumerate(diary(by_fit), 1) if entry[0] == "batch"]
    with new_run(batch_size=8, **FLAGS) as stopped:
        (stopped.folder / CHIEF).mkdir()
        (stopped.folder / CHIEF / f"stop-at-line-{lines[-1 - steps_before_the_end]}").touch()
        stopped.start()
        assert stopped.exit_code() == 143
    resumed = new_run(after=stopped, batch_size=8, **FLAGS).complete()
    assert_it_ends_as_fit_does(resumed, by_fit, "epoch", "lr", "loss", "acc", "val_loss")


def test_they_work_on_2_15(new_run, by_fit):
    run = new_run(runtime="tf2.15", ps=1, batch_size=8, **FLAGS).complete()
    columns = ("lr", "loss", "val_loss")
    np.testing.assert_allclose(table(run.model_dir, *columns), table(by_fit, *columns), rtol=1e-4)


def test_a_fault_in_a_callback_is_named(new_run):
    run = new_run(batch_size=8, **FLAGS | {"callbacks_fn": "tests.scripts.own_callbacks:failing"})
    assert "A callback failed in on_epoch_end: KeyError: 'val_f1'" in run.refusal()
