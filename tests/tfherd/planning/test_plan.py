import json

import pytest

from _tfherd_shared.nvidia import Gpu
from tests.tfherd.builders import cluster, job, planned, refusal, script_job
from tfherd._hosts.facts import Claims, RunOnHost
from tfherd._planning import plan

RUN = "/home/ann/.tfherd/runs/digits"


def flags(task):
    return dict(word[2:].split("=", 1) for word in task.argv if word.startswith("--"))


def ports(made):
    return [task.port for task in made.tasks] + [port for _, port in made.supervisors.values()]


@pytest.mark.parametrize(
    ("ps", "workers", "ps_hosts", "worker_hosts"),
    [
        ("a", "a b", "a:2222", "a:2223,b:2222"),
        ("q p", "w2 w10 w1", "q:2222,p:2222", "w2:2222,w10:2222,w1:2222"),
        ("", "a", "", "a:2222"),
    ],
)
def test_tasks_start_ps_first_and_each_is_told_its_place(ps, workers, ps_hosts, worker_hosts):
    made = planned(job(), cluster(ps, workers))
    lists = [hosts.replace(":", ".example.org:") for hosts in (ps_hosts, worker_hosts)]
    groups = {"ps": ps.split(), "worker": workers.split()}
    assert [made.ps_hosts, made.worker_hosts] == lists
    assert [
        (task.host, *(flags(task)[name] for name in ("job_name", "task_index", "ps_hosts", "worker_hosts")))
        for task in made.tasks
    ] == [(host, name, str(index), *lists) for name in groups for index, host in enumerate(groups[name])]


def test_the_built_in_trainer_gets_the_shipped_python_its_folders_and_its_flags():
    task = planned(job(args={"lr": "1e-2"}), cluster()).tasks[1]
    assert task.argv[:3] == ["/home/ann/.tfherd/layers/tf-1/bin/python", "-m", "trainer"]
    expected = {"lr": "0.01", "model_dir": f"{RUN}/model", "dataset_dir": f"{RUN}/data/data1"}
    assert flags(task).items() >= expected.items()


def test_a_python_and_data_that_are_on_the_host_are_found_from_its_home():
    hosts = cluster(a={"tfherd_python": "~/tf/bin/python"})
    task = planned(job(data_on_hosts="~/digits"), hosts).tasks[0]
    assert (task.argv[0], flags(task)["dataset_dir"]) == ("/home/ann/tf/bin/python", "/home/ann/digits")


def test_a_ps_sees_no_gpu_beside_a_worker_that_has_one():
    tasks = planned(job(), cluster(), a={"gpus": (Gpu(3),)}).tasks
    assert [task.env["CUDA_VISIBLE_DEVICES"] for task in tasks] == ["", "3", ""]


def test_only_the_built_in_trainer_gets_a_ps_on_each_host_of_several_workers():
    hosts = cluster("", "a b", a={"tfherd_workers": 2})
    plan.check(job(), hosts, "hosts.ini")
    assert planned(job(), hosts).ps_hosts == "a.example.org:2222,b.example.org:2222"
    assert planned(script_job(), hosts).ps_hosts == planned(job(), cluster("", "a")).ps_hosts == ""


def test_ports_skip_those_that_are_busy_or_claimed_by_another_run():
    found = {"listening": frozenset({2222, 2225}), "other_claims": Claims(ports=frozenset({2223}))}
    assert ports(planned(job(), cluster("a", "a"), a=found)) == [2224, 2226, 2227]


def test_a_running_job_keeps_its_own_ports():
    held = frozenset({2222, 2223, 2224})
    found = {"listening": held, "run": RunOnHost(claims=Claims(ports=held))}
    assert ports(planned(job(), cluster("a", "a"), a=found)) == [2222, 2223, 2224]


@pytest.mark.parametrize(("first", "second"), [("192.0.2.1", "192.0.2.1"), ("127.0.0.1", "localhost")])
def test_ports_never_clash_between_two_names_of_one_machine(first, second):
    made = planned(job(), cluster(), a={"address": first}, b={"address": second})
    assert sorted(ports(made)) == [2222, 2223, 2224, 2225, 2226]


def test_the_inventory_may_set_address_and_first_port():
    made = planned(job(), cluster(b={"tfherd_address": "192.0.2.7", "tfherd_port": 5000}))
    assert made.worker_hosts == "a.example.org:2223,192.0.2.7:5000"


def test_running_out_of_ports_names_the_setting():
    assert "Lower tfherd_port" in refusal(planned, job(), cluster(a={"tfherd_port": 65534}))


@pytest.mark.parametrize(
    ("address", "cause"), [("127.0.1.1", "loopback"), ("LocalHost", "loopback"), ("2001:db8::1", "IPv6")]
)
def test_an_address_that_other_hosts_cannot_use_is_refused(address, cause):
    said = refusal(planned, job(), cluster(), b={"address": address})
    assert said.startswith("b: ")
    assert cause in said
    assert "Set tfherd_address" in said


