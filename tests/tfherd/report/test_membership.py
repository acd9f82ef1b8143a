from tfherd._report import membership


def record(workers, state="running", **absent):
    tasks = [{"name": name} for name in ["ps-0", *(f"worker-{index}" for index in range(workers))]]
    job = {"resume_after_reboot": True}
    return {"state": state, "tasks": tasks, "workers_wanted": 3, "absent_hosts": absent, "job": job}


def told(*records):
    before, lines = membership.Membership(), []
    for each in records:
        lines += membership.news(before, each)
        before = membership.noted(before, each)
    return [line.split(",")[0].rstrip(".") for line in lines]


def test_each_change_is_told_once():
    down = {"b": "silent", "c": "silent"}
    story = [record(3), record(1, **down), record(1, **down), record(1, "queued"), record(2), record(3)]
    assert told(*story, record(3, "succeeded", b="refused")) == [
        "b is absent: silent",
        "c is absent: silent",
        "It goes on with 1 of its 3 workers",
        "b is back",
        "c is back",
        "It has grown to 2 of its 3 workers",
        "It has all its 3 workers again",
    ]


def test_a_run_that_cannot_go_on_tells_which_host_it_waits_for():
    assert told(record(3, "queued", b="silent"))[1] == "It waits up to a day for b to come back"
