"""What one task runs: its command and environment. Pure."""

import json
import posixpath
from collections.abc import Mapping
from dataclasses import dataclass, field

from _tfherd_shared import task_status
from tfherd._hosts.inventory import Host, Settings
from tfherd._hosts.layout import Layout
from tfherd._job import placeholders, trainer_flags
from tfherd._job.schema import Job
from tfherd._runtime.catalog import SHIM, preloading_the_guard

_FOR_ONE_OFFS = (
    *("kind", "batch_size", "dataset_dir", "val_batches", "min_score"),
    *("model_fn", "input_fn", "read_fn", "custom_objects_fn"),
)


@dataclass(frozen=True)
class Versions:
    """The ids of the layers, and the content hashes of code and data."""

    tools: str
    tfherd: str
    runtime: str
    cuda: str
    code: str | None
    data: str | None
    weights: str | None = None  # to fine-tune: VERSION/PREFIX
    requirements: str | None = None
    optuna: str | None = None
    conventions: str | None = None  # no version, but the JSON that goes with pretrained weights


@dataclass(frozen=True)
class Place:
    job: str  # ps, worker or evaluator
    index: int
    host: str
    address: str
    port: int
    gpus: list[int]

    @property
    def name(self) -> str:
        return f"{self.job}-{self.index}"

    @property
    def endpoint(self) -> str:
        return f"{self.address}:{self.port}"


@dataclass(frozen=True)
class Task(Place):
    argv: list[str]
    env: dict[str, str]
    search_first: dict[str, str]  # goes before what the host has in PATH and its like
    cwd: str
    setup: str = field(default="", repr=False)  # the host's tfherd_setup


def on_end(job: Job, host: Host, layout: Layout, versions: Versions) -> Task:
    changes = {"cluster": "manual", "command": job.on_end, "args": {}, "shim": False, "compat_v1": False}
    place = Place("on_end", 0, host.name, "", 0, [])
    return of_place(job.model_copy(update=changes), place, _alone(place), layout, host.settings, versions)


def _alone(place: Place) -> dict[str, str]:
    """The values of a task that is in no cluster."""
    own = {"task": place.name, "gpus": ",".join(map(str, place.gpus)), "job_name": place.job}
    config = json.dumps({"cluster": {}, "task": {"type": place.job, "index": 0}})
    numbers = {"rank": "0", "world_size": "1", "task_index": "0"}
    return dict.fromkeys(placeholders.NAMES, "") | own | numbers | {"tf_config": config}


def guarding(layout: Layout, versions: Versions) -> dict[str, str]:
    """What goes first in these variables, for a program to be guarded."""
    return preloading_the_guard(layout.layer(versions.tfherd))


def one_off_task(
    job: Job, host: Host, layout: Layout, versions: Versions, gpus: list[int], flags: Mapping[str, str]
) -> Task:
    """The built-in trainer on its own, as for `evaluate`. The checkpoint tells it the rest."""
    kept = {name: job.args[name] for name in _FOR_ONE_OFFS if job.built_in and name in job.args}
    alone = job.model_copy(update={"cluster": "manual", "command": [], "args": kept | dict(flags)})
    place = Place("one-off", 0, host.name, "", 0, gpus)
    return of_place(alone, place, _alone(place), layout, host.settings, versions)


def of_place(
    job: Job,
    place: Place,
    cluster_values: Mapping[str, str],
    layout: Layout,
    settings: Settings,
    versions: Versions,
    shipped: Layout | None = None,
) -> Task:
    """A trial reads what was `shipped` to its sweep."""
    shipped = shipped or layout
    data_dir = shipped.version("data", versions.data) if versions.data else ""
    if data_dir and job._copies_data:
        data_dir = layout._data_copy
    values = {
        **cluster_values,
        "data_dir": layout.given(job.data_on_hosts) if job.data_on_hosts else data_dir,
        "model_dir": f"{layout.run}/model",
    }
    own_python = settings.python
    python = layout.given(own_python) if own_python else f"{layout.layer(versions.runtime)}/bin/python"

    finetune = shipped.version("weights", versions.weights) if versions.weights else ""
    env = _environment(job, place, layout, values) | settings.env
    search_first = {"PATH": [posixpath.dirname(python)], "PYTHONPATH": _python_path(job, layout, versions)}
    if not own_python:
        env = _runtime_environment(job, place, layout, versions) | env
        search_first["PATH"][:0] = (
            [f"{layout.layer(versions.requirements)}/bin"] if versions.requirements else []
        )
    if place.gpus and job._has_tensorflow and not own_python:
        search_first["LD_LIBRARY_PATH"] = [f"{layout.layer(versions.cuda)}/lib"]
        if job.runtime == "tf2.15":  # it takes the first ptxas on PATH, and a host's may be of any CUDA
            search_first["PATH"].insert(0, f"{layout.layer(versions.cuda)}/bin")
    for key, first in guarding(layout, versions).items():
        search_first.setdefault(key, []).append(first)
    return Task(
        **vars(place),
        argv=_argv(job, python, values, finetune if place.name == "worker-0" else "")
        + ([f"--conventions={versions.conventions}"] if versions.conventions and job.built_in else []),
        env=env,
        search_first={key: ":".join(folders) for key, folders in search_first.items() if folders},
        cwd=f"{layout.run}/work",
        setup=settings.setup,
    )


