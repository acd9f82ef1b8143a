from dataclasses import replace

import pytest

from _tfherd_shared.claims import Claims, Wish, next_ticket
from _tfherd_shared.nvidia import Gpu
from tests.tfherd.builders import cluster, facts, job, refusal, script_job
from tfherd._hosts.facts import RunOnHost
from tfherd._planning import candidates, gpus, inputs, plan, redeploy, whereabouts

BUSY = {"used_mebibytes": 9000, "total_mebibytes": 11178}
TWO = (Gpu(0), Gpu(1))


def demand(made, hosts, **found):
    return candidates.demand_of(
        made, plan.fitted(made, hosts), {h: facts(h, **found.get(h, {})) for h in hosts.hosts}
    )


def test_a_candidate_has_the_gpus_that_it_may_use_and_can_drive_or_else_slots():
    hosts = cluster(workers="a b c", a={"tfherd_gpus": "2,1,3"}, c={"tfherd_workers": 3})
    cards = (Gpu(0), Gpu(1, **BUSY), Gpu(2), Gpu(3, capability=(8, 6)))
    found = demand(job(workers=2), hosts, a={"gpus": cards}, b={"gpus": TWO}).candidates
    assert [({*each.gpus}, each.slots) for each in found] == [({1, 2}, 0), ({0, 1}, 0), (set(), 3)]


@pytest.mark.parametrize(
    ("made", "ps", "has_one"),
    [
        (job(workers=1), "a", False),
        (job(workers=2), "", True),
        (script_job(workers=1), "a", True),
        (script_job(workers=2), "", False),
        (script_job(workers=2, cluster="manual"), "a", False),
    ],
)
def test_a_placement_has_a_ps_if_the_job_can_use_one(made, ps, has_one):
    assert demand(made, cluster(ps=ps)).needs_ps == has_one


def test_the_evaluator_counts_with_the_ps_that_a_placement_adds():
    estimator = job(workers=2, code=".", args={"kind": "estimator", "model_fn": "m:f", "input_fn": "m:g"})
    assert demand(estimator, cluster(ps="", evaluator="a")).has_evaluator


def test_workers_that_share_a_gpu_on_purpose_wait_for_just_that_one():
    hosts = cluster(workers="a", a={"tfherd_gpus": "1,1", "tfherd_workers": 2})
    (only,) = demand(job(), hosts, a={"gpus": TWO}).candidates
    assert (only.gpus, only.given) == ([1], [1, 1])


def test_busy_gpus_are_no_problem_for_a_run_that_waits_and_too_few_are():
    found = {"a": facts(gpus=(Gpu(0, **BUSY),))}
    assert candidates.problems(job(), cluster(workers="a"), found) == []
    (problem,) = candidates.problems(job(gpus_per_worker=2), cluster(workers="a"), found)
    assert "need 2 GPUs, and 1 can be had" in problem.cause
    assert "wait" not in problem.cure


def test_any_n_workers_are_refused_if_they_never_fit_or_would_have_to_wait():
    made, hosts = job(workers=3), cluster()
    cards = {"a": {"gpus": (Gpu(0), Gpu(1, **BUSY))}, "b": {"gpus": (Gpu(0),)}}
    found = {host: facts(host, **cards[host]) for host in cards}
    candidates.refuse_what_never_fits(made, demand(made, hosts, **cards), None)
    said = refusal(candidates.refuse_what_must_wait, made, demand(made, hosts, **cards), found, None)
    assert "(a: 1, b: 1).\nDeploy with --wait" in said
    said = refusal(candidates.refuse_what_never_fits, made, demand(job(workers=4), hosts, **cards), None)
    assert "room for 3 even when idle (a: 2, b: 1)" in said


def test_a_plain_deploy_takes_only_what_the_queue_cannot_use():
    def chosen(most):
        waiting = Claims.parse(str(Wish("1", most, (0, 1), "a")))
        return gpus.choose(job(), cluster(workers="a"), {"a": facts(gpus=TWO, other_claims=waiting)})

    assert chosen(1) == ({"a": [1]}, [])
    assert "GPU 1 is kept for a run in the queue" in chosen(2)[1][0].cause


def test_a_ticket_comes_after_those_that_wait_whatever_the_clock_says():
    early = next_ticket(2000.0, [], "f")
    assert next_ticket(1000.0, [Wish(early, 1, (), "a")], "0") > early


def test_other_candidates_are_no_change_to_a_run_that_takes_any():
    before, after = (inputs.describe(job(workers=1), cluster(workers=w), None, None) for w in ("a b", "b c"))
    assert inputs.changes(before, after) == []


def test_a_run_is_found_by_its_latest_launch_and_not_by_the_keepers_copy():
    old = {"launch": "1", "launches": ["1"], "started_at": 99, "keeper": "a", "chief": "b", "tasks": []}
    new = old | {"launch": "2", "launches": ["1", "2"], "started_at": 5, "chief": "c"}
    runs = {"a": RunOnHost(new, is_copy=True), "b": RunOnHost(old), "c": RunOnHost(new)}
    found = {host: facts(host, run=run) for host, run in runs.items()}
    for reached in (found, {host: found[host] for host in "ab"}):
        located = whereabouts.located(cluster(workers="a b c"), reached, True)
        assert (located.chief, located.keeper) == ("c", "a")


def test_a_trial_is_asked_for_on_its_own_host_though_its_keepers_shares_the_home():
    record = {"launch": "1", "started_at": 5, "keeper": "a", "chief": "b", "tasks": [], "trial": {}}
    found = {host: facts(host, run=RunOnHost(record)) for host in "ab"}
    assert whereabouts.located(cluster(), found, True).keeper == "b"


def test_the_keepers_copy_does_not_pass_for_the_chiefs_record():
    record = {"id": "1", "launch": "1", "state": "stopped", "keeper": "a", "chief": "b", "tasks": []}
    found = {"a": facts(run=RunOnHost(record, is_copy=True))}
    assert "checkpoints of digits are on b" in refusal(redeploy.decide, job(), {}, {}, "a", found)


def test_min_workers_must_fit_the_inventory_and_the_hosts_that_are_left():
    made = job(min_workers=3)
    assert "min_workers is 3, but hosts.ini has only 2" in refusal(plan.check, made, cluster(), "hosts.ini")
    said = refusal(candidates.refuse_what_never_fits, made, demand(made, cluster()), "a", ["c: it is off"])
    assert said.startswith("c: it is off\ndigits cannot start: it needs 3 workers")
    assert "Lower min_workers" in said


def test_leaving_out_a_host_that_is_down_is_no_change_but_min_workers_is():
    made, whole = job(min_workers=1), cluster()
    before = inputs.describe(made, whole, None, None)
    assert inputs.describe(made, replace(whole, workers=["a"], as_listed=whole), None, None) == before
    after = inputs.describe(job(min_workers=2), whole, None, None)
    assert inputs.changes(before, after) == ["min_workers (1 -> 2)"]
