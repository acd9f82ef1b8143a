import time

import pytest

from tests.trainer.harness import PATIENCE
from trainer._training.pace import Pace


class Worker:
    """Batches of 10, on a clock that moves only when told."""

    def __init__(self) -> None:
        self.now = 0.0
        self.pace = Pace(10, lambda: self.now)

    def train(self, batches: int, seconds_each: float) -> None:
        for _ in range(batches):
            self.now += seconds_each
            self.pace.count_batch()


def test_speed_is_0_before_the_first_batch():
    assert Worker().pace.examples_per_second() == 0


def test_speed_forgets_a_slow_start():
    worker = Worker()
    worker.train(1, 60)
    worker.train(100, 0.1)
    assert worker.pace.examples_per_second() == pytest.approx(100)


def test_speed_holds_between_slow_steps_and_falls_when_stuck():
    worker = Worker()
    worker.train(3, 20)
    worker.now += 19
    assert worker.pace.examples_per_second() == 0.5
    worker.now += 600
    assert worker.pace.examples_per_second() < 0.02


def test_a_line_is_due_after_the_first_batch_and_then_every_ten_seconds():
    worker, due = Worker(), []
    for _ in range(25):
        worker.train(1, 1)
        if worker.pace.line_is_due():
            due.append(worker.now)
    assert due == [1, 11, 21]


def test_the_file_is_rewritten_while_no_batch_ends(tmp_path, monkeypatch):
    file, worker = tmp_path / "pace", Worker()
    monkeypatch.setenv("TFHERD_PACE", str(file))
    monkeypatch.setattr("trainer._training.pace._SECONDS_BETWEEN_WRITES", 0.01)
    worker.pace.start()
    worker.train(1, 1)
    deadline = time.monotonic() + PATIENCE
    for now, wanted in [(1, "10.00\n"), (11, "1.00\n")]:
        worker.now = now
        while not (file.exists() and file.read_text() == wanted):
            assert time.monotonic() < deadline
            time.sleep(0.01)
    worker.pace.close()
