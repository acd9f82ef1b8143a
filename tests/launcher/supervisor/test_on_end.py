import json
import select
import subprocess

import pytest

from launcher._store.run_folder import RunFolder
from launcher._supervisor import on_end

WORKER = {"name": "worker-0", "host": "gpu1", "state": "running"}
COPY = ".tfherd/keeper.json"


@pytest.fixture
def run(tmp_path, monkeypatch):
    run = RunFolder(tmp_path / "demo", "gpu1")
    run.frozen.mkdir(parents=True)
    (run.root / ".tfherd").mkdir()
    (run.frozen / "launch.json").write_text(json.dumps({"id": "first", "launch": "now"}))
    monkeypatch.chdir(tmp_path)
    return run


def end(run, command, files):
    for name, content in files.items():
        (run.root / name).write_text(content if isinstance(content, str) else json.dumps(content))
    (run.frozen / "on_end.command").write_text(command)
    on_end.run(run)


def record(state, launch="now", **more):
    return {"launch": launch, "state": state, "tasks": [WORKER], **more}


@pytest.mark.parametrize(
    "files",
    [
        {"run.json": record("stopped")},
        {"run.json": record("succeeded", "earlier"), COPY: record("stopped")},
        {"run.json": record("running"), COPY: record("stopped")},
        {"run.json": "", COPY: record("stopped")},
    ],
)
def test_command_reads_the_last_record_of_this_launch(run, capfd, files):
    end(run, "cat", files)
    assert json.loads(capfd.readouterr().out) == record("stopped")


@pytest.mark.parametrize(
    ("files", "tasks"),
    [
        ({"run.json": record("running")}, ["lost"]),
        ({COPY: record("queued", keeper="gpu1", chief=None, tasks=[])}, []),
        ({"run.json": record("succeeded", "earlier")}, []),
    ],
)
def test_run_whose_keeper_was_killed_is_told_as_failed(run, capfd, files, tasks):
    end(run, "cat", files)
    told = json.loads(capfd.readouterr().out)
    assert (told["state"], told["launch"]) == ("failed", "now")
    assert "keeper on gpu1 is gone" in told["fault"]["cause"]
    assert [task["state"] for task in told["tasks"]] == tasks


def test_failure_is_logged_even_if_a_long_record_was_not_read(run, capfd):
    long = record("succeeded", warnings=["x" * 500_000])
    end(run, "exit 7", {"run.json": long})
    assert capfd.readouterr().out == "on_end exited with code 7. The run's result stands.\n"
    assert json.loads(run.record.read_text()) == long


def test_what_is_sent_in_the_background_is_waited_for(run, capfd):
    end(run, "(sleep 0.2; echo sent) &", {})
    assert capfd.readouterr().out == "sent\n"


@pytest.mark.parametrize("ending", ["wait", "exit"])
def test_command_that_hangs_is_killed_with_its_children(run, capfd, monkeypatch, ending):
    monkeypatch.setattr(on_end, "TIME_LIMIT", 0.5)
    subprocess.run(["mkfifo", "held"], check=True)
    with subprocess.Popen(["cat", "held"], stdout=subprocess.PIPE) as reader:
        end(run, f"sleep 100 >held & {ending}", {})
        assert select.select([reader.stdout], [], [], 30)[0], "the child still holds the pipe"
    assert "was killed" in capfd.readouterr().out
