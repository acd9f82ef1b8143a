"""Choose the GPUs of each host's workers."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import cycle, islice

from _tfherd_shared import nvidia, placement
from _tfherd_shared.nvidia import Gpu, dotted
from tfherd._base import wording
from tfherd._base.errors import last_lines
from tfherd._hosts.facts import Facts, RunOnHost
from tfherd._hosts.inventory import Cluster, Host
from tfherd._hosts.problems import Problem
from tfherd._job.schema import Job
from tfherd._planning.addresses import machine_of
from tfherd._runtime.catalog import RUNTIMES, Runtime

_USE_THE_CPU = "set tfherd_gpus=none to use the CPU"
_QUEUE = "Deploy with --wait to queue the run"
_MIG_CURE = "Have MIG turned off, set tfherd_share_gpus=true to take the GPU's first slice, or "


def choose(
    job: Job, cluster: Cluster, facts: Mapping[str, Facts], may_wait: bool = True
) -> tuple[dict[str, list[int]], list[Problem]]:
    """Ids by host, in the order of its workers; none for the CPU. Without `may_wait`, no cure is to wait."""
    chosen: dict[str, list[int]] = {}
    problems: list[Problem] = []
    taken: dict[str, set[int]] = {}
    hosts = [cluster.hosts[name] for name in dict.fromkeys(cluster.workers)]
    # Named ids first, so that `auto` on the same machine leaves them alone.
    for host in sorted(hosts, key=lambda host: host.settings.gpus == "auto"):
        on_its_machine = taken.setdefault(machine_of(host, facts[host.name]), set())
        choice = _Choice(host, facts[host.name], job.runtime, job.gpus_per_worker, on_its_machine)
        choice.may_wait = may_wait
        found = list(choice.problems())
        chosen[host.name] = [] if found else choice.ids()
        on_its_machine.update(chosen[host.name])
        problems += found
    return chosen, problems


def spare(job: Job, host: Host, found: Facts) -> list[int]:
    """The best idle GPU that no task holds, not even one of this run; or none, for the CPU."""
    return [index for index, obstacle in obstacles(job, host, found).items() if not obstacle][:1]


def obstacles(job: Job, host: Host, found: Facts) -> dict[int, str]:
    """For each GPU that the host may use, the best first: what keeps a one-off task from it, if anything."""
    held = found.run.claims + found.other_claims
    as_a_stranger = replace(found, run=RunOnHost(), other_claims=held)
    said = {}
    for gpu in _best_first(found.gpus) if job.gpus_per_worker else ():
        if host.settings.gpus == "auto" or gpu.index in host.settings.gpus:
            alone = host.settings.model_copy(update={"gpus": [gpu.index], "workers": 1, "share_gpus": False})
            choice = _Choice(replace(host, settings=alone), as_a_stranger, job.runtime, 1, set())
            said[gpu.index] = next((problem.cause for problem in choice.problems()), "")
    return said


def _best_first(gpus: Iterable[Gpu]) -> list[Gpu]:
    """The biggest, and of equals one without a screen. Cards of one model differ by a few MiB."""
    return sorted(gpus, key=lambda gpu: (-round((gpu.total_mebibytes or 0) / 1024), gpu.has_desktop))


class _Choice:
    may_wait = True

    def __init__(self, host: Host, found: Facts, runtime: str, per_worker: int, taken: set[int]) -> None:
        # An interpreter of the user's own, or a job without TensorFlow, brings a CUDA that we do not know.
        self._limits = None if host.settings.python else RUNTIMES.get(runtime)
        self._host, self._found, self._per_worker = host, found, per_worker
        self._count = host.settings.workers * per_worker
        self._named = host.settings.gpus[: self._count] if isinstance(host.settings.gpus, list) else None
        self._ours = found.run.claims.gpus
        self._drivable = _best_first(
            gpu for gpu in found.gpus if not self._cannot_drive(gpu) and not gpu.out_of_order
        )
        unclaimed = [
            gpu.index
            for gpu in found.gpus
            if gpu.index in self._ours or (gpu.idle and gpu.index not in found.other_claims.gpus)
        ]
        uncalled = placement.uncalled(unclaimed, found.other_claims.wishes)
        self._free = [
            gpu.index
            for gpu in self._drivable
            if gpu.index in uncalled and (self._named or gpu.index not in taken)
        ]
        self._called = {*unclaimed} - {*uncalled}

    def ids(self) -> list[int]:
        """With `auto`, fewer than are needed if there are no more."""
        if self._named is not None:
            return self._named
        free = sorted(sorted(self._free, key=lambda index: index not in self._ours)[: self._count])
        if not self._host.settings.share_gpus or len(self._drivable) < self._per_worker:
            return free
        emptiest_first = sorted(self._drivable, key=lambda gpu: (gpu.is_mig, gpu.used_mebibytes or 0))
        busy = [gpu.index for gpu in emptiest_first if gpu.index not in free]
        return list(islice(cycle([*free, *busy]), self._count))

    def problems(self) -> Iterator[Problem]:
        found = self._found
        if not self._count or self._named == []:
            return
        if lost := nvidia.lost(found.gpu_error):
            cause = f"it has lost a GPU (nvidia-smi says: {lost.rstrip('.')})"
            yield self._problem("driver", cause, f"Have the host rebooted, or {_USE_THE_CPU}.")
            return
        if found.gpu_error and found.gpu_error.strip() != nvidia.NO_GPU:
            cause = f"nvidia-smi failed ({last_lines(found.gpu_error, 2).splitlines()[0].rstrip('.')})"
            yield self._problem("driver", cause, f"Have the NVIDIA driver fixed, or {_USE_THE_CPU}.")
            return
        driver, limits = next((gpu.driver for gpu in found.gpus if gpu.driver), None), self._limits
        if driver and limits and driver < limits.oldest_driver:
            needed = f"CUDA {limits.cuda} needs {dotted(limits.oldest_driver)}"
            cause = f"its NVIDIA driver is {dotted(driver)}, and {needed}"
            yield self._problem("driver", cause, f"Have the driver upgraded, or {_USE_THE_CPU}.")
        if self._named:
            yield from self._problems_of_named(self._named)
        elif found.gpus and not self._drivable:
            yield self._undrivable(found.gpus[0])
        elif found.gpus and len(self.ids()) < self._count:
            busy = [self._use(gpu) for gpu in found.gpus if gpu.index not in self._free]
            cause = f"{self._need()}, and {len(self._free)} can be had" + (
                f" ({'; '.join(busy)})" if busy else ""
            )
            could_come_free = self.may_wait and len(self._drivable) >= self._count
            cure = f"{_QUEUE}, lower" if could_come_free else "Lower"
            cure += " tfherd_workers, set tfherd_share_gpus=true, or "
            cure = _MIG_CURE if all(gpu.is_mig for gpu in self._drivable) else cure
            other = next(filter(None, (self._other_runtime(gpu) for gpu in found.gpus)), "")
            yield self._problem("gpu", cause, f"{cure}{_USE_THE_CPU}. {other}".strip())

    def _problems_of_named(self, named: Sequence[int]) -> Iterator[Problem]:
        if len(named) < self._count:
            cause = f"{self._need()}, and tfherd_gpus lists {len(named)}"
            yield self._problem("gpu", cause, "List more GPU ids; an id that is listed twice is shared.")
        shares = [named[at : at + self._per_worker] for at in range(0, len(named), self._per_worker)]
        if any(len(set(share)) < len(share) for share in shares):
            cause = "tfherd_gpus gives one worker the same GPU twice"
            yield self._problem("gpu", cause, f"List {self._per_worker} different ids for each worker.")
        present = {gpu.index: gpu for gpu in self._found.gpus}
        enough = sorted(self._free) if len(self._free) >= self._count else []
        instead = f"set tfherd_gpus={','.join(map(str, enough)) or 'none'} for this host"
        for index in dict.fromkeys(named):
            gpu = present.get(index)
            if gpu is None:
                yield self._problem("gpu", f"nvidia-smi shows no GPU {index}", f"Check the id, or {instead}.")
            elif gpu not in self._drivable:
                yield self._undrivable(gpu)
            elif index not in self._free and not self._host.settings.share_gpus:
                cure = f"{_QUEUE}, or {instead}; tfherd_share_gpus=true shares the busy GPU."
                yield self._problem("gpu", self._use(gpu), f"{_MIG_CURE}{instead}." if gpu.is_mig else cure)

    def _cannot_drive(self, gpu: Gpu) -> Runtime | None:
        """The job's runtime, if it is known not to drive this GPU."""
        limits = self._limits
        return limits if limits and gpu.capability and not limits.drives(gpu.capability) else None

    def _other_runtime(self, gpu: Gpu) -> str:
        for name, other in RUNTIMES.items() if self._cannot_drive(gpu) else ():
            if other.drives(gpu.capability or ()):
                is_old = gpu.driver and gpu.driver < other.oldest_driver
                upgrade = f" That needs driver {dotted(other.oldest_driver)} or later." if is_old else ""
                return (
                    f"Set runtime: {name} in the job, which supports this GPU and still exports models for "
                    f"TensorFlow 1.14.{upgrade}"
                )
        return ""

    def _undrivable(self, gpu: Gpu) -> Problem:
        runtime = self._cannot_drive(gpu)
        if gpu.out_of_order or not runtime:
            return self._problem("gpu", self._use(gpu), f"Have it reset, use another GPU, or {_USE_THE_CPU}.")
        cause = (
            f"GPU {gpu.index} ({gpu.name}{', split by MIG' if gpu.is_mig else ''}) has compute capability "
            f"{dotted(gpu.capability or ())}, and {runtime.title} drives only "
            f"{dotted(runtime.oldest_capability)} to {dotted(runtime.newest_capability)}"
        )
        cure = f"another GPU, point tfherd_python at a TensorFlow that drives it, or {_USE_THE_CPU}."
        cure = f"{other} Or use {cure}" if (other := self._other_runtime(gpu)) else f"Use {cure}"
        return self._problem("gpu_model", cause, cure)

    def _need(self) -> str:
        return f"its workers need {wording.counted(self._count, 'GPU')}"

    def _use(self, gpu: Gpu) -> str:
        if gpu.out_of_order:
            return f"GPU {gpu.index} is out of order"
        if runtime := self._cannot_drive(gpu):
            return f"{runtime.title} cannot drive GPU {gpu.index}, {gpu.name}"
        if gpu.is_mig:
            return f"GPU {gpu.index} is split by MIG, so nvidia-smi does not tell whether it is free"
        if gpu.index in self._called:
            return f"GPU {gpu.index} is kept for a run in the queue"
        return f"GPU {gpu.index} is in use ({'by another task' if gpu.idle else gpu.memory})"

    def _problem(self, check: str, cause: str, cure: str) -> Problem:
        return Problem(self._host.name, check, cause, cure)
