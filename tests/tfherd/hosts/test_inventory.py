import pytest

from tests.tfherd.builders import cluster, refusal
from tfherd._base import events
from tfherd._hosts import inventory


def test_hosts_keep_the_order_in_which_groups_list_them():
    found = cluster(ps="z a", workers="node2 node10 node1")
    assert (found.ps, found.workers, found.chief) == (["z", "a"], ["node2", "node10", "node1"], "node2")


def test_a_host_appears_once_for_each_of_its_workers():
    assert cluster(a={"tfherd_workers": "2"}).workers == ["a", "a", "b"]


def test_worker_is_another_name_for_workers():
    found = inventory.read("hosts.ini", {"workers": ["a"], "worker": ["b", "a"]}, {"a": {}, "b": {}})
    assert found.workers == ["a", "b"]


def test_a_host_in_no_group_is_kept_but_has_no_task():
    found = cluster(spare={})
    assert (list(found.hosts), found.task_hosts) == (["a", "b", "spare"], ["a", "b"])


@pytest.mark.parametrize(
    ("written", "ids"),
    [
        ("0,1", [0, 1]),
        ("0, 1", [0, 1]),
        (0, [0]),
        ([1, 0], [1, 0]),
        ((0, 1), [0, 1]),
        (["0", "10"], [0, 10]),
        ("none", []),
        (None, []),
        (False, []),
        ("Auto", "auto"),
    ],
)
def test_gpu_ids_may_be_written_in_many_ways(written, ids):
    assert cluster(a={"tfherd_gpus": written}).hosts["a"].settings.gpus == ids


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("tfherd_worker", 2, "unknown name. Did you mean tfherd_workers?"),
        ("tfheard_gpus", 0, "unknown name. Did you mean tfherd_gpus?"),
        ("tf_herd_gpus", 0, "unknown name. Did you mean tfherd_gpus?"),
        ("tfheard_share_gpus", True, "unknown name. Did you mean tfherd_share_gpus?"),
        ("tfherd_shared_gpus", True, "unknown name. Did you mean tfherd_share_gpus?"),
        ("tfherd_share_gpus", "maybe", "'maybe' will not do. Write true or false."),
        ("tfherd_workers", True, "true will not do. Write a whole number."),
        ("tfherd_workers", 0, "0 will not do. Write at least 1."),
        ("tfherd_workers", "two", "'two' will not do. Write a whole number."),
        ("tfherd_gpus", "0.1", "'0.1' will not do."),
        ("tfherd_gpus", -1, "'-1' will not do."),
        ("tfherd_port", 70000, "70000 will not do. Write at most 65535."),
        ("tfherd_address", "a.example.org:2222", "'a.example.org:2222' will not do."),
        ("tfherd_home", "/", "'/' will not do."),
        ("tfherd_home", None, "an empty value will not do."),
    ],
)
def test_a_bad_variable_is_named_with_its_file_and_host(variable, value, message):
    assert refusal(cluster, b={variable: value}).startswith(f"hosts.ini: b: {variable}: {message}")


def test_problems_of_all_hosts_are_told_at_once():
    lines = refusal(cluster, a={"tfherd_gpu": 0}, b={"tfherd_port": 1}).splitlines()
    assert [line.split(": ")[1] for line in lines] == ["a", "b"]


def test_the_roles_own_variables_are_no_misspellings():
    found = inventory.read("hosts.ini", {"workers": ["a"]}, {"a": {"tfherd_job": "x"}}, ["tfherd_job"])
    assert found.workers == ["a"]


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        ({"ps": ["a"], "workers": []}, "the group workers has no hosts"),
        ({"all": ["a"], "wrokers": ["a"]}, "(groups found: wrokers). Rename wrokers to workers."),
        ({"gpu": ["a"]}, "Add at least one."),
        ({"PS": ["a"], "workers": ["a"]}, "Rename PS to ps."),
        ({"workers": ["a", "b"], "evaluator": ["b"]}, "its group may hold only a."),
    ],
)
def test_bad_groups_are_named_with_their_file(groups, message):
    said = refusal(inventory.read, "hosts.ini", groups, {"a": {}, "b": {}})
    assert said.startswith("hosts.ini: ")
    assert message in said


def test_a_host_name_that_is_no_folder_name_is_refused():
    assert "Rename it" in refusal(cluster, workers="../a")


def test_1024_tasks_are_allowed():
    assert len(cluster(a={"tfherd_workers": 1022}).workers) == 1023


@pytest.mark.parametrize("workers", [1023, 10**12])
def test_more_tasks_are_refused(workers):
    assert "the limit is 1,024" in refusal(cluster, a={"tfherd_workers": workers})


@pytest.mark.parametrize(
    ("written", "shares"), [("true", True), ("false", False), ("no", False), (True, True)]
)
def test_sharing_gpus_means_what_it_says(written, shares):
    assert cluster(a={"tfherd_share_gpus": written}).hosts["a"].settings.share_gpus is shares


def test_other_programs_variables_are_left_alone():
    others = dict.fromkeys(["ansible_port", "tfhub_home", "other_home", "shepherd_workers", "gpus"], "x")
    assert cluster(a=others).hosts["a"].settings == inventory.Settings()


def test_a_bad_variable_is_named_with_the_file_that_sets_it():
    variables = {"a": {"tfherd_workers": 0, "tfherd_port": 1}}
    origins = {"a": {"tfherd_port": "host_vars/a.yml"}}
    lines = refusal(inventory.read, "hosts.ini", {"workers": ["a"]}, variables, (), origins).splitlines()
    assert [line.split(": ")[0] for line in lines] == ["hosts.ini", "host_vars/a.yml"]


@pytest.mark.parametrize(("group", "meant"), [("pss", "ps"), ("wrokers", "workers"), ("spare", None)])
def test_a_group_that_is_nearly_ours_gets_a_warning(group, meant):
    heard = []
    with events.listening(heard.append):
        inventory.read("hosts.ini", {"workers": ["a"], group: ["b"]}, {"a": {}, "b": {}})
    assert [event.text.partition("Did you mean ")[2] for event in heard] == ([f"{meant}?"] if meant else [])
