"""What a step is given, and what it can ask for."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from _tfherd_shared.placement import Demand
from _tfherd_shared.records import Document
from tfherd._base import events
from tfherd._base.errors import UserError
from tfherd._base.paths import cache_dir
from tfherd._context.needs import Needs
from tfherd._context.options import Options
from tfherd._context.state import EarlierRoles, Request, State
from tfherd._context.store import Field, Store, Value
from tfherd._hosts import facts
from tfherd._hosts.facts import Facts
from tfherd._hosts.inventory import Cluster
from tfherd._hosts.layout import Layout, layer_folder
from tfherd._job.schema import Job
from tfherd._planning import candidates, gpus, inputs, plan, whereabouts
from tfherd._planning.addresses import Addresses
from tfherd._results import checkpoint_choice
from tfherd._results.checkpoint_choice import Checkpoint
from tfherd._results.folder import Results
from tfherd._results.history import folders, order
from tfherd._results.resume_from import ResumePoint, find_resume_point
from tfherd._runtime import requirements
from tfherd._runtime.layers import Layer, Layers, of_requirements, optuna
from tfherd._runtime.layers import tools as tools_layer
from tfherd._transport import selection, snapshot
from tfherd._transport import summary as summaries
from tfherd._transport.link import Connection, Link
from tfherd._transport.snapshot import Snapshot

_MOST_HOSTS_NAMED = 3
_T = TypeVar("_T")


@dataclass
class Step:
    state: State
    options: Options
    check_mode: bool
    diff_mode: bool
    batch: list[str]  # the play's hosts that --limit and `serial` leave, and that have not failed

    @property
    def play_hosts(self) -> list[str]:
        """Those on which this role runs."""
        skipped = [*(self.state.skipped_hosts.get() or ()), *(self.state.left_out.get() or ())]
        return [host for host in self.batch if host not in skipped]

    @cached_property
    def needs(self) -> Needs:
        return self._from_preflight(self.state.needs)

    @cached_property
    def request(self) -> Request:
        return self._from_preflight(self.state.request)

    @property
    def earlier_roles(self) -> EarlierRoles:
        return self.state.earlier_roles(self.job.name)

    @property
    def start_options(self) -> Options:
        return self.state.start_options.get() or self.options

    @property
    def job(self) -> Job:
        return self.request.job

    @property
    def cluster(self) -> Cluster:
        return self.request.cluster

    @property
    def is_queued(self) -> bool:
        """Whether the keeper places the run, and not the laptop."""
        return self.request.waits or self.job._takes_any_hosts or self.job._outlives_hosts

    @property
    def may_be_anywhere(self) -> bool:
        return self.request.is_by_name or self.job._takes_any_hosts

    def revise(self, request: Request) -> None:
        """For this step and all later ones."""
        self.state.request.write(request)
        vars(self).pop("request", None)

    @property
    def results(self) -> Results:
        """Of the run as its chief has it. That is runs/NAME/, unless a later state has been fetched there."""
        return Results(self.request.runs, self.state.results_name.get() or self.job.name)

    @property
    def layers(self) -> Layers:
        return self.state.layers.once(lambda: Layers.of(self.job.runtime))

    @property
    def nothing_to_start(self) -> bool:
        return (decision := self.state.decision.get()) is not None and decision.action != "start"

    def claim_results(self, run_id: str) -> bool:
        """Returns whether another run's had to make way."""
        record, before = self.facts_or_guesses()[self.cluster.chief].run.record, self.results.run_id()
        record = record if record.get("id") == run_id else {}
        with folders.opened(self.request.runs, self.job.name, run_id, record, True) as results:
            self.state.results_name.write(results.folder.name)
        return before not in (None, run_id)

    def requirements(self) -> Layer | None:
        """Apart from `layers`, since looking in on a run must not need the file or the internet."""
        path = self.job.requirements
        return self.state.requirements.once(lambda: of_requirements(path, self.job.runtime) if path else None)

    def reached(self, host: str) -> bool:
        return self.state.host(host).facts.exists

    def facts(self, host: str) -> Facts:
        return self.state.host(host).facts.read()

    def all_facts(self) -> dict[str, Facts]:
        return {host: self.facts(host) for host in self.cluster.hosts if self.reached(host)}

    def host_with_the_record(self) -> str | None:
        """It need not be the one that this inventory makes the chief."""
        reached = filter(self.reached, [self.cluster.chief, *self.cluster.hosts])
        return next((host for host in reached if self.facts(host).run.record), None)

    def facts_or_guesses(self) -> dict[str, Facts]:
        return {name: facts.provisional(host) for name, host in self.cluster.hosts.items()} | self.all_facts()

    def addresses(self) -> Addresses:
        return plan.addresses_of(self.job, self.cluster, self.facts_or_guesses())

    def gpus_of(self, host: str) -> list[int]:
        if self.needs.is_one_off:
            return gpus.spare(self.job, self.cluster.hosts[host], self.facts(host))

        def choose() -> dict[str, list[int]]:
            if self.is_queued:  # all that it might get
                return {each.host: each.gpus for each in self.demand().candidates}
            return gpus.choose(self.job, self.cluster, self.facts_or_guesses())[0]

        return self.state.gpus.once(choose).get(host, [])

    def demand(self) -> Demand:
        return candidates.demand_of(self.job, self.cluster, self.facts_or_guesses())

    def bound_chief(self) -> str | None:
        """The host that a queued run must have as its chief's, if any. For a sweep, as its keeper's."""
        if not self.job._takes_any_hosts:
            return self.cluster.chief
        record = whereabouts.latest(self.all_facts())
        starts_over = self.start_options.fresh or self.request.resume_from
        return self.cluster.chief if record.get("chief", record) and not starts_over else None

    def planned_chief(self) -> str | None:
        """The checkpoint of --resume-from goes to one host, so the run is bound to that."""
        if self.job.sweep:
            return None
        return self.cluster.chief if self.request.resume_from else self.bound_chief()

    def make_plan(self, versions: plan.Versions) -> plan.Plan:
        found = self.facts_or_guesses()
        if not self.is_queued:
            return plan.make(self.job, self.cluster, found, versions)
        return plan.make_queued(self.job, self.cluster, found, versions, self.planned_chief())

    def to_finetune(self) -> Checkpoint | None:
        """None once the run has a checkpoint of its own, so that a resume does not need the source."""

        def find() -> Checkpoint | None:
            if not self.job._flag_of_weights or self.resume_point() or self._goes_on:
                return None
            if self.job.finetune:
                return checkpoint_choice.find(self.job.finetune, "args.finetune (relative to the job file)")
            from tfherd._pretrained import converted  # here, since it loads NumPy

            return Checkpoint(converted.weights_for(self.job, self.data_folder()))

        return self.state.to_finetune.once(find)

    @property
    def _goes_on(self) -> bool:
        """From a checkpoint on the chief's host."""
        has_one = self.facts_or_guesses()[self.cluster.chief].checkpoint_step is not None
        return has_one and not self.start_options.fresh

    def _conventions(self) -> str | None:
        """Of what the run starts from. Every worker needs them, and only the chief has that."""
        about = self.facts_or_guesses()[self.cluster.chief].trainer if self._goes_on else {}
        if point := self.resume_point():
            about = checkpoint_choice._described(point.model / ("model" if point.spare_of else ""))
        elif checkpoint := self.to_finetune():
            about = checkpoint_choice._described(checkpoint.prefix.parent)
        return json.dumps(about["conventions"]) if about.get("conventions") else None

    def resume_point(self) -> ResumePoint | None:
        """None if the chief's run has gone on from there already, so that a command can be repeated."""

        def find() -> ResumePoint | None:
            if not self.request.resume_from:
                return None
            if self.job.sweep:
                raise UserError(
                    "--resume-from is for one run. To start trials from weights, set args.finetune."
                )
            if self.start_options.fresh:
                raise UserError("--fresh starts at step 0, and --resume-from does not. Keep one.")
            found, chief = (
                find_resume_point(self.request.resume_from),
                self.facts_or_guesses()[self.cluster.chief],
            )
            is_its_own = found.model.parent.resolve() == (self.request.runs / self.job.name).resolve()
            has_gone_on = (
                is_its_own
                and chief.run_id == found.run_id
                and order.continues(chief.run.record, found.record)
            )
            began_there = chief.history.get("seeded_with") == _snapshot_of(found).version
            return (
                None
                if chief.run.record and not chief.model_is_lost and (has_gone_on or began_there)
                else found
            )

        return self.state.resume_point.once(find)

    def size(self, kind: str) -> int:
        return self.summary(kind).size

    def summary(self, kind: str) -> summaries.Summary:
        """Without loading the list of files, or even making it."""

        def work_out() -> summaries.Summary:
            if (
                kind == "data"
                and not self.state.shipment(kind).snapshot.exists
                and (root := self.data_folder())
            ):
                return summaries.of_all_in(root, lambda: self.snapshot(kind))
            return summaries.of(self.snapshot(kind))

        return self.state.shipment(kind).summary.once(work_out)

    def snapshot(self, kind: str) -> Snapshot | None:
        return self.state.shipment(kind).snapshot.once(
            {"code": self._code, "data": self._data, "weights": self._weights}[kind]
        )

    def version(self, kind: str) -> str | None:
        return self.summary(kind).version

    def versions(self, code: str | None, data: str | None) -> plan.Versions:
        layers = self.layers
        ids = (layers.tools.id, layers.tfherd.id, layers.runtime.id, layers.cuda.id if layers.cuda else "")
        if not self.needs.hosts:
            added = "requirements-VERSION" if self.job.requirements else None
        else:
            added = layer.id if (layer := self.requirements()) else None
        return plan.Versions(
            *ids, code, data, requirements=added, optuna=optuna().id if self.job.sweep else None
        )

    def plan(self) -> plan.Plan:
        versions = self.versions(self.version("code"), self.version("data"))
        if checkpoint := self.to_finetune():
            versions = replace(versions, weights=f"{self.version('weights')}/{checkpoint.prefix.name}")
        elif self.resume_point():
            versions = replace(versions, weights=self.version("weights"))
        return self.state.plan.once(
            lambda: self.make_plan(replace(versions, conventions=self._conventions()))
        )

    def inputs(self) -> Document:
        required = requirements.digest(self.job.requirements) if self.job.requirements else None
        return inputs.describe(self.job, self.cluster, self.version("code"), self.version("data"), required)

    def data_folder(self) -> Path | None:
        from tfherd._data import sample  # here, so that looking in on a run loads no NumPy

        return sample.prepared(self.job.sample) if self.job.sample else self.job.data_folder

    def dataset(self) -> Document:
        """The data's dataset.json, if it is for the built-in trainer and on the laptop."""
        root = self.data_folder() if self.job.built_in else None
        if not (root and (root / "dataset.json").is_file()):
            return {}
        try:
            return dict(json.loads((root / "dataset.json").read_bytes()))
        except (ValueError, TypeError) as error:
            raise UserError(
                f"{root / 'dataset.json'} is not a JSON object ({error}). "
                "Correct the file, or make it again with `tfherd prepare`."
            ) from None

    @staticmethod
    def _from_preflight(value: Value[_T]) -> _T:
        if not value.exists:
            raise UserError("The role preflight has not run, and this task needs it. Do not skip its tag.")
        return value.read()

    def _code(self) -> Snapshot | None:
        root, data = self.job.code, self.job.data_folder
        if root is None:
            return None
        homes = [
            Path(host.settings.home).expanduser() for host in self.cluster.hosts.values() if host.is_laptop
        ]
        ours = [self.request.runs, cache_dir(), *homes, *([data] if data else [])]
        return snapshot.take(
            root, selection.code(root, [*ours, *self.request.private_files], self.job.ship_anyway)
        )

    def _data(self) -> Snapshot | None:
        root = self.data_folder()
        return snapshot.take(root, selection.data(root)) if root else None

    def _weights(self) -> Snapshot | None:
        if point := self.resume_point():
            return _snapshot_of(point)
        checkpoint = self.to_finetune()
        return (
            snapshot.take(checkpoint.prefix.parent, checkpoint.files(), whole=False) if checkpoint else None
        )


