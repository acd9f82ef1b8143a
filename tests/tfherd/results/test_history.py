"""Which state of a run is later, whose it is, and where its files belong on the laptop."""

from dataclasses import replace

import pytest

from tests.tfherd.builders import cluster, facts, git, read, refusal, script_job, write
from tfherd._hosts.facts import RunOnHost
from tfherd._planning import inputs
from tfherd._results.history import folders, order, origin, placing
from tfherd._results.history.survey import File, History


def record(launches, run_id="one", state="succeeded", address="a", step=0, format=2):
    """Each letter is a launch. In format 1, later letters started later."""
    return {
        "id": run_id,
        "launch": launches[-1],
        **({"launches": list(launches)} if format == 2 else {}),
        "state": state,
        "started_at": ord(launches[-1]),
        "ended_at": 200 if state == "succeeded" else None,
        "global_step": step,
        "tasks": [{"name": "worker-0", "host": "always this name", "address": address}],
    }


@pytest.mark.parametrize(
    ("on_host", "here", "expected"),
    [
        pytest.param(record("ab"), record("ab"), "later", id="the same"),
        pytest.param(record("abc"), record("a"), "later", id="resumed twice"),
        pytest.param(record("ab", address="new"), record("a"), "later", id="resumed at another address"),
        pytest.param(record("a"), record("ab"), "earlier", id="a backup"),
        pytest.param(record("a", state="failed"), record("a"), "earlier", id="a backup of a live run"),
        pytest.param(record("ac"), record("ab"), "apart", id="a backup that was resumed"),
        pytest.param(record("a"), record("ab", "two"), "earlier", id="the former chief"),
        pytest.param(record("ab", "two"), record("a"), "apart", id="afresh"),
        pytest.param(record("b", format=1), record("a", format=1), "later", id="format 1, resumed"),
        pytest.param(record("bc"), record("a", format=1), "later", id="format 1, resumed and migrated"),
        pytest.param(record("a", format=1), record("b", format=1), "earlier", id="format 1, former chief"),
        pytest.param(
            record("c", format=1, address="b"), record("b", format=1), "apart", id="format 1, moved"
        ),
        pytest.param(
            record("c", format=1), record("b", format=1, step=9), "apart", id="format 1, lost model"
        ),
    ],
)
def test_a_hosts_copy_goes_in_place_only_if_it_is_later(tmp_path, on_host, here, expected):
    with folders.opened(tmp_path, "digits", here["id"], here, True) as results:
        folders.write_record(results, here)
        write(results.folder, {"model/w": "fetched before"})
    with folders.opened(tmp_path, "digits", on_host["id"], on_host, True) as results:
        is_in_place = (results.folder / "model/w").exists()
    outcome = "later" if is_in_place else "apart" if results.folder.name == "digits" else "earlier"
    assert outcome == expected
    assert "fetched before" in read(tmp_path).values()


def test_a_fetch_that_was_cut_off_counts_as_the_launch_that_it_was_bringing(tmp_path):
    with folders.opened(tmp_path, "digits", "one", record("ab"), True):
        pass
    with folders.opened(tmp_path, "digits", "one", record("a"), True) as results:
        assert results.folder.name == "digits.one"


def test_a_resume_keeps_its_id_and_a_branch_names_its_parent():
    chief = facts(run_id="one", run=RunOnHost(record("a", format=1)))
    resumed = order.of_a_resume(chief, "b", None)
    assert (resumed["id"], resumed["parent"], resumed["launches"]) == ("one", None, ["a", "b"])
    branched = order.of_a_resume(facts(run_id="", history=resumed), "c", "two")
    assert (branched["parent"], branched["continues"]) == ("one", ["one", "two"])
    assert order.of_a_resume(facts(run_id="two", history=branched), "d", None)["parent"] == "one"


def history(launch, folder="", has=None, tasks=("worker-1",), **files):
    names = ("model/w", "logs/worker-1.log", "logs/worker-2.log", "work/w")
    every = {name: File(1, 1, "key", **files) for name in names}
    return History(folder, "one", launch, has or {}, list(tasks), False, False, every)


