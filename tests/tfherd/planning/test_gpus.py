import pytest

from _tfherd_shared import nvidia
from _tfherd_shared.nvidia import Gpu
from tests.tfherd.builders import cluster, facts, job, planned, script_job
from tfherd._hosts.facts import Claims, RunOnHost
from tfherd._planning import gpus

OLD_DRIVER = """\
0, GPU-aaaa, 10871, 11178, 97, 418.87.01, GeForce GTX 1080 Ti
WARNING: infoROM is corrupted at gpu 0000:B3:00.0
1, GPU-bbbb, 0, 2002, [Not Supported], 418.87.01, GeForce GT 730
"""
NEW_DRIVER = """\
0, GPU-aaaa, 4, 16384, 0, 535.104.05, Tesla V100-SXM2-16GB, 7.0
1, GPU-bbbb, [N/A], [N/A], [N/A], 535.104.05, NVIDIA GB10, 12.1
"""
AMPERE = {"name": "NVIDIA A100", "capability": (8, 0)}
BUSY = {"used_mebibytes": 11059, "total_mebibytes": 11178}


def chosen(present, found=None, per_worker=1, **settings):
    """The ids for host a, or its problems as text."""
    hosts = cluster("", "a", a={f"tfherd_{name}": value for name, value in settings.items()})
    all_facts = {"a": facts(gpus=tuple(present), **found or {})}
    ids, problems = gpus.choose(script_job(gpus_per_worker=per_worker), hosts, all_facts)
    return "\n".join(map(str, problems)) or ids["a"]


def test_an_old_drivers_rows_are_read_around_its_warnings():
    assert nvidia.parse(OLD_DRIVER, "GPU-aaaa\nGPU-aaaa\n") == (
        Gpu(0, "GeForce GTX 1080 Ti", 10871, 11178, 97, True, (418, 87, 1)),
        Gpu(1, "GeForce GT 730", 0, 2002, None, False, (418, 87, 1)),
    )


def test_a_new_driver_tells_the_compute_capability():
    assert nvidia.parse(NEW_DRIVER, "[Not Supported]") == (
        Gpu(0, "Tesla V100-SXM2-16GB", 4, 16384, 0, False, (535, 104, 5), (7, 0)),
        Gpu(1, "NVIDIA GB10", None, None, None, False, (535, 104, 5), (12, 1)),
    )


@pytest.mark.parametrize(
    ("name", "capability"),
    [
        *((name, (8,)) for name in ("A100-SXM4-40GB", "NVIDIA A10G", "NVIDIA A100X", "GeForce RTX 3090")),
        *((name, None) for name in ("Quadro RTX 3000", "GeForce RTX 2080 Ti", "Tesla T4", "Tesla K80")),
    ],
)
def test_with_an_old_driver_ampere_is_known_by_its_name(name, capability):
    assert nvidia.parse(f"0, GPU-aaaa, 0, 8000, 0, 470.82.01, {name}", "")[0].capability == capability


@pytest.mark.parametrize("cell", ["[GPU is lost]", "[Unknown Error]", "[GPU requires reset]"])
def test_a_gpu_that_is_out_of_order_is_not_taken_for_idle(cell):
    table = f"0, GPU-a, {cell}, {cell}, {cell}, 418.67, Tesla T4\n1, GPU-b, 0, 15079, 0, 418.67, Tesla T4"
    assert chosen(nvidia.parse(table, "")) == [1]
    assert "GPU 0 is out of order" in chosen(nvidia.parse(table, ""), gpus=0, share_gpus=True)


@pytest.mark.parametrize(
    ("first", "ids"),
    [
        ({}, [0]),
        ({"used_mebibytes": 300, "busy_percent": 2}, [0]),  # a desktop
        (BUSY, [1]),
        ({"busy_percent": 60}, [1]),
        ({"computing": True}, [1]),
        (AMPERE, [1]),
        ({"capability": (3, 0)}, [1]),
    ],
)
def test_auto_takes_the_first_idle_gpu_that_tensorflow_drives(first, ids):
    assert chosen([Gpu(0, **first), Gpu(1, capability=(7, 5))]) == ids


def test_each_worker_gets_gpus_of_its_own():
    found = {"gpus": (Gpu(0), Gpu(1, **BUSY), Gpu(2), Gpu(3), Gpu(4))}
    made = planned(script_job(gpus_per_worker=2), cluster("a", "a", a={"tfherd_workers": 2}), a=found)
    assert [task.gpus for task in made.tasks] == [[], [0, 2], [3, 4]]


