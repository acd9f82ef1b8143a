import pytest
from typer.testing import CliRunner

from tests.tfherd.builders import write
from tfherd._base import events
from tfherd._cli import commands
from tfherd._cli.main import app
from tfherd._cli.playbook import Outcome


@pytest.fixture
def played(tmp_path, monkeypatch):
    """Each playbook's job and Ansible's options. It fails for `kept`, and is cut off at `cut`."""
    calls = []

    def run(name, given, flags):
        calls.append((str(given.job), given.for_ansible))
        if name != "clean":
            events.emit(events.Event("submitted", "n", "job.yml"))
        return Outcome(code=2 * (given.job.name == "kept"), signal=2 * (given.job.name == "cut"))

    monkeypatch.chdir(write(tmp_path, {"job.yml": "name: n", "hosts.ini": "[workers]\na"}))
    monkeypatch.setattr(commands, "_run", run)
    return calls


@pytest.mark.parametrize(
    ("line", "code", "cleaned", "said"),
    [
        ("a job.yml a", 0, ["a", "job.yml"], ""),
        ("a kept b", 1, ["a", "kept", "b"], "Not cleaned: kept."),
        ("a cut b", 130, ["a", "cut"], "Cut off"),
        ("job.yml hosts.ini --force", 1, [], "Put -i before an inventory"),
        ("job.yml name=m", 1, [], "--set before each setting"),
        ("-- --limit a", 1, [], "Name the runs"),
    ],
)
def test_clean_takes_several_runs(played, line, code, cleaned, said):
    done = CliRunner().invoke(app, ["clean", *line.split()])
    assert (done.exit_code, [job for job, _ in played]) == (code, cleaned)
    assert said in done.output


def test_each_clean_gets_ansibles_options(played):
    CliRunner().invoke(app, ["clean", "a", "b", "--", "--limit", "c"])
    assert played == [("a", ["--limit", "c"]), ("b", ["--limit", "c"])]


def test_the_way_back_to_a_queued_run_keeps_it_waiting(played):
    lines = (
        CliRunner().invoke(app, ["deploy", "job.yml", "--wait", "--detach", "--", "-k"]).output.splitlines()
    )
    assert lines[-2].endswith(" deploy job.yml --wait -- -k")
    assert lines[-1].endswith(" stop job.yml -- -k")
    assert "deploy" not in CliRunner().invoke(app, ["wait", "cut"]).output