@pytest.mark.parametrize(
    ("found", "on_the_chief", "is_present", "in_place"),
    [
        (history("b", has=record("ab")), True, True, ["model/w", "logs/worker-1.log"]),
        (history("b"), False, True, ["logs/worker-1.log"]),
        (history("a"), False, True, []),
        (history("b", has=record("a")), False, True, ["logs/worker-1.log"]),
        (history("a", has=record("a")), False, False, ["model/w", "logs/worker-1.log"]),
        (history("a", "earlier/one", tasks=()), True, False, ["logs/worker-1.log", "logs/worker-2.log"]),
    ],
    ids=["chief", "worker", "former worker", "former chief as worker", "former chief", "earlier, format 1"],
)
def test_only_the_chiefs_model_and_the_last_launchs_logs_go_in_place(
    found, on_the_chief, is_present, in_place
):
    place = placing.of(found, record("ab"), on_the_chief)
    assert (place.is_present, list(place.in_place)) == (is_present, in_place)


@pytest.mark.parametrize(("hosts", "in_place"), [(["x"], []), (["y"], ["logs/worker-2.log"])])
def test_a_candidates_log_of_an_earlier_placement_is_not_taken_for_the_present_one(hosts, in_place):
    tasks = [{"name": "worker-1", "host": "z"}, {"name": "worker-2", "host": "y"}]
    present = record("ab") | {"keeper": "z", "chief": "z", "tasks": tasks}
    for scripts_left in ((), ("worker-1",)):
        place = placing.of(replace(history("b", tasks=scripts_left), hosts=hosts), present, False)
        assert list(place.in_place) == in_place


@pytest.mark.parametrize(
    ("name", "about", "expected"),
    [
        ("model/w", {"generation": "first"}, True),
        ("model/w", {"generation": "second"}, False),
        ("model/w", {"generation": "first", "changed_after_the_end": True}, False),
        ("logs/worker-1.log", {}, False),
    ],
)
def test_a_file_here_is_replaced_only_by_one_that_a_task_wrote_over_it(name, about, expected):
    assert placing.was_written_over(name, history("c", **about), {"model/w": "first"}) == expected


def test_an_origin_outlasts_commits_and_clones_but_not_another_job_file_or_project(tmp_path):
    ours, theirs = (write(tmp_path / name, {"jobs/a b.yml": name}) for name in ("ours", "theirs"))
    uncommitted = origin.of(ours / "jobs/a b.yml")
    for folder in (ours, theirs):
        for words in (["init"], ["add", "."], ["commit", "-m", "Begin"]):
            git(folder, *words)
    first = origin.of(ours / "jobs/a b.yml")
    git(ours, "commit", "--allow-empty", "-m", "More")
    git(tmp_path, "clone", "ours", "clone")
    assert first["path_in_repository"] == "jobs/a b.yml"
    assert origin.is_same(first, uncommitted)
    assert origin.is_same(first, origin.of(tmp_path / "clone/jobs/a b.yml"))
    assert not origin.is_same(first, origin.of(ours / "jobs/other.yml"))
    assert not origin.is_same(first, origin.of(theirs / "jobs/a b.yml"))


def test_another_origin_is_refused_only_if_job_code_or_data_differ():
    def claim(path, hosts=None, code="code", **keys):
        return origin.claim(
            {"path": path}, inputs.describe(script_job(**keys), hosts or cluster(), code, None)
        )

    theirs = {"a": {}, "b": claim("/theirs")}
    origin.refuse_another("digits", claim("/ours", cluster("", "c", c={"tfherd_env": {"A": "1"}})), theirs)
    origin.refuse_another("digits", claim("/theirs", code="other"), theirs)
    said = refusal(origin.refuse_another, "digits", claim("/ours", code="other", restarts=0), theirs)
    assert said.startswith("b: the run digits came from another project, with other job and code")


def test_the_commit_is_recorded_and_is_dirty_with_a_change_or_a_new_file_that_is_shipped(tmp_path):
    def found(*shipped):
        return origin.commit_of(tmp_path / "job.yml", tmp_path / "code", shipped)

    write(tmp_path, {"job.yml": "name: a", "code/train.py": ""})
    assert found() is None
    for words in (["init"], ["add", "."], ["commit", "-m", "First"]):
        git(tmp_path, *words)
    write(tmp_path, {"runs/a/run.json": "", "code/new.py": ""})
    assert (len(found()["commit"]), found("train.py")["dirty"], found("new.py")["dirty"]) == (40, False, True)
    write(tmp_path, {"job.yml": "name: b"})
    assert found()["dirty"]


def test_a_chief_that_never_heard_of_the_end_is_no_earlier_than_its_keeper():
    ended, stale = record("ab"), record("ab", state="failed")
    place = placing.of(history("b", has=stale), ended, True)
    assert order.continues(place.record, ended)
    assert not order.continues(stale, ended)