def _snapshot_of(point: ResumePoint) -> Snapshot:
    return snapshot.take(point.model, point.files, whole=False)


class _Phase(Store):
    outcome = Field[str]()  # by host
    printer = Field[str]()


@dataclass
class HostStep(Step):
    host: str
    connection: Connection
    hosts_work_at_once: bool = False  # so that one's step may wait for another's
    environment: Mapping[str, str] = field(default_factory=dict)  # by Ansible's keyword
    publishes_facts: bool = False

    @property
    def is_chief(self) -> bool:
        return self.host == self.cluster.chief

    @property
    def found(self) -> Facts:
        return self.facts(self.host)

    @property
    def has_tools(self) -> bool:
        return layer_folder(self.layers.tools.id) in self.found.folders

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.found.user_home, self.found.home, self.job.name, self.host)

    @cached_property
    def link(self) -> Link:
        layout, tools = self.layout, layer_folder(tools_layer().id)
        if tools not in self.found.folders:  # those of the release that started the run will do to fetch it
            tools = next(
                (name for name in sorted(self.found.folders) if name.startswith("layers/tools-")), tools
            )
        folders = {"tools": layout.path(tools)}
        if not self.needs.only_looks_in:  # which runs no launcher, and so need not hash it
            folders["tfherd"] = layout.layer(self.layers.tfherd.id)
        return self.link_with(home=layout.home, run=layout.run, **folders)

    def link_with(self, **variables: str) -> Link:
        link = Link(self.host, self.connection, **variables)
        link.environment = self.environment
        return link

    def learn(self, **facts: Any) -> None:
        self.state.host(self.host).facts.write(replace(self.found, **facts))

    def report(self, phase: str, outcome: str) -> None:
        """The last host to report prints a line for each different outcome."""
        _Phase(self.state.folder, phase, self.host).outcome.write(outcome)
        outcomes = {host: _Phase(self.state.folder, phase, host).outcome for host in self.play_hosts}
        if not all(each.exists for each in outcomes.values()):
            return
        if _Phase(self.state.folder, phase).printer.once(lambda: self.host) != self.host:
            return
        hosts_by_outcome: dict[str, list[str]] = {}
        for host, each in outcomes.items():
            hosts_by_outcome.setdefault(each.read(), []).append(host)
        for text, hosts in hosts_by_outcome.items():
            if text:
                named = ", ".join(hosts) if len(hosts) <= _MOST_HOSTS_NAMED else f"{len(hosts)} hosts"
                events.say(phase, f"{named}: {text}")
