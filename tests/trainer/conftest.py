import json
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest

from tests.trainer.harness import CHIEF, Run
from tfherd._data.records import write_images


@pytest.fixture(scope="session")
def data(tmp_path_factory) -> Path:
    """Three noisy 8x8 patterns: quick to learn, and so few that a short run passes an epoch's end."""
    folder = tmp_path_factory.mktemp("data")
    random = np.random.RandomState(0)
    patterns = random.randint(0, 192, (3, 8, 8))
    for split, count in {"train": 50, "val": 23}.items():
        pictures = [patterns[n % 3] + random.randint(0, 64, (8, 8)) for n in range(count)]
        examples = [(n % 3, picture.astype(np.uint8).tobytes()) for n, picture in enumerate(pictures)]
        write_images(folder / f"{split}.tfrecords", examples)
    about = {"format": 1, "classes": ["a", "b", "c"], "size": 8, "channels": 1, "mean_bgr": [128] * 3}
    (folder / "dataset.json").write_text(json.dumps(about))
    return folder


@pytest.fixture(scope="session")
def new_run(tmp_path_factory, data) -> Callable[..., Run]:
    """Make a run that is not yet started. With `after`, its chief has a copy of that run's model folder."""

    def make(after: Run | None = None, **settings) -> Run:
        run = Run(tmp_path_factory.mktemp("run"), **{"dataset_dir": data, **settings})
        if after:
            run.inherit(after)
        return run

    return make


def _complete_with_a_late_worker(run: Run) -> Run:
    with run:
        run.start(run.tasks[:-1])
        run.wait_for_line(CHIEF, "waiting for the other workers")
        time.sleep(1.5)  # room for a chief that does not wait to show it
        (run.folder / "before-the-last-worker.log").write_text(run.log())
        run.start(run.tasks[-1:])
        run.exit_codes()
    return run


@pytest.fixture(scope="session")
def sync_run(new_run) -> Run:
    cadence = {"log_frequency": 2, "save_steps": 3, "steps_to_val": 4}
    run = new_run(
        ps=2, workers=3, batch_size=4, optimizer="momentum", lr=0.02, max_steps=7, cold=True, **cadence
    )
    return _complete_with_a_late_worker(run)


@pytest.fixture(scope="session")
def async_run(new_run) -> Run:
    run = new_run(ps=2, workers=2, issync=False, batch_size=4, max_steps=200, save_steps=20, cold=True)
    return _complete_with_a_late_worker(run)
