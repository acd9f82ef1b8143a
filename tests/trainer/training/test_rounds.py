"""When workers with their own copies average them, and what `auto` chooses."""

import pytest

from trainer._training.rounds import MOST_STEPS, Order, Rounds, Timer, Timing, shortest_round


def orders(rounds: Rounds, count: int, step_seconds: float = 0.1) -> list[tuple]:
    return [tuple(rounds.order(step_seconds)) for _ in range(count)]


def test_a_round_is_cut_short_where_the_weights_are_read():
    rounds = Rounds("4", 0, lambda step: step % 10 == 0)
    assert orders(rounds, 4) == [(False, 4, False), (True, 4, False), (True, 2, True), (False, 4, False)]


def test_auto_stretches_a_round_up_to_a_save_that_is_near():
    rounds = Rounds("auto", 0, lambda step: step % 10 == 0)
    assert orders(rounds, 3) == [(False, 4, False), (True, 6, True), (False, 4, False)]


def test_with_one_local_step_every_step_waits_for_the_mean():
    assert orders(Rounds("1", 0, lambda step: False), 2) == [(False, 1, True)] * 2


def test_a_long_round_is_ordered_in_parts_that_the_slowest_worker_ends_soon():
    rounds = Rounds("12", 0, lambda step: False)
    rounds.note([Timing(0.1, 0, 0), Timing(1.0, 0, 0)])
    assert orders(rounds, 4) == [(False, 5, False), (False, 5, False), (False, 2, False), (True, 5, False)]


def test_a_halt_averages_only_copies_that_differ():
    rounds = Rounds("2", 0, lambda step: step == 4)
    assert rounds.last_order() is None
    rounds.order(0.1)
    assert rounds.last_order() == Order(False, 0, True)
    rounds.order(0.1)
    assert rounds.last_order() is None


@pytest.mark.parametrize(
    ("timing", "steps"),
    [
        (Timing(0.25, 0.1, 0.01), 1),
        (Timing(0.25, 1.3, 0.01), 6),
        (Timing(0.25, 0.3, 0.11), 9),
        (Timing(0.001, 60, 0), MOST_STEPS),
    ],
)
def test_the_shortest_round_hides_the_exchange_and_pays_for_its_cost(timing, steps):
    assert shortest_round(timing) == steps


def test_auto_ignores_a_slow_worker_and_one_slow_exchange_but_follows_the_network():
    rounds = Rounds("auto", 0, lambda step: False)
    for hiccup in (0, 30, 0):
        assert rounds.choice is None
        rounds.note([Timing(0.1, 5 + hiccup, 0), Timing(1.0, 0.5 + hiccup, 0)])
    assert rounds.choice.local_steps == 1
    for _ in range(9):
        rounds.note([Timing(1.0, 7.5, 0)] * 2)
    assert rounds.choice.local_steps == 8
    for _ in range(9):
        rounds.note([Timing(1.0, 8.5, 0)] * 2)
    assert rounds.choice.exchange_seconds == 7.5


def test_an_exchanges_cost_is_the_pause_and_what_the_steps_beside_it_lose():
    timer = Timer()
    for seconds, beside in [(30, False), (1, False), (1.25, True), (1.5, True), (1, False)]:
        timer.stepped(seconds, beside)
    timer.exchanged(2, 0.125, beside_steps=True)
    assert timer.timing == Timing(1, 2, 0.875)
    timer.exchanged(1.5, 0.125, beside_steps=False)
    assert timer.timing == Timing(1, 1.5, 0.875)