def test_a_name_that_only_looks_like_loopback_is_allowed():
    assert planned(job(), cluster(), b={"address": "127.example.org"}).tasks[2].address == "127.example.org"


def test_a_lone_host_reached_by_ipv6_uses_loopback():
    assert planned(job(), cluster("a", "a"), a={"address": "2001:db8::1"}).ps_hosts == "127.0.0.1:2222"


def test_tf_config_calls_the_first_worker_chief_and_leaves_the_evaluator_out_of_the_cluster():
    made = planned(script_job(cluster="tf_config"), cluster(evaluator="a"))
    spec = {"ps": ["a.example.org:2222"], "chief": ["a.example.org:2223"], "worker": ["b.example.org:2222"]}
    assert [json.loads(task.env["TF_CONFIG"]) for task in made.tasks] == [
        {"cluster": spec, "task": {"type": name, "index": 0}}
        for name in ("ps", "chief", "worker", "evaluator")
    ]
    assert all(task.argv[1:] == ["train.py"] for task in made.tasks)


def test_manual_adds_nothing():
    task = planned(script_job(cluster="manual", args={"a": "1"}), cluster()).tasks[0]
    assert task.argv[1:] == ["train.py", "--a=1"]
    assert "TF_CONFIG" not in task.env


@pytest.mark.parametrize(
    ("text", "filled"),
    [
        ("{{ job_name }}-{{task_index}}", "worker-1"),
        ("{{ chief_host }}", "a.example.org:2223"),
        ("{{ model_dir }}/x", f"{RUN}/model/x"),
        ("{{ data_dir }}", r"/data/{{ job_name }}\1"),  # one pass: what is filled in is not read again
        ("{{ 1 + 1 }} {{ other }} {% x %} $HOME", "{{ 1 + 1 }} {{ other }} {% x %} $HOME"),
    ],
)
def test_placeholders_and_nothing_else_are_filled_in_command_args_and_env(text, filled):
    keys = {"command": ["run", text], "args": {"a": text}, "env": {"A": text}, "cluster": "manual"}
    task = planned(job(**keys, data_on_hosts=r"/data/{{ job_name }}\1"), cluster()).tasks[2]
    assert (task.argv, task.env["A"]) == (["run", filled, f"--a={filled}"], filled)


def test_too_few_ps_are_those_with_more_than_eight_workers_each_on_other_hosts():
    crowded = cluster(a={"tfherd_workers": 20}, b={"tfherd_workers": 9})
    assert "9 workers share the links of 1 ps" in plan.too_few_ps(job(), crowded)
    assert plan.too_few_ps(job(), cluster(a={"tfherd_workers": 20}, b={"tfherd_workers": 8})) is None


RANKS = {name: f"{{{{ {name} }}}}" for name in ("rank", "world_size", "master_addr", "master_port")}


def test_a_job_without_tensorflow_has_ranks_and_no_ps():
    plain = script_job(runtime="none", args=RANKS)
    tasks = planned(plain, plan.fitted(plain, cluster(ps="c", workers="a b"))).tasks
    common = ["--world_size=2", "--master_addr=a.example.org", "--master_port=2222"]
    assert [task.argv[2:] for task in tasks] == [["--rank=0", *common], ["--rank=1", *common]]


def test_a_job_that_can_tell_a_ps_keeps_it_and_ranks_it_after_the_workers():
    asked = script_job(runtime="none", args={"as": "{{ job_name }} {{ rank }}"})
    tasks = planned(asked, plan.fitted(asked, cluster())).tasks
    assert [task.argv[2:] for task in tasks] == [["--as=ps 2"], ["--as=worker 0"], ["--as=worker 1"]]


@pytest.mark.parametrize(("runtime", "first"), [("tf1.14", "tf-1"), ("tf2.15", "cuda-1"), ("none", "tf-1")])
def test_the_cuda_layers_ptxas_comes_first_where_tensorflow_compiles(runtime, first):
    chief = planned(script_job(runtime=runtime), cluster(workers="a"), a={"gpus": (Gpu(0),)}).chief
    assert chief.gpus == [0]
    assert chief.search_first["PATH"].split(":")[0] == f"/home/ann/.tfherd/layers/{first}/bin"
    assert ("LD_LIBRARY_PATH" in chief.search_first) == (runtime != "none")


def test_gloo_is_given_the_interface_of_the_hosts_address():
    networks = (("192.0.2.0/25", "ib0"), ("192.0.2.0/24", "eth1"))
    found = {"address": "192.0.2.200", "own_addresses": ("192.0.2.200",), "networks": networks}
    hosts = cluster(ps="", b={"tfherd_env": {"GLOO_SOCKET_IFNAME": "mine"}})
    tasks = planned(script_job(runtime="none"), hosts, a=found, b=found).tasks
    assert [task.env["GLOO_SOCKET_IFNAME"] for task in tasks] == ["eth1", "mine"]
