"""The plan: one pure function from a job, a cluster and its hosts' facts to what each task runs."""

import json
import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count, islice

from _tfherd_shared import placement, task_status, task_values
from _tfherd_shared.placement import Demand, Placed
from _tfherd_shared.records import CHIEF, PlannedTask
from tfherd._base.errors import UserError
from tfherd._hosts.facts import Facts
from tfherd._hosts.inventory import Cluster, Host, Settings
from tfherd._hosts.layout import Layout
from tfherd._hosts.problems import raise_blocking
from tfherd._job import placeholders, trainer_flags
from tfherd._job.schema import Job
from tfherd._planning import candidates, gpus
from tfherd._planning.addresses import Addresses
from tfherd._runtime.catalog import GUARD_LIBRARY, SHIM

_MOST_WORKERS_A_PS = 8
_FOR_ONE_OFFS = ("kind", "batch_size", "dataset_dir", "input_fn", "read_fn", "val_batches", "min_score")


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


@dataclass(frozen=True)
class _Queued:
    """For a run that its keeper places. The plan's tasks are then only an example."""

    keeper: str
    chief: str | None
    demand: Demand
    first_ports: dict[str, int]
    scripts: dict[str, dict[str, Task]]  # by host and kind, with gaps for what the placement decides


@dataclass(frozen=True)
class Plan:
    tasks: list[Task]  # in start order
    ps_hosts: str
    worker_hosts: str
    supervisors: dict[str, tuple[str, int]]  # by host
    layouts: dict[str, Layout]
    versions: Versions
    hosts_sharing_gpus: frozenset[str]
    peers: tuple[str, ...] = ()  # the addresses and names that may connect, besides loopback
    queued: _Queued | None = None
    on_end: Task | None = None

    @property
    def chief(self) -> Task:
        return next(task for task in self.tasks if task.job == "worker")

    @property
    def keeper(self) -> str:
        return self.queued.keeper if self.queued else self.chief.host

    def on(self, host: str) -> list[Task]:
        return [task for task in self.tasks if task.host == host]


def fitted(job: Job, cluster: Cluster) -> Cluster:
    """Without the groups that the job has no use for."""
    is_alone = job.built_in and (job.workers or 1) == 1
    has_one_kind = job.cluster == "manual" and not job._placeholders & {
        "job_name",
        "ps_hosts",
        "cluster_json",
    }
    only_workers = job._has_only_workers or (job._takes_any_hosts and (is_alone or has_one_kind))
    return replace(cluster, ps=[], has_evaluator=False) if only_workers else cluster


def check(job: Job, cluster: Cluster, inventory_name: str) -> None:
    """What is wrong whatever the hosts turn out to be like."""
    if job.built_in and len(cluster.workers) > 1 and not cluster.ps and not job._takes_any_hosts:
        raise UserError(
            f"{inventory_name}: {len(cluster.workers)} workers need a ps, and the group ps has no hosts. "
            "Add one; it can be a worker's host."
        )
    if job.sweep and job.writes_to and job.writes_to.startswith(("/", "~")):
        raise UserError(
            f"writes_to: all trials on a host would write to {job.writes_to}. "
            "Have the script write to {{ model_dir }}, or to a path within its working folder."
        )


def too_few_ps(job: Job, cluster: Cluster) -> str | None:
    """docs/speed.md works out how many workers one ps's link can feed."""
    remote_ps = set(cluster.ps)
    fed = sum(bool(remote_ps - {host}) for host in cluster.workers)
    if not remote_ps or job._takes_any_hosts or fed <= _MOST_WORKERS_A_PS * len(remote_ps):
        return None
    halving = ", or set args.fp16_wire" if job.kind in ("classifier", "ssd") else ""
    return (
        f"{fed} workers share the links of {len(remote_ps)} ps, and will mostly wait for them. "
        f"Add ps on other hosts, one for every {_MOST_WORKERS_A_PS} workers or fewer{halving}."
    )