def _python_path(job: Job, layout: Layout, versions: Versions) -> list[str]:
    ours = layout.layer(versions.tfherd)
    could_hide_the_users = not job.built_in and (job.code or job.requirements)
    shim = [f"{ours}/{SHIM}"] if job.is_shimmed or job.compat_v1 else []
    return shim if could_hide_the_users else [*shim, ours]


def _runtime_environment(job: Job, place: Place, layout: Layout, versions: Versions) -> dict[str, str]:
    env = {"PYTHONNOUSERSITE": "1"}
    if versions.requirements or job.is_shimmed:
        # As the user's site it comes before the runtime's packages, and its .pth files count.
        env = {
            "PYTHONNOUSERSITE": "",
            "PYTHONUSERBASE": layout.layer(versions.requirements or versions.tfherd),
        }
    if job.is_shimmed:
        env["TFHERD_SHIM_FOLDER"] = f"{layout.layer(versions.tfherd)}/{SHIM}"
    if place.gpus and job.runtime == "tf2.15":  # it compiles some kernels as it goes, with ptxas from there
        env["XLA_FLAGS"] = f"--xla_gpu_cuda_data_dir='{layout.layer(versions.cuda)}'"
    return env


def _argv(job: Job, python: str, values: Mapping[str, str], finetune: str) -> list[str]:
    program, *words = job.command or ["python", "-m", "trainer"]
    flags = dict(job.args)
    if job.built_in:
        flags = {"dataset_dir": "{{ data_dir }}", "model_dir": "{{ model_dir }}", **flags}
    if of_weights := job._flag_of_weights:
        del flags[of_weights]  # it names something that only the laptop has
        flags |= {of_weights: finetune} if finetune else {}
    flags |= _swept("args", values)
    if job.cluster == "flags":
        flags |= {name: f"{{{{ {name} }}}}" for name in trainer_flags.CLUSTER_FLAGS}
    return [
        python if program in ("python", "python3") else placeholders.filled(program, values),
        *(placeholders.filled(word, values) for word in words),
        *(f"--{name}={placeholders.filled(value, values)}" for name, value in flags.items()),
    ]


def _swept(section: str, values: Mapping[str, str]) -> dict[str, str]:
    return {
        key.removeprefix(f"{section}."): gap for key, gap in values.items() if key.startswith(f"{section}.")
    }


def _environment(job: Job, place: Place, layout: Layout, values: Mapping[str, str]) -> dict[str, str]:
    name, visible = values["task"], values["gpus"]
    env = {
        "CUDA_DEVICE_ORDER": "PCI_BUS_ID",  # the ids of nvidia-smi
        "CUDA_VISIBLE_DEVICES": visible,
        "PYTHONUNBUFFERED": "1",
        # Nothing is written outside tfherd_home.
        "TMPDIR": f"{layout.run}/tmp/{name}",
        "TFHERD_PEERS": f"{layout.own}/frozen/peers",
        task_status.VARIABLE: f"{layout.own}/frozen/{name}.status",
        "KERAS_HOME": layout.path("cache/keras"),
    }
    if place.gpus:
        env |= {"CUDA_CACHE_PATH": layout.path("cache/cuda"), "TFHERD_GPUS": visible}
        if job.gpu_memory_fraction:
            env["TFHERD_GPU_MEMORY_FRACTION"] = str(job.gpu_memory_fraction)
    if place.job == "worker":
        env["TFHERD_PACE"] = f"{layout.own}/frozen/{name}.pace"
    if place.name == "worker-0":
        env["TFHERD_PROGRESS"] = f"{layout.run}/progress.json"
        env |= {"TFHERD_WARNINGS": f"{layout.own}/frozen/warnings"} if job.is_shimmed else {}
    if job.cluster == "tf_config" or job.is_shimmed:
        env["TF_CONFIG" if job.cluster == "tf_config" else "TFHERD_CLUSTER"] = values["tf_config"]
    if job.is_shimmed:
        env["TFHERD_MODEL_DIR"] = values["model_dir"]
    if job.compat_v1:
        env |= {"TFHERD_COMPAT_V1": "1", "TFHERD_SHIM": "on" if job.is_shimmed else "off"}
    return (
        env
        | {key: placeholders.filled(value, values) for key, value in job.env.items()}
        | _swept("env", values)
    )
