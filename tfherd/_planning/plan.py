"""The plan: one pure function from a job, a cluster and its hosts' facts to what each task runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count, islice

from _tfherd_shared import placement, task_values
from _tfherd_shared.placement import Demand, Placed
from _tfherd_shared.records import CHIEF, LinksPlan, PlannedTask
from tfherd._base.errors import UserError
from tfherd._hosts.facts import Facts
from tfherd._hosts.inventory import Cluster
from tfherd._hosts.layout import Layout
from tfherd._hosts.problems import raise_blocking
from tfherd._job.schema import Job
from tfherd._planning import candidates, gpus, links
from tfherd._planning.addresses import Addresses
from tfherd._planning.task import Place as Place
from tfherd._planning.task import Task as Task
from tfherd._planning.task import Versions as Versions
from tfherd._planning.task import guarding as guarding
from tfherd._planning.task import of_place, on_end
from tfherd._planning.task import one_off_task as one_off_task

_MOST_WORKERS_A_PS = 8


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
    _links: LinksPlan | None = None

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
    if (job.min_workers or 1) > len(cluster.workers) and not job._takes_any_hosts:
        raise UserError(
            f"min_workers is {job.min_workers}, but {inventory_name} has only {len(cluster.workers)}. "
            "Lower it, or add workers."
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
    spreading = ", or remove the group ps, so that each worker's host gets one" if job.built_in else ""
    return (
        f"{fed} workers share the links of {len(remote_ps)} ps, and will mostly wait for them. "
        f"Add ps on other hosts, one for every {_MOST_WORKERS_A_PS} workers or fewer{spreading}."
    )


def hosts_of_tasks(job: Job, cluster: Cluster) -> dict[tuple[str, int], str]:
    """In start order. The four flags have no word for an evaluator, and an Estimator alone needs none."""
    spreads = job.built_in and not job._takes_any_hosts
    ps = cluster.ps or (placement.spread_ps(cluster.workers) if spreads else [])
    can_use_one = job.cluster != "flags" and (bool(ps) or not job.built_in)
    evaluators = [cluster.chief] if cluster.has_evaluator and can_use_one else []
    jobs = {"ps": ps, "worker": cluster.workers, "evaluator": evaluators}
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
        of_place(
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
        of_place(job, each, values[each.name], layouts[each.host], settings[each.host], versions)
        for each in places
    ]

    gaps = {name: task_values.gap(name) for name in [*values[CHIEF], *(job.sweep.over if job.sweep else ())]}
    gpus_of = {each.host: each.gpus for each in demand.candidates}
    kinds = {CHIEF: ("worker", 0), "worker": ("worker", 1), "ps": ("ps", 0), "evaluator": ("evaluator", 0)}
    scripts = {
        host: {
            kind: of_place(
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
        on_end(job, cluster.hosts[keeper], layouts[keeper], versions) if job.on_end else None,
        links.of(job, addresses, [] if queued else [task.host for task in tasks]),
    )
