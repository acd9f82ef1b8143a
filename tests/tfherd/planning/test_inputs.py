import json

import pytest

from tests.tfherd.builders import cluster, job, script_job
from tfherd._planning import inputs


def changes(before, after, hosts=None, code="c1", data="d1"):
    recorded = json.loads(json.dumps(inputs.describe(before, cluster(), "c1", "d1")))
    return inputs.changes(recorded, inputs.describe(after, hosts or cluster(), code, data))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"args": {"lr": "1e-2", "seed": "5"}}, {"args": {"seed": "5", "lr": "0.010"}}),
        ({}, {"restarts": "3", "stall_timeout": "600", "args": {"batch_size": "32"}}),
        ({"code": "/one/laptop", "data": "/one/data"}, {"code": "/another", "data": "/other/data"}),
    ],
)
def test_spelling_defaults_and_the_laptops_paths_are_no_change(before, after):
    assert changes(job(**before), job(**after)) == []


@pytest.mark.parametrize(
    ("before", "after", "named"),
    [
        (job(args={"max_steps": "250"}), job(args={"max_steps": "1000"}), "args.max_steps (250 -> 1000)"),
        (script_job(), script_job(args={"lr": "1"}), "args.lr (not set -> 1)"),
        (job(), job(restarts=0), "restarts (default -> 0)"),
        (job(timeout=1234567), job(timeout=1234568), "timeout (1234567 -> 1234568)"),
        (job(env={"TOKEN": "old"}), job(env={"TOKEN": "new"}), "env.TOKEN"),
        (script_job(), script_job(command="python other.py"), "command"),
    ],
)
def test_a_change_to_the_job_is_named(before, after, named):
    assert changes(before, after) == [named]


@pytest.mark.parametrize(
    ("changed", "named"),
    [
        ({"code": "c2"}, ["code"]),
        ({"data": "d2"}, ["data"]),
        ({"hosts": cluster(workers="a c")}, ["hosts (worker-1: b -> c)"]),
        ({"hosts": cluster(b={"tfherd_workers": 2})}, ["hosts (worker-2: none -> b)"]),
        ({"hosts": cluster(b={"tfherd_gpus": "none"})}, ["hosts.b.tfherd_gpus (default -> none)"]),
        ({"hosts": cluster(spare={})}, []),
    ],
)
def test_a_change_to_code_data_or_the_hosts_with_tasks_is_named(changed, named):
    assert changes(job(), job(), **changed) == named