def hosts_of_tasks(job: Job, cluster: Cluster) -> dict[tuple[str, int], str]:
    """In start order. The four flags have no word for an evaluator, and an Estimator alone needs none."""
    can_use_one = job.cluster != "flags" and (bool(cluster.ps) or not job.built_in)
    evaluators = [cluster.chief] if cluster.has_evaluator and can_use_one else []
    jobs = {"ps": cluster.ps, "worker": cluster.workers, "evaluator": evaluators}
    return {(name, index): host for name, hosts in jobs.items() for index, host in enumerate(hosts)}


def addresses_of(job: Job, cluster: Cluster, facts: Mapping[str, Facts]) -> Addresses:
    return Addresses(cluster, facts, list(hosts_of_tasks(job, cluster).values()))


def make(job: Job, cluster: Cluster, facts: Mapping[str, Facts], versions: Versions) -> Plan:
    addresses = addresses_of(job, cluster, facts)
    chosen, problems = gpus.choose(job, cluster, facts)
    raise_blocking([*addresses.problems(), *problems])
    gpus_left = {host: iter(ids) for host, ids in chosen.items()}
    places = []
    for ((name, index), host), port in zip(
        hosts_of_tasks(job, cluster).items(), addresses.task_ports, strict=True
    ):
        own_gpus = list(islice(gpus_left[host], job.gpus_per_worker)) if name == "worker" else []
        places.append(Place(name, index, host, addresses.of[host], port, own_gpus))

    values = _values(job, places)
    layouts = _layouts(job, addresses, facts)
    tasks = [
        _task(
            job, place, values[place.name], layouts[place.host], cluster.hosts[place.host].settings, versions
        )
        for place in places
    ]
    return _plan(job, cluster, addresses, layouts, versions, tasks, values[CHIEF], cluster.chief)


def make_queued(
    job: Job, cluster: Cluster, facts: Mapping[str, Facts], versions: Versions, chief: str | None
) -> Plan:
    """`chief` is the host that the run is bound to, if any."""
    addresses, demand = addresses_of(job, cluster, facts), candidates.demand_of(job, cluster, facts)
    raise_blocking([*addresses.problems(), *candidates.problems(job, cluster, facts)])
    layouts = _layouts(job, addresses, facts)
    settings = {host: cluster.hosts[host].settings for host in layouts}
    ports = {host: count(each.port) for host, each in settings.items()}
    places = [
        Place(job_name, int(index), task.host, addresses.of[task.host], next(ports[task.host]), task.gpus)
        for task in _example(demand, list(layouts), chief)
        for job_name, index in [task.name.split("-")]
    ]
    values = _values(job, places)
    tasks = [
        _task(job, each, values[each.name], layouts[each.host], settings[each.host], versions)
        for each in places
    ]

    gaps = {name: task_values.gap(name) for name in [*values[CHIEF], *(job.sweep.over if job.sweep else ())]}
    gpus_of = {each.host: each.gpus for each in demand.candidates}
    kinds = {CHIEF: ("worker", 0), "worker": ("worker", 1), "ps": ("ps", 0), "evaluator": ("evaluator", 0)}
    scripts = {
        host: {
            kind: _task(
                job,
                Place(name, index, host, "", 0, gpus_of.get(host, []) if name == "worker" else []),
                gaps,
                replace(layout, name=task_values.gap("run")),
                settings[host],
                versions,
                shipped=layout,
            )
            for kind, (name, index) in kinds.items()
        }
        for host, layout in layouts.items()
    }
    first_ports = {host: each.port for host, each in settings.items()}
    queued = _Queued(cluster.keeper, chief, demand, first_ports, scripts)
    return _plan(job, cluster, addresses, layouts, versions, tasks, values[CHIEF], cluster.keeper, queued)


