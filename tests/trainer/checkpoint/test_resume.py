import re
import signal

import pytest

from tests.trainer.harness import CHIEF, Run, distances

# With two workers the sum of gradients has one order, so runs can be compared bit for bit.
PAIR = {"ps": 1, "workers": 2, "batch_size": 4, "save_steps": 10**6}


@pytest.fixture(scope="module")
def stopped(new_run) -> Run:
    with new_run(max_steps=10**6, **PAIR) as run:
        run.start()
        run.wait_for_line(CHIEF, "step 10:")
        run.signal(CHIEF, signal.SIGTERM)
        run.exit_codes()
    return run


def test_sigterm_makes_the_chief_save_and_the_others_leave(stopped):
    assert stopped.exit_codes() == {"ps-0": 0, CHIEF: 143, "worker-1": 0}
    step = stopped.results.global_step
    assert step >= 10
    assert stopped.progress()["global_step"] == stopped.results.steps("training")[-1] == step


def test_a_sync_run_stopped_then_ended_then_resumed_matches_an_unbroken_one(new_run, stopped):
    step = stopped.results.global_step
    ended = new_run(after=stopped, max_steps=step + 3, **PAIR).complete()
    resumed = new_run(after=ended, max_steps=step + 6, **PAIR).complete()
    unbroken = new_run(max_steps=step + 6, **PAIR).complete()

    assert f"resuming from model.ckpt-{step + 3}" in resumed.log()
    assert max(distances(resumed.results, unbroken.results)) == 0
    assert min(distances(resumed.results, stopped.results)) > 0
    steps = resumed.results.steps("training")
    assert steps == sorted(set(steps))
    assert {1, step, step + 1, step + 4, step + 6} <= set(steps)


def test_an_async_run_resumes_with_each_worker_where_it_was_and_can_be_stopped(new_run, async_run):
    before = async_run.results
    with new_run(after=async_run, issync=False, max_steps=10**6, **PAIR) as resumed:
        resumed.start()
        resumed.wait_for_line(CHIEF, f"step {before.global_step + 1}: loss")
        resumed.wait_for_line("worker-1", "batch 1:")
        resumed.signal(CHIEF, signal.SIGTERM)
        assert resumed.exit_codes() == {"ps-0": 0, CHIEF: 143, "worker-1": 0}
    after = resumed.results
    assert after.checkpoint == f"model.ckpt-{after.global_step}"
    assert all(now > then for now, then in zip(after.positions, before.positions, strict=True))
    assert sum(after.positions) == after.global_step * 2 * 4


def test_a_cluster_checkpoint_resumes_in_one_process(new_run, sync_run):
    alone = new_run(after=sync_run, batch_size=12, optimizer="momentum", lr=0.02, max_steps=9).complete()
    assert "resuming from model.ckpt-7" in alone.log()
    assert alone.results.positions == [9 * 12]


def test_with_fewer_workers_the_epochs_and_the_schedule_go_on_by_examples(new_run, sync_run):
    schedule = {"epochs": 3, "decay_epochs": 2, "lr": 0.02, "log_frequency": 1}
    run = new_run(after=sync_run, ps=1, batch_size=4, optimizer="momentum", **schedule).complete()
    assert "with 1 worker in place of 3, the batch of a step goes from 12 to 4 examples" in run.log()
    assert "1.68 of 3 epochs are done; the last step is 24" in run.log()  # 7 * 12 + 17 * 4 >= 3 * 50
    progress = run.progress()
    assert [progress[key] for key in ("global_step", "max_steps", "examples_per_step")] == [24, 24, 4]
    rates = re.findall(r"step \d+: .*learning_rate ([\d.]+)", run.log())
    assert rates == ["0.02"] * 4 + ["0.002"] * 13


def test_a_run_with_no_steps_left_trains_no_further(new_run, sync_run):
    again = new_run(after=sync_run, optimizer="momentum", max_steps=7, **PAIR).complete()
    assert again.progress()["global_step"] == again.progress()["validated_step"] == 7
    assert max(distances(again.results, sync_run.results)) == 0
