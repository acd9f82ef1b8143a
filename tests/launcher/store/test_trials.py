"""Which folders are a sweep's trials, and what is told of them."""

import json

from launcher._store import history, survey, trials
from tests.tfherd.builders import write


def begun(folder, record=None, **launch):
    history.begin(folder, {"id": "1", "launch": "a", **launch})
    if record is not None:
        write(folder, {"run.json": json.dumps({"id": "1", "launch": "a", "tasks": [], **record})})
    return folder


def test_a_run_that_is_merely_named_like_a_trial_is_none(tmp_path):
    begun(tmp_path / "lr-trial-001", {"trial": {"sweep": "lr", "sweep_id": "9"}}, sweep="lr")
    begun(tmp_path / "lr-trial-002", sweep="lr")  # its chief is elsewhere
    write(tmp_path / "lr-trial-003", {"data/0123456789abcdef/a": ""})  # evaluated after a clean
    begun(tmp_path / "lr-trial-004", {})
    begun(tmp_path / "lr-trial-005")
    write(tmp_path / "lr-trial-006", {"data/0123456789abcdef/a": ""})
    begun(tmp_path / "lr-trial-001-trial-001", sweep="lr-trial-001")
    listed = [f"lr-trial-00{number}" for number in range(1, 6)]
    assert list(trials.index(tmp_path / "lr", listed)) == listed[:3]


def test_weights_are_put_off_and_not_read_unless_they_have_been_fetched(tmp_path):
    curves = ["logs/worker-0.log", "model/eval/events.out.tfevents.1", "model/metrics.jsonl"]
    run = write(
        begun(tmp_path / "lr-trial-001", {}), dict.fromkeys([*curves, "model/w", "work/metrics.jsonl"], "x")
    )

    def named(purpose, key):
        files = survey.look(run, purpose)["histories"][0]["files"]
        return sorted(name for name, file in files.items() if file.get(key) and name[-1] != "/")

    assert (named("curves", "key"), named("curves", "is_put_off")) == (
        curves,
        ["model/w", "work/metrics.jsonl"],
    )
    assert named("events", "size") == curves[1:]
    (run / "collected").touch()
    assert "model/w" in named("curves", "key")


def test_a_trial_that_has_changed_since_it_was_judged_is_kept_and_the_next_is_removed(tmp_path):
    for name in ("lr-trial-001", "lr-trial-002"):
        write(begun(tmp_path / name, {}), {"model/w": name})
    key = survey.look(tmp_path / "lr-trial-002", "clean")["histories"][0]["files"]["model/w"]["key"]
    held = {"lr-trial-001": [key], "lr-trial-002": [key]}
    assert list(trials.remove(tmp_path / "lr", held, 'rm -r "$1"', str(tmp_path / "trash"))) == [
        "lr-trial-002"
    ]
    assert [path.name for path in tmp_path.iterdir()] == ["lr-trial-001"]
