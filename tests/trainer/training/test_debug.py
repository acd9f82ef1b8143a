"""tfdbg, through a real terminal."""

import pexpect

from tests.trainer.harness import OWN, PATIENCE, ROOT, environment, interpreter


def in_a_terminal(*arguments, folder) -> pexpect.spawn:
    env = environment(PYTHONPATH=str(ROOT), TERM="xterm", HOME=str(folder), TMPDIR=str(folder))
    return pexpect.spawn(
        str(interpreter()),
        list(arguments),
        PATIENCE,
        cwd=folder,
        env=env,
        dimensions=(50, 160),
        encoding="utf-8",
    )


def test_by_hand_it_opens_the_debugger_and_training_goes_on_from_there(data, tmp_path):
    flags = [f"--dataset_dir={data}", f"--net={OWN}:linear", "--max_steps=2", "--debug"]
    with in_a_terminal("-m", "trainer", *flags, folder=tmp_path) as terminal:
        terminal.expect("tfdbg>")
        terminal.send("run\n")
        terminal.expect("dumped tensor")
        terminal.send("run -f has_inf_or_nan\n")
        terminal.expect("finished at step 2")
    assert not (tmp_path / "model/debug").exists()


def test_in_a_cluster_the_steps_around_a_nan_are_dumped_and_open_in_the_analyser(new_run, tmp_path):
    flags = {"optimizer": "sgd", "lr": 1e20, "batch_size": 4, "log_frequency": 1}
    with new_run(ps=1, workers=2, debug=True, **flags) as run:
        run.start()
        assert run.exit_code() == 2
    assert "The loss is NaN at step 2" in run.log()
    assert sorted(path.name for path in run.model_dir.glob("debug/*")) == ["step-1", "step-2"]
    assert not any((run.folder / "ps-0").iterdir())

    analyser = ["-m", "tensorflow.python.debug.cli.offline_analyzer", "--ui_type=readline"]
    for step, found in [(1, r"\b0 dumped"), (2, r"\b[1-9]\d* dumped")]:
        with in_a_terminal(
            *analyser, f"--dump_dir={run.model_dir}/debug/step-{step}", folder=tmp_path
        ) as terminal:
            terminal.expect("tfdbg>")
            terminal.sendline("lt -f has_inf_or_nan")
            terminal.expect(rf"{found} tensor\(s\) passing filter")
