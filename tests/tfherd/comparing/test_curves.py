import math
import struct

from tensorboard.compat.proto.event_pb2 import Event

from launcher._keeper.script_progress import Traces
from tests.tfherd.comparing import fetched
from tfherd._comparing import curves, picture, ranking, runs
from tfherd._data.records import _framed


def read(model) -> dict[str, dict[int, float]]:
    return {
        name: {each.step: each.value for each in curve.points} for name, curve in curves.read(model).items()
    }


def test_each_curve_has_the_name_and_last_value_that_the_keeper_records(tmp_path):
    model = tmp_path / "model"
    for number, folder in enumerate([".", "train", "validation", "logs/eval_x", "a-test", "interval"]):
        path = fetched.events(model / folder, **{f"tag{number}": {1: 9, 2: number}})
    tensors = {
        "packed": {"tensor": {"dtype": 1, "tensor_content": struct.pack("<f", 0.5)}},
        "double": {"tensor": {"dtype": 2, "double_val": [0.25]}},
        "list": {"tensor": {"dtype": 1, "float_val": [1, 2], "tensor_shape": {"dim": [{"size": 2}]}}},
        "other": {
            "tensor": {"dtype": 1, "float_val": [0]},
            "metadata": {"plugin_data": {"plugin_name": "x"}},
        },
    }
    event = Event(step=3, summary={"value": [{"tag": tag, **value} for tag, value in tensors.items()]})
    path.write_bytes(path.read_bytes() + _framed(event.SerializeToString()))
    fetched.lines(tmp_path, score={1: 0.1, 2: 0.2})
    last = {name: curve.points[-1].value for name, curve in curves.read(model).items()}
    assert last == Traces(model).progress(is_last=True)["metrics"]
    assert {*last} == {
        "tag0",
        "tag1",
        "val_tag2",
        "val_tag3",
        "val_tag4",
        "tag5",
        "packed",
        "double",
        "score",
    }


def test_a_restart_replaces_the_points_past_its_checkpoint(tmp_path):
    fetched.events(tmp_path / "model", 1, loss={10: 3, 20: 2, 30: 1})
    fetched.events(tmp_path / "model", 2, loss={20: 4})
    assert read(tmp_path / "model") == {"loss": {10: 3, 20: 4}}


def test_what_is_damaged_cut_off_or_not_finite_is_passed_over(tmp_path):
    path = fetched.events(tmp_path, loss={1: 3, 2: math.nan}, never={1: math.inf})
    path.write_bytes(path.read_bytes() + _framed(b"\xff\xff"))
    fetched.events(tmp_path, loss={3: 1, 4: 0})
    path.write_bytes(path.read_bytes()[:-5])
    (tmp_path / "events.out.tfevents.2").write_bytes(b"\xff" * 100)
    assert read(tmp_path) == {"loss": {1: 3, 3: 1}}


def drawn(folder):
    return picture.figure(ranking.compare(runs.named([], folder)))


def test_of_many_runs_the_leading_ones_are_named_and_the_best_stands_out(tmp_path):
    trials = [("succeeded", number / 20, {"args.lr": number}) for number in range(1, 21)]
    for folder, trial in zip(
        fetched.sweep(tmp_path, "s", trials, 20, maximize="val_f1"), trials, strict=True
    ):
        fetched.events(folder / "model/validation", f1={1: 0, 2: trial[1]})
        fetched.events(folder / "model/train", loss={1: 1}, examples_per_second={1: 1})
    figure = drawn(tmp_path)
    assert [axes.get_title() for axes in figure.axes] == ["val_f1 (higher is better)", "loss"]
    labels = [text.get_text() for text in figure.legends[0].get_texts()]
    assert (labels[0].split(), labels[5:]) == (["s-trial-020", "1", "best", "lr=20"], ["15 other runs"])
    best, *others = figure.axes[0].lines
    assert (list(best.get_ydata()), len(others)) == ([0, 1], 19)
    assert all(
        best.get_linewidth() > 2 * line.get_linewidth() and best.zorder > line.zorder for line in others
    )


def test_a_run_that_diverges_does_not_flatten_the_others_and_a_poor_one_still_shows(tmp_path):
    losses = {"good": {1: 2, 2: 1}, "poor": {1: 30, 2: 25}, "wild": {1: 2, 2: 1e30}}
    for name, loss in losses.items():
        fetched.lines(fetched.run(tmp_path, name), loss=loss)
    low, high = drawn(tmp_path).axes[0].get_ylim()
    assert 0 < low < 1 < 30 < high < 100
