import pytest

from tests.trainer.harness import ROOT, free_addresses, run_script


@pytest.mark.parametrize(
    ("env", "wanted"),
    [
        ({}, {"grows": True, "fraction": 0}),
        ({"TFHERD_GPU_MEMORY_FRACTION": "0.25"}, {"grows": False, "fraction": 0.25}),
    ],
)
def test_the_server_grows_its_gpu_memory_or_keeps_to_the_fraction(env, wanted):
    ps, worker = free_addresses(2)
    flags = [f"--ps_hosts={ps}", f"--worker_hosts={worker}"]
    assert run_script("report_server.py", *flags, PYTHONPATH=str(ROOT), **env) == wanted
