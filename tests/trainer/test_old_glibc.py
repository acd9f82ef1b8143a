"""CentOS 7's own glibc 2.17 and loader, from conda-forge's copy."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.trainer.harness import PATIENCE, ROOT, environment, free_addresses, interpreter
from tfherd._runtime import catalog, guard, install, layers
from tfherd._runtime.lock import Lock


@pytest.fixture(scope="module")
def glibc() -> Path:
    prefix = install.conda_part(Lock.read(ROOT / "tests/lab/old-glibc.lock"))
    return prefix / "x86_64-conda-linux-gnu/sysroot/lib64"


@pytest.fixture
def run_on_it(glibc, tmp_path):
    def run(program: Path, *arguments, **env) -> str:
        """A copy that names the old loader, which cannot start a large program by hand."""
        copy, usual = tmp_path / "bin" / program.name, b"/lib64/ld-linux-x86-64.so.2"
        if not copy.parent.exists():
            copy.parent.mkdir()
            (tmp_path / "lib").symlink_to(program.parents[1] / "lib")
        copy.write_bytes(program.read_bytes().replace(usual, b"./ld-2.17.so".ljust(len(usual), b"\0"), 1))
        copy.chmod(0o755)
        env = environment(LD_LIBRARY_PATH=str(glibc), **env)
        done = subprocess.run(
            [copy, *arguments], cwd=glibc, env=env, capture_output=True, text=True, timeout=PATIENCE
        )
        assert done.returncode == 0, done.stderr[-2000:]
        return done.stdout

    return run


def test_tensorflow_1_14_serves_and_trains_under_the_guard_with_nothing_of_this_machine(glibc, run_on_it):
    script, python = ROOT / "tests/scripts/train_beside_a_ps.py", interpreter().resolve()
    found = json.loads(run_on_it(python, script, *free_addresses(2), LD_PRELOAD=str(guard.built())))
    assert (found["weight"], found["gamma"]) == (2.625, pytest.approx(24))
    others = [path for path in found["loaded"] if not Path(path).is_relative_to(python.parents[1])]
    assert {Path(path).parent for path in others} == {glibc.resolve(), guard.built().resolve().parent}
    assert str(glibc.resolve() / "libm-2.17.so") in others


def test_the_tools_run_there_too(run_on_it):
    tools = layers.unpacked(layers.tools()) / "bin"
    program = "import hashlib, os, supervisor.supervisord; print(os.confstr('CS_GNU_LIBC_VERSION'))"
    assert run_on_it(tools / "python3", "-IBc", program) == "glibc 2.17\n"
    assert all(name in run_on_it(tools / name, "--help") for name in ("rsync", "zstd"))


def test_a_sweep_searches_there_with_nothing_of_this_machine(glibc, run_on_it, tmp_path):
    tools, optuna = layers.unpacked(layers.tools()), layers.unpacked(layers.optuna())
    program = f"""if True:
        import pathlib
        from launcher._sweep.search import Search
        sweep = {{"over": {{"args.lr": {{"log": [0.1, 1]}}}}, "minimize": "loss", "trials": 6}}
        search = Search(pathlib.Path({str(tmp_path)!r}), "s", sweep, 1, False)
        while search.undrawn():
            search.report(trial := search.draw(), 1, [(1, -trial["number"])])
            search.finish(trial, "succeeded", None, ["loss"])
        print(search.record()["best"])
        print(*(line.split()[-1] for line in open("/proc/self/maps") if ".so" in line))
    """
    path = f"{ROOT}:{optuna / catalog.OPTUNA_PACKAGES}"
    best, *loaded = run_on_it(tools / "bin/python3", "-sBc", program, PYTHONPATH=path).split()
    assert best == "s-trial-006"
    homes = [tools.resolve(), optuna.resolve(), glibc.resolve()]
    assert [path for path in loaded if not any(map(Path(path).is_relative_to, homes))] == []