def test_a_gpu_that_another_job_has_claimed_but_not_yet_touched_is_in_use():
    claimed = {"other_claims": Claims(gpus=frozenset({0}))}
    assert chosen([Gpu(0), Gpu(1)], claimed) == [1]
    assert "GPU 0 is in use (by another task)" in chosen([Gpu(0), Gpu(1)], claimed, gpus=0)


@pytest.mark.parametrize("setting", ["auto", 1])
def test_a_running_job_keeps_its_own_gpu(setting):
    ours = {"run": RunOnHost(claims=Claims(gpus=frozenset({1})))}
    assert chosen([Gpu(0), Gpu(1, **BUSY)], ours, gpus=setting) == [1]


@pytest.mark.parametrize(
    ("addresses", "of_b", "ids"),
    [
        (["192.0.2.1", "192.0.2.1"], {}, {"a": [0], "b": [1]}),
        (["127.0.0.1", "::1"], {}, {"a": [0], "b": [1]}),
        (["192.0.2.1", "192.0.2.1"], {"tfherd_gpus": 0}, {"a": [1], "b": [0]}),
        (["192.0.2.1", "192.0.2.2"], {}, {"a": [0], "b": [0]}),
        (["10.0.2.15", "10.0.2.15"], {"tfherd_address": "192.0.2.2"}, {"a": [0], "b": [0]}),  # behind NAT
    ],
)
def test_two_names_of_one_machine_do_not_get_the_same_gpu(addresses, of_b, ids):
    found = {host: facts(address=at, gpus=(Gpu(0), Gpu(1))) for host, at in zip("ab", addresses, strict=True)}
    assert gpus.choose(job(), cluster(b=of_b), found) == (ids, [])


def test_too_few_gpus_are_refused_with_the_reason_for_each():
    assert chosen([Gpu(0, **BUSY), Gpu(1), Gpu(2, **AMPERE)], workers=2).startswith(
        "a: its workers need 2 GPUs, and 1 can be had "
        "(GPU 0 is in use (10.8 of 11 GB); TensorFlow 1.14 cannot drive GPU 2, NVIDIA A100). "
        "Deploy with --wait"
    )


@pytest.mark.parametrize(
    ("settings", "ids"),
    [
        ({"gpus": "1,1", "workers": 2}, [1, 1]),
        ({"gpus": 0, "share_gpus": True}, [0]),
        ({"share_gpus": True}, [1]),
        ({"share_gpus": True, "workers": 4}, [1, 2, 0, 1]),
    ],
)
def test_a_gpu_is_shared_when_that_is_asked_for(settings, ids):
    assert chosen([Gpu(0, **BUSY), Gpu(1), Gpu(2, used_mebibytes=2000)], **settings) == ids


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (
            {"gpus": 0},
            "a: GPU 0 is in use (10.8 of 11 GB). Deploy with --wait to queue the run, "
            "or set tfherd_gpus=1 for this host",
        ),
        ({"gpus": "0,1", "workers": 2}, "or set tfherd_gpus=none for this host"),
        ({"gpus": 7}, "nvidia-smi shows no GPU 7"),
        ({"gpus": 1, "workers": 2}, "need 2 GPUs, and tfherd_gpus lists 1"),
        ({"gpus": "1,1", "per_worker": 2}, "one worker the same GPU twice"),
        ({"share_gpus": True, "per_worker": 3}, "need 3 GPUs"),
        ({"gpus": 2}, "GPU 2 (NVIDIA A100) has compute capability 8.0"),
    ],
)
def test_gpus_that_cannot_be_had_as_asked_are_refused(settings, message):
    assert message in chosen([Gpu(0, **BUSY), Gpu(1), Gpu(2, **AMPERE)], **settings)


@pytest.mark.parametrize(
    ("gpu", "message"),
    [(Gpu(0, **AMPERE), "drives only 3.5 to 7.5"), (Gpu(0, driver=(390, 116)), "driver is 390.116")],
)
def test_what_the_runtime_cannot_drive_is_refused_unless_it_is_not_used(gpu, message):
    assert message in chosen([gpu])
    assert chosen([gpu], python="/opt/tf/bin/python") == [0]
    assert chosen([gpu], gpus="none") == chosen([gpu], per_worker=0) == []


def test_the_oldest_driver_of_cuda_10_will_do():
    assert chosen([Gpu(0, driver=(410, 48))]) == [0]


def test_only_a_host_with_no_gpu_falls_back_on_the_cpu():
    assert chosen([]) == chosen([], {"gpu_error": "No devices were found"}) == []
    said = "Failed to initialize NVML: Driver/library version mismatch\nNVML library version: 535.104"
    assert "(Failed to initialize NVML: Driver/library version mismatch)" in chosen([], {"gpu_error": said})
