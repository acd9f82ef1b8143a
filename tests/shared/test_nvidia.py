"""From nvidia-smi's answers, through the real probe, to the choice of GPUs."""

import pytest

from _tfherd_shared import nvidia
from tests.cluster import nvidia_smi
from tests.cluster.nvidia_smi import Card
from tests.tfherd.builders import cluster, script_job
from tests.tfherd.hosts import test_facts
from tests.tfherd.hosts.test_facts import HOST, probe
from tfherd._hosts import facts
from tfherd._planning import gpus
from tfherd._transport.link import script

A100 = {"name": "NVIDIA A100-PCIE-40GB", "capability": "8.0", "total": 40960}
REMOTE_DESKTOP = "/usr/libexec/gnome-remote-desktop-daemon"
LOST = "Unable to determine the device handle for GPU1: 0000:65:00.0: Unknown Error"


def chosen(output, runtime="tf1.14", **settings):
    """The ids, or the problems as text."""
    hosts = cluster("", "a", a={f"tfherd_{name}": value for name, value in settings.items()})
    job = script_job().model_copy(update={"runtime": runtime})
    ids, problems = gpus.choose(job, hosts, {"a": facts.parse(output, HOST)})
    return "\n".join(map(str, problems)) or ids["a"]


@pytest.fixture
def answering(tmp_path):
    def with_cards(*cards, driver="535.104.05"):
        nvidia_smi.write(tmp_path / "real", *cards, driver=driver)
        return probe(tmp_path, f'exec "{tmp_path}/real/nvidia-smi" "$@"')

    return with_cards


@pytest.mark.parametrize("driver", ["418.87.01", "470.82.01", "535.104.05"])
@pytest.mark.parametrize(
    ("card", "is_idle"),
    [
        (Card(used=700), True),
        (Card(used=2100, busy=25, display=True), True),
        (Card(used=380, computing=True, program=REMOTE_DESKTOP), True),
        (Card(used=90, computing=True, program="/opt/chat/chat --type=gpu-process --features=a,b"), True),
        (Card(used=30, computing=True, program="/usr/bin/some-editor"), True),
        (Card(used=2100), False),  # a process in another container
        (Card(used=7000, display=True), False),
        (Card(used=600, busy=95, display=True), False),
        (Card(used=140, computing=True, display=True), False),
        (Card(used=140, computing=True, program="/home/gnome-fan/bin/python"), False),
    ],
)
def test_a_desktops_own_use_is_not_busy_and_anybody_elses_is(answering, card, is_idle, driver):
    found = chosen(answering(card, driver=driver))
    assert found == [0] if is_idle else "GPU 0 is in use" in found


@pytest.mark.parametrize(("used", "computing"), [("31", False), ("140", True), ("[N/A]", True)])
def test_a_process_without_a_name_computes_if_there_is_room_for_a_cuda_context(used, computing):
    (gpu,) = nvidia.parse(f"0, GPU-a, {used}, 8192, 0, 550.67, NVIDIA GeForce RTX 2070, 7.5", "GPU-a")
    assert gpu.computing == computing


def test_the_biggest_gpu_is_taken_first_and_of_equals_one_without_a_screen(answering):
    small, screen = Card("GeForce GT 730", "3.5", total=2002), Card(total=11175, display=True)
    output = answering(small, screen, Card(total=11170))
    assert [chosen(output, workers=count) for count in (1, 2, 3)] == [[2], [1, 2], [0, 1, 2]]
    assert gpus.spare(script_job(), HOST, facts.parse(output, HOST)) == [2]


@pytest.mark.parametrize(
    ("capability", "names"),
    [
        ((8,), "GRID A100D-20C, GRID A100DX-80C, GRID A100-4C, NVIDIA A40-8Q, NVIDIA RTXA6000-12Q"),
        ((3, 0), "GRID K2, GRID K340, GRID K260Q, Tesla K10.G1.8GB, Quadro K4200, Quadro K2100M"),
        ((3, 0), "GeForce GTX 680, GeForce GTX 660 Ti, NVIDIA GeForce GTX 770, GeForce GT 750M"),
        (None, "GRID T4-8Q, GRID V100DX-32C, GRID RTX6000-4Q, GRID M60-8Q, Tesla K20Xm, Tesla K80"),
        (None, "Quadro K620, Quadro K2200, Quadro K5200, Quadro K6000, GeForce GTX 750 Ti, GeForce GTX 780"),
    ],
)
def test_with_an_old_driver_vgpus_and_keplers_are_known_by_name(capability, names):
    for name in names.split(", "):
        assert nvidia.parse(f"0, GPU-a, 0, 4096, 0, 470.82.01, {name}", "")[0].capability == capability, name


def test_a_refusal_tells_when_the_other_runtime_needs_a_newer_driver(answering):
    said = chosen(answering(Card("GRID A100D-20C"), driver="470.82.01"))
    assert "compute capability 8.x" in said
    assert "driver is 470.82.01" in chosen(answering(Card(), driver="470.82.01"), "tf2.15")
    assert "needs driver 525.60.13 or later" in said


@pytest.mark.parametrize(
    "card",
    [Card(**A100, mig=True), Card(**A100 | {"total": "[Insufficient Permissions]"}, busy="[N/A]")],
)
def test_mig_is_named_and_taken_only_when_asked_for(answering, card):
    output = answering(card)
    assert "split by MIG" in chosen(output)
    assert "Have MIG turned off" in chosen(output, "tf2.15")
    assert "Have MIG turned off" in chosen(output, "tf2.15", gpus=0)
    assert chosen(output, "tf2.15", share_gpus=True) == [0]
    assert chosen(answering(card, Card(**A100)), "tf2.15") == [1]


@pytest.mark.parametrize(
    "answer",
    [
        f"echo {LOST}; echo; echo No devices were found; exit 6",
        f"echo {LOST}; echo 0, GPU-a, 0, 11441, 0, 550.67, Tesla T4, 7.5",
    ],
)
def test_a_lost_gpu_is_a_fault(tmp_path, answer):
    output = probe(tmp_path, answer)
    assert f"it has lost a GPU (nvidia-smi says: {LOST}). Have the host rebooted" in chosen(output)
    assert chosen(output, gpus="none") == []


def test_a_job_without_tensorflow_has_no_limits_of_driver_or_model(answering):
    output = answering(Card(**A100), driver="384.130")
    assert "driver is 384.130" in chosen(output)
    assert chosen(output, "none") == [0]


def test_nvidia_smi_is_found_where_wsl_keeps_it(tmp_path, monkeypatch):
    nvidia_smi.write(tmp_path / "lib", Card("NVIDIA GeForce RTX 2060", "7.5"), driver="536.23")
    moved = script("common.sh").replace(":/usr/lib/wsl/lib ", f":{tmp_path}/lib ") + script("probe.sh")
    monkeypatch.setattr(test_facts, "script", lambda name: moved)
    assert chosen(probe(tmp_path, wants_gpus="yes")) == [0]