def _example(demand: Demand, hosts: list[str], chief: str | None) -> list[Placed]:
    """On idle hosts. If none was contacted, their GPUs are not known, so each is taken to have room."""
    offers = {host: list[int]() for host in hosts}
    offers |= {each.host: placement.everything(each) for each in demand.candidates}
    if found := placement.place(demand, offers, chief):
        return found
    roomy = [replace(each, gpus=[], given=[]) for each in demand.candidates]
    share = max(-(-demand.workers // len(roomy)), *(each.workers for each in roomy))
    return placement.place(replace(demand, candidates=roomy), dict.fromkeys(hosts, range(share))) or []


def _values(job: Job, places: list[Place]) -> dict[str, dict[str, str]]:
    return task_values.of_tasks(planned(places), name_of_the_chief(job), job.built_in)


def name_of_the_chief(job: Job) -> str:
    return job.chief_name if job.chief_is_apart else "worker"


def planned(places: Sequence[Place]) -> list[PlannedTask]:
    return [
        {"name": each.name, "host": each.host, "address": each.address, "port": each.port, "gpus": each.gpus}
        for each in places
    ]


def _layouts(job: Job, addresses: Addresses, facts: Mapping[str, Facts]) -> dict[str, Layout]:
    return {host: Layout(facts[host].user_home, facts[host].home, job.name, host) for host in addresses.of}


def _plan(
    job: Job,
    cluster: Cluster,
    addresses: Addresses,
    layouts: dict[str, Layout],
    versions: Versions,
    tasks: list[Task],
    values: Mapping[str, str],
    keeper: str,
    queued: _Queued | None = None,
) -> Plan:
    """`values` are the chief's."""
    scripts = [task for kinds in queued.scripts.values() for task in kinds.values()] if queued else []
    for task in [*tasks, *scripts] if not job._has_tensorflow else ():
        # Left to itself, gloo listens where the host's name leads, and that is often 127.0.1.1.
        if interface := addresses._interface_of(task.host):
            task.env.setdefault("GLOO_SOCKET_IFNAME", interface)
    return Plan(
        tasks,
        values["ps_hosts"],
        values["worker_hosts"],
        {host: (address, addresses.supervisor_ports[host]) for host, address in addresses.of.items()},
        layouts,
        versions,
        frozenset(host for host in layouts if cluster.hosts[host].settings.share_gpus),
        (*addresses.peers(), *job.allow_from),
        queued,
        _on_end(job, cluster.hosts[keeper], layouts[keeper], versions) if job.on_end else None,
    )


def _on_end(job: Job, host: Host, layout: Layout, versions: Versions) -> Task:
    changes = {"cluster": "manual", "command": job.on_end, "args": {}, "shim": False, "compat_v1": False}
    place = Place("on_end", 0, host.name, "", 0, [])
    return _task(job.model_copy(update=changes), place, _alone(place), layout, host.settings, versions)


def _alone(place: Place) -> dict[str, str]:
    """The values of a task that is in no cluster."""
    own = {"task": place.name, "gpus": ",".join(map(str, place.gpus)), "job_name": place.job}
    config = json.dumps({"cluster": {}, "task": {"type": place.job, "index": 0}})
    numbers = {"rank": "0", "world_size": "1", "task_index": "0"}
    return dict.fromkeys(placeholders.NAMES, "") | own | numbers | {"tf_config": config}


def guarding(layout: Layout, versions: Versions) -> dict[str, str]:
    """What goes first in these variables, for a program to be guarded."""
    library = f"{layout.layer(versions.tfherd)}/{GUARD_LIBRARY}"
    folder, name = posixpath.split(library)
    # LD_PRELOAD is split at spaces, and LD_LIBRARY_PATH is not.
    return {"LD_PRELOAD": name, "LD_LIBRARY_PATH": folder} if " " in library else {"LD_PRELOAD": library}


def one_off_task(
    job: Job, host: Host, layout: Layout, versions: Versions, gpus: list[int], flags: Mapping[str, str]
) -> Task:
    """The built-in trainer on its own, as for `evaluate`. The checkpoint tells it the rest."""
    kept = {name: job.args[name] for name in _FOR_ONE_OFFS if job.built_in and name in job.args}
    alone = job.model_copy(update={"cluster": "manual", "command": [], "args": kept | dict(flags)})
    place = Place("one-off", 0, host.name, "", 0, gpus)
    return _task(alone, place, _alone(place), layout, host.settings, versions)


def _task(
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
        argv=_argv(job, python, values, finetune if place.name == "worker-0" else ""),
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
    if job.finetune:
        del flags["finetune"]  # a path on the laptop
        flags |= {"finetune": finetune} if finetune else {}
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
