from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from launcher._keeper import script_progress
from launcher._keeper.script_progress import Traces


def log(path, step, **scalars):
    path.parent.mkdir(exist_ok=True)
    values = [Summary.Value(tag=tag, simple_value=value) for tag, value in scalars.items()]
    with path.open("ab") as file:
        RecordWriter(file).write(
            Event(wall_time=1, step=step, summary=Summary(value=values)).SerializeToString()
        )


def test_events_give_step_and_scores_and_a_half_written_one_waits(tmp_path):
    traces, events = Traces(tmp_path), tmp_path / "events.out.tfevents.1.a"
    assert traces.progress(True) == {"global_step": 0, "metrics": {}}
    log(events, 300, loss=0.5, broken=float("nan"))
    log(tmp_path / "eval/events.out.tfevents.1.a", 200, accuracy=0.75)
    log(events, 400, loss=0.25)
    whole = events.read_bytes()
    events.write_bytes(whole[:-9])
    metrics = {"loss": 0.5, "val_accuracy": 0.75}
    assert traces.progress(True) == {"global_step": 300, "validated_step": 200, "metrics": metrics}
    events.write_bytes(whole)
    assert traces.progress(True)["metrics"]["loss"] == 0.25


def test_checkpoints_alone_give_the_step_and_rubbish_is_passed_over(tmp_path):
    (tmp_path / "checkpoint").write_text('model_checkpoint_path: "/elsewhere/model.ckpt-1200"\n')
    (tmp_path / "events.out.tfevents.2.a").write_bytes((3).to_bytes(12, "little") + b"\xff" * 50)
    assert Traces(tmp_path).progress()["global_step"] == 1200


def test_the_watched_score_has_a_curve_and_is_never_crowded_out(tmp_path):
    traces = Traces(tmp_path, "val_accuracy")
    log(tmp_path / "train/events.out.tfevents.1.a", 1, accuracy=1, **{f"layer{n}": n for n in range(60)})
    traces.progress(True)
    for began, step, value in ((1, 10, 0.25), (1, 20, 0.75), (2, 20, 0.5)):
        log(tmp_path / f"validation/events.out.tfevents.{began}.a", step, accuracy=value)
    assert traces.progress(True)["metrics"]["val_accuracy"] == 0.5
    assert traces.curve == [(10, 0.25), (20, 0.75), (20, 0.5)]


def test_a_long_history_is_read_in_its_order(tmp_path, monkeypatch):
    monkeypatch.setattr(script_progress, "_MOST_RECORDS_A_READ", 2)
    for step in range(1, 6):
        log(tmp_path / f"events.out.tfevents.{step // 4}.a", step, loss=1)
    traces = Traces(tmp_path, "loss")
    assert traces.progress()["global_step"] == 2
    traces.progress(True)
    assert [step for step, _ in traces.curve] == [1, 2, 3, 4, 5]


def test_lines_of_metrics_count_as_events_do(tmp_path):
    (tmp_path / "metrics.jsonl").write_text('{"step": 3, "val_f1": 0.5}\n{"step": 4, "loss": NaN}\n')
    traces = Traces(tmp_path, "loss")
    assert traces.progress() == {"global_step": 4, "validated_step": 3, "metrics": {"val_f1": 0.5}}
    assert str(traces.curve) == "[(4, nan)]"
