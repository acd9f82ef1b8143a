"""What placement prefers. tests/schedules/ checks what it promises."""

import pytest

from _tfherd_shared.claims import Claims, Wish
from _tfherd_shared.placement import (
    LAG_SECONDS,
    Candidate,
    Demand,
    Idleness,
    could_fit,
    everything,
    most_wanted,
    offer,
    place,
    without,
)


def host(name, *models, **more):
    return Candidate(name, more.pop("machine", name), list(range(len(models))), models=list(models), **more)


def all_of(hosts):
    return {each.host: everything(each) for each in hosts}


def placed(workers, *hosts, each=1, offers=None, **more):
    tasks = place(Demand(list(hosts), each, workers), offers or all_of(hosts), **more)
    return tasks and " ".join(task.host + "".join(map(str, task.gpus)) for task in tasks)


def test_one_host_comes_before_two():
    assert placed(3, host("a", "T4", "T4"), host("b", "T4"), host("c", *["T4"] * 4)) == "c0 c1 c2"


def test_the_roomiest_hosts_are_filled_first():
    hosts = host("a", "T4"), host("b", "T4", "T4"), host("c", "T4"), host("d", *["T4"] * 3)
    assert placed(5, *hosts) == "d0 d1 d2 b0 b1"


def test_like_gpus_are_taken_within_a_host_and_across_hosts():
    assert placed(2, host("a", "V100", "T4", "T4")) == "a1 a2"
    assert placed(2, host("a", "V100"), host("b", "T4"), host("c", "T4")) == "b0 c0"


def test_few_hosts_count_for_more_than_like_gpus():
    assert placed(2, host("a", "T4"), host("b", "T4", "V100")) == "b0 b1"


def test_a_cpu_host_gets_only_what_no_gpu_is_free_for():
    hosts = host("a", slots=4), host("b", "T4"), host("c", "T4")
    assert placed(2, *hosts) == "b0 c0"
    assert placed(3, *hosts) == "b0 c0 a"


def test_a_workers_gpus_are_on_one_host():
    hosts = host("a", *["T4"] * 3), host("b", "T4")
    assert placed(1, *hosts, each=2) == "a01"
    assert not could_fit(Demand(list(hosts), 2, 2), ["a", "b"])


def test_the_chief_stays_with_its_results_and_waits_for_that_host():
    hosts = host("a", "T4", "T4"), host("b", "T4")
    assert placed(2, *hosts, chief="b") == "b0 a0"
    assert placed(1, *hosts, chief="b", offers={"a": [0, 1], "b": []}) is None
    assert [most_wanted(Demand(list(hosts), 1, 1), each, "b") for each in hosts] == [0, 1]


def test_of_equal_hosts_those_of_the_last_attempt_are_taken():
    assert placed(1, host("a", "T4"), host("b", "T4"), earlier=["b"]) == "b0"


def test_two_names_of_one_machine_do_not_double_its_gpus():
    hosts = [host(name, "T4", "T4", machine="one") for name in "ab"]
    assert placed(3, *hosts) is None
    demand = Demand(hosts, 1, 1)
    assert without(demand, all_of(hosts), place(demand, all_of(hosts))) == {"a": [1], "b": [1]}


def test_a_fixed_layout_takes_whichever_gpus_are_free_unless_it_names_them():
    offers = {"a": [2, 1]}
    assert placed(0, host("a", *["T4"] * 3, workers=2), offers=offers) == "a1 a2"
    assert placed(0, host("a", *["T4"] * 3, workers=2, given=[0, 1]), offers=offers) is None


def test_the_chiefs_host_gets_the_ps_if_the_ps_host_is_down():
    demand = Demand([host("a", "T4", "T4")], 1, 2, ps=["p"], needs_ps=True)
    assert [place(demand, {"a": [0, 1], **up})[0].host for up in ({"p": []}, {})] == ["p", "a"]


def test_a_later_run_is_offered_what_an_earlier_one_cannot_use():
    candidate, claims = host("a", *["T4"] * 3), Claims(wishes=(Wish("1", 2, (0, 1, 2), "a"),))
    assert offer(candidate, "1", claims, {0, 1, 2}) == [0, 1, 2]
    assert offer(candidate, "2", claims, {0, 1, 2}) == [2]
    assert offer(candidate, "2", claims, {1, 2}) == []


def test_an_inventory_with_more_slots_does_not_pass_an_earlier_run():
    claims = Claims(slots=("a",), wishes=(Wish("1", 1, (), "a"),))
    assert offer(host("a", slots=4), "2", claims, ()) == []
    assert len(offer(host("a", slots=4), "0", claims, ())) == 3


def test_a_run_that_shares_with_strangers_leaves_the_idle_gpu_to_an_earlier_run():
    sharing = host("a", "T4", "T4", shares_gpus=True)
    assert offer(sharing, "2", Claims(), {1}) == [1, 0]
    assert offer(sharing, "2", Claims(wishes=(Wish("1", 1, (0, 1), "a"),)), {1}) == []


def calming_after(*history):
    """Of GPU 0. Each moment is a time, whether a run of ours claims it, and whether it is idle."""
    idleness = Idleness(lambda least, most: least)
    for now, is_claimed, is_idle in history:
        idleness.note_claims(now, frozenset([0] * is_claimed))
        idleness.note_look(now, {0: is_idle})
    return bool(idleness.calming(history[-1][0]))


def test_only_a_strangers_gpu_has_to_stay_idle():
    assert calming_after((10, False, False), (11, False, True))
    assert not calming_after((10, False, False), (11, False, True), (15, False, True))
    assert not calming_after((10, True, False), (11, False, False), (12, False, True))
    assert not calming_after((10, False, False), (15, True, False), (16, False, True))


def test_load_that_outlasts_our_claim_is_a_strangers():
    late = 11 + LAG_SECONDS
    assert calming_after((10, True, False), (11, False, False), (late, False, False), (late + 1, False, True))
    assert calming_after((10, True, False), (60, False, False), (61, False, True))


def elastic(up, workers=0, ps=("p",), least=1):
    hosts = [Candidate(name, name, [], slots=1, workers=0 if workers else 1) for name in "abc"]
    demand = Demand(hosts, 1, workers, list(ps), True, min_workers=least)
    tasks = place(demand, {name: [0] for name in up}, "a")
    return tasks and " ".join(task.name[0] + task.host for task in tasks)


@pytest.mark.parametrize("workers", [0, 3])
def test_with_min_workers_a_run_gets_those_that_are_left_but_never_loses_its_chief(workers):
    assert elastic("abcp", workers) == "pp wa wb wc"
    assert elastic("acp", workers) == "pp wa wc"
    assert elastic("ap", workers, least=2) is None
    assert elastic("bcp", workers) is None


def test_a_lost_ps_keeps_its_index_and_goes_to_the_host_with_the_fewest():
    assert elastic("abc", ps="p") == "pa wa wb wc"
    assert elastic("ab", ps="pac") == "pb pa pa wa wb"


def test_spread_ps_follow_the_workers_hosts_and_one_worker_has_none():
    demand = Demand(
        [host("a", "K80", "K80"), host("b", "K80")], 1, 3, needs_ps=True, min_workers=1, spreads_ps=True
    )

    def hosts_of_ps(**offers):
        return [task.host for task in place(demand, offers) if task.name.startswith("ps")]

    assert hosts_of_ps(a=[0, 1], b=[0]) == ["a", "b"]
    assert hosts_of_ps(a=[0, 1]) == ["a"]
    assert hosts_of_ps(a=[0]) == []
