"""What crosses the network."""

from tests.trainer.harness import distances


def test_float16_on_the_wire_stays_close_to_float32_with_split_kernels_and_towers(new_run):
    settings = {
        "optimizer": "sgd",
        "lr": 0.05,
        "max_steps": 5,
        "moving_average_decay": 0.5,
        "weight_decay": 0.1,
    }
    exact = new_run(batch_size=8, **settings).complete()
    halved = new_run(ps=2, workers=2, batch_size=4, towers=2, fp16_wire=True, **settings).complete()
    assert 1e-7 < max(distances(halved.results, exact.results)) < 1e-3
    assert b"dense/kernel/part_1" in next(halved.model_dir.glob("train/events*")).read_bytes()

    resumed = new_run(after=halved, batch_size=8, **settings | {"max_steps": 6}).complete()
    assert "resuming from model.ckpt-5" in resumed.log()
