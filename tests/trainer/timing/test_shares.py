"""From each worker's seconds to its shares, and from those to advice."""

import pytest

from trainer import flags
from trainer._timing import advice, shares
from trainer._timing.shares import Seconds


def worker(input=0.0, computing=0.0, saving=0.0, batches=100) -> Seconds:
    return Seconds(100, input, computing, saving, batches)


def advised(*workers: Seconds, args: str = "") -> str | None:
    given, by_index = flags.parse(args.split()), dict(enumerate(workers))
    in_step = given.issync and given.kind != "estimator" and len(workers) > 1
    return advice.of(given, shares.of(by_index, in_step, True), shares.gain(by_index, in_step))


def test_in_step_the_slowest_workers_idle_time_is_the_networks_and_the_rest_is_waiting():
    found = shares.of({0: worker(5, 20, saving=10), 1: worker(0, 60)}, True, True)
    assert found[0] == pytest.approx((0.05, 0.2, 0.3, 0.35, 0.1))
    assert found[1] == pytest.approx((0, 0.6, 0.3, 0.1, 0))


def test_async_workers_wait_for_nobody_and_one_alone_has_no_network():
    assert shares.of({0: worker(5, 20), 1: worker(0, 60)}, False, True)[0] == pytest.approx(
        (0.05, 0.2, 0.75, 0, 0)
    )
    assert shares.of({0: worker(5, 90), 1: Seconds()}, False, False) == {
        0: pytest.approx((0.05, 0.95, 0, 0, 0))
    }


@pytest.mark.parametrize(
    ("args", "cure"),
    [
        ("", "Set local_steps: auto in args."),
        ("--local_steps=2", "Set local_steps: auto in args."),
        ("--issync=false", "in place of issync: false"),
        ("--local_steps=auto", "raise save_steps and steps_to_val"),
        ("--kind=estimator", "workers: 1"),
    ],
)
def test_a_cluster_that_is_slower_than_one_worker_is_told_its_cure(args, cure):
    said = advised(worker(0, 15), worker(0, 15), args=args)
    assert "about 0.3 times as fast as one of them alone: the network takes 85%" in said
    assert cure in said


def test_a_cluster_that_gains_is_left_in_peace_however_long_it_validates():
    assert advised(worker(1, 60), worker(1, 60)) is None
    assert advised(worker(1, 20, saving=70), worker(1, 20)) is None


def test_slow_input_and_a_slow_worker_are_named():
    assert advised(worker(1, 30), worker(60, 30)).startswith("worker-1 waits for its input 60%")
    assert advised(worker(0, 20), worker(0, 20), worker(0, 90)).startswith(
        "The other workers wait for worker-2 70%"
    )
    assert advised(worker(0, 90, batches=500), worker(0, 90), args="--issync=false") is None
