"""`doctor --train`: have the trainer check each device of each host, one after the other."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

from _tfherd_shared import nvidia
from _tfherd_shared.nvidia import Gpu
from tfherd._base import events
from tfherd._base.errors import UserError
from tfherd._base.paths import VERSION
from tfherd._context.step import HostStep, Step
from tfherd._context.store import Field, Store
from tfherd._hosts.problems import Problem
from tfherd._planning import gpus
from tfherd._report import devices
from tfherd._report.devices import Device
from tfherd._steps import doctor, preflight
from tfherd._steps._one_off import GpuTaken, OneOff

# With only these wrong, a host can still train by itself on whichever devices are left.
_NO_HINDRANCE = ("driver", "gpu_model", "gpu", "address", "network")
_CURES = {
    "wrong": "Do not train on it, and report this with the output of doctor --train.",
    "failed": "If you cannot fix that, report it with the output of doctor --train.",
}
# Claiming layers has made the run's folder, which would pass for a run.
_TIDY = """
cd "$run" 2>/dev/null || exit 0
for entry in * hosts/*/*; do
    case $entry in hosts | errands | hosts/*/uses | "*" | "hosts/*/*") ;; *) exit 0 ;; esac
done
own=hosts/$host
rmdir "$own"/uses/* "$own/uses" "$own" hosts errands "$run" 2>/dev/null || true
"""


class _Checked(Store):
    """By host."""

    devices = Field[list[Device]]()


def check(step: HostStep) -> None:
    if step.host not in step.cluster.task_hosts:
        return
    hindrances = [
        problem
        for problem in doctor.all_problems(step)
        if problem.host == step.host and problem.blocks and problem.check not in _NO_HINDRANCE
    ]
    if hindrances or step.check_mode:
        reason = hindrances[0].cause if hindrances else "--check runs nothing"
        found = [Device(step.host, "CPU", "skipped", reason)]
    else:
        found = []
        try:
            for device in _check_each(step):
                found.append(device)
        except UserError as error:  # the other hosts' results are still worth having
            reason = str(error).removeprefix(f"{step.host}: ")
            found.append(Device(step.host, "GPUs" if found else "CPU", "failed", reason))
    _Checked(step.state.folder, step.host).devices.write(found)


def tidy(step: HostStep) -> None:
    """Once all hosts are done, since they may share the folder."""
    if step.reached(step.host) and not step.check_mode:
        with suppress(UserError):  # the report tells of a host that has been lost
            step.link.run(_TIDY)


def report(step: Step) -> None:
    checked = [
        device
        for host in step.cluster.task_hosts
        for device in _Checked(step.state.folder, host).devices.get() or ()
    ]
    problems = doctor.all_problems(step) + [
        Problem(each.host, "train", f"{each.device}: {each.reason.rstrip('.')}", _CURES[each.verdict])
        for each in checked
        if each.verdict in _CURES
    ]
    if not step.options.json:
        events.output(devices.as_text(VERSION, step.job.runtime, checked))
    more = {"tfherd": VERSION, "runtime": step.job.runtime, "verdict": devices.verdict(checked)}
    doctor.tell(step, problems, more | {"devices": list(map(asdict, checked))})


def _check_each(step: HostStep) -> Iterator[Device]:
    host = step.cluster.hosts[step.host]
    obstacles, cards = gpus.obstacles(step.job, host, step.found), step.found.gpus
    as_a_one_off = replace(step)  # which gets CUDA if any GPU is spare, and leaves the run's layers claimed
    as_a_one_off.needs = replace(step.needs, is_one_off=True)
    one_off = OneOff(as_a_one_off, with_code=False)
    yield _train(one_off, step, Device(step.host, "CPU", "ok"), [])
    for gpu in (card for card in cards if card.index in obstacles):
        device = Device(step.host, f"GPU {gpu.index}", "skipped", obstacles[gpu.index], _about(gpu))
        if not device.reason:
            preflight.probe(step)  # somebody may have begun to use it meanwhile
            now = gpus.obstacles(step.job, host, step.found)
            device = replace(device, reason=now.get(gpu.index, "nvidia-smi no longer shows it"))
        yield device if device.reason else _train(one_off, step, device, [gpu.index])


def _about(gpu: Gpu) -> dict[str, str]:
    return {
        "name": gpu.name,
        "memory": f"{gpu.total_mebibytes} MiB" if gpu.total_mebibytes else "",
        "compute_capability": nvidia.dotted(gpu.capability or ()),
        "driver": nvidia.dotted(gpu.driver or ()),
    }


def _train(one_off: OneOff, step: HostStep, device: Device, ids: list[int]) -> Device:
    events.say("Train", f"on {step.host}, with {device.device if ids else 'its CPU'}")
    flags = {"mode": "checking"}
    if step.job.built_in and "use_fp16" in step.job.args:
        flags["use_fp16"] = step.job.args["use_fp16"]
    with tempfile.TemporaryDirectory() as scratch:
        try:
            out, failure = one_off.attempt_on(ids, flags, Path(scratch), f"Training on {step.host}")
        except GpuTaken:
            one_off.remove()
            return replace(device, reason=f"{device.device} is in use (by another task)")
        written = out / "check.json"
        found = json.loads(written.read_bytes()) if written.exists() else {}
    trials, cpu = found.pop("trials", []), found.pop("cpu", "")
    device = replace(
        device, trials=trials, reason=failure, about=device.about if ids else {"name": cpu, **found}
    )
    if not all(trial["agrees"] for trial in trials):
        return replace(device, verdict="wrong")
    return replace(device, verdict="failed" if failure else "ok")
