"""Run the trainer once on a host, beside any running job, and bring home what it writes."""

import secrets
import tarfile
import tempfile
import textwrap
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from _tfherd_shared import nvidia, task_status
from tfherd._base import events
from tfherd._base.errors import UserError, last_lines
from tfherd._base.paths import shown
from tfherd._context.step import HostStep
from tfherd._hosts import facts
from tfherd._hosts.layout import layer_folder
from tfherd._planning import plan, render
from tfherd._results import checkpoint_choice
from tfherd._runtime import catalog, layers
from tfherd._steps import folders, runtime
from tfherd._steps.naming import Named
from tfherd._transport import calls as _calls
from tfherd._transport import files as _files
from tfherd._transport import parcels
from tfherd._transport.link import script

_SECONDS_BETWEEN_LOOKS = 0.5
_SECONDS_WITHOUT_LAPTOP = 30
_LAST_LINES = 15
_CRASHES = {
    "137": "the trainer was killed, most likely for lack of memory. Lower args.batch_size or --samples.",
    **dict.fromkeys(
        ("132", "134", "139"),
        "TensorFlow crashed on this model. If it has a Lambda layer from another Python, save it with 3.7.",
    ),
}
_LOOK = """
cd "$one_off"; : >heard; show_file exit_code exit_code; show_file status status
section taken; [ ! -e taken ] || echo yes
"""


class GpuTaken(Exception):
    """By another task, since the host was probed."""


def deployed(step: HostStep, kind: str) -> str | None:
    """The folder of the run's own code or data on the host, if that is to stand in for the laptop's."""
    if not (folder := (Named(step.state.folder).shipped.get() or {}).get(kind)):
        return None
    if folder in step.found.folders and step.has_tools:
        run, _, version = folder.rsplit("/", 2)
        with _calls.to(step.link, run=step.layout.path(run)) as calls:
            if calls("versions.is_sound", version=f"{kind}/{version}"):
                return step.layout.path(folder)
    if (here := step.job.code if kind == "code" else step.job.data_folder) and not here.is_dir():
        raise UserError(
            f"{step.host} no longer has the {kind} of {step.job.name}, and there is no {shown(here)} here. "
            f"Name the job file, or add --set {kind}=FOLDER."
        )
    return None


class OneOff:
    def __init__(self, step: HostStep, with_code: bool = True, _with_the_export_layer: bool = False) -> None:
        """Ships the runtime and the code, if the host lacks them."""
        self._step = step
        self._folder = f"runs/{step.job.name}/errands/{secrets.token_hex(4)}"
        self.path = step.layout.path(self._folder)
        runtime.make_sound(step)
        self._packages = []
        if _with_the_export_layer and not step.cluster.hosts[step.host].settings.python:
            runtime.make_sound(step, [layers.export()])
            self._packages = [f"{step.layout.layer(layers.export().id)}/{catalog.EXPORT_PACKAGES}"]
        self._code = self.send("code") if with_code and step.job.code and step.job.built_in else ""
        # A script's code stays out of the working folder, since its own `trainer` would hide ours.
        has_objects = checkpoint_choice.names_a_keras_file(step.options.checkpoint) and not step.job.built_in
        self._flags = {"code_dir": self.send("code")} if has_objects and step.job.code else {}

    def send(self, kind: str) -> str:
        """Returns the folder on the host."""
        step = self._step
        if folder := deployed(step, kind):
            return folder
        snapshot = step.snapshot(kind)
        assert snapshot
        folders.send(step, kind, snapshot)
        return step.layout.version(kind, snapshot.version)

    def put(self, files: Mapping[str, Path]) -> str:
        """Under these names. Returns their folder on the host."""
        folder = f"{self.path}/in"
        with tempfile.NamedTemporaryFile() as packed:
            with tarfile.open(packed.name, "w", format=tarfile.GNU_FORMAT, dereference=True) as archive:
                for name, file in files.items():
                    archive.add(file, name)
            body = 'mkdir -p "$folder"; cd "$folder"; tar -xof -'
            self._step.link.feed(Path(packed.name), _ignore, body, folder=folder)
        return folder

    def run(self, flags: Mapping[str, str], scratch: Path) -> Path:
        """Returns the folder, within `scratch`, that holds what the trainer wrote."""
        out, failure = self.attempt(flags, scratch)
        if failure:
            raise failure
        return out

    def attempt(self, flags: Mapping[str, str], scratch: Path) -> tuple[Path, UserError | None]:
        """What it wrote comes home even if it then failed."""
        step = self._step
        label = step.needs.name.capitalize()
        if lost := nvidia.lost(step.found.gpu_error):
            events.warn(f"{step.host}: it has lost a GPU. nvidia-smi says: {lost}")
        while True:
            gpus = step.gpus_of(step.host)
            events.say(label, f"on {step.host}, with {f'GPU {gpus[0]}' if gpus else 'its CPU'}")
            try:
                out, failure = self.attempt_on(gpus, flags, scratch, label)
                return out, UserError(f"{step.host}: {failure}") if failure else None
            except GpuTaken:
                events.say(label, f"another task has just taken GPU {gpus[0]}")
                held = step.found.other_claims
                step.learn(other_claims=replace(held, gpus=held.gpus | {*gpus}))

    def attempt_on(
        self, gpus: list[int], flags: Mapping[str, str], scratch: Path, label: str
    ) -> tuple[Path, str]:
        """On one GPU, which it claims as a run does; or on the CPU. Also returns why it failed, if it did."""
        step = self._step
        host = step.cluster.hosts[step.host]
        flags = {**flags, **self._flags, "output_dir": f"{self.path}/out"}
        task = plan.one_off_task(step.job, host, step.layout, self._versions(), gpus, flags)
        env = task.env | {task_status.VARIABLE: f"{self.path}/status", "TMPDIR": f"{self.path}/tmp"}
        first = task.search_first | {
            "PYTHONPATH": ":".join([task.search_first["PYTHONPATH"], *self._packages])
        }
        launch = render.launch_script(
            step.job, replace(task, cwd=f"{self.path}/work", env=env, search_first=first)
        )
        given = {"code": self._code, "gpu": "".join(map(str, gpus)), "patience": str(_SECONDS_WITHOUT_LAPTOP)}
        step.link.tell(launch.encode(), script("one_off.sh"), one_off=self.path, **given)
        failure = self._wait(label)
        listed, out = parcels.listing(step.link, f"{self._folder}/out"), scratch / "new/out"
        stamps = {name: stamp for name, stamp in listed.items() if stamp}
        _files.pull(step.link, f"{self._folder}/out", stamps, scratch / "out", out, _ignore)
        for folder in listed.keys() - stamps.keys():
            (out / folder).mkdir(parents=True, exist_ok=True)
        self.remove()
        return out, failure

    def _versions(self) -> plan.Versions:
        step = self._step
        versions, layer = step.versions(None, None), Named(step.state.folder).requirements.get()
        if layer and layer_folder(layer) not in step.found.folders:
            events.warn(f"{step.host} no longer has the job's requirements. Add --set requirements=FILE.")
        return replace(versions, requirements=layer) if layer else versions

    def remove(self) -> None:
        self._step.link.run('rm -rf "$one_off"', one_off=self.path)

    def _wait(self, label: str) -> str:
        """Returns why it failed, if it did."""
        with events.bar(label) as update:
            while True:
                found = facts.sections(self._step.link.run(_LOOK, one_off=self.path))
                status = task_status.parse(found["status"])
                if code := found["exit_code"]:
                    if found["taken"]:
                        raise GpuTaken
                    return "" if code == "0" else status.error or self._last_words(code)
                if status.total:
                    update(status.done, status.total, f"{status.done:,} of {status.total:,} examples")
                time.sleep(_SECONDS_BETWEEN_LOOKS)

    def _last_words(self, code: str) -> str:
        log = self._step.link.run('tail -n 50 "$one_off/log"', one_off=self.path)
        last_words = textwrap.indent(last_lines(log, _LAST_LINES), "  | ")
        return f"{_CRASHES.get(code, f'the trainer exited with code {code}.')} Its last lines:\n{last_words}"


def _ignore(share: float) -> None:
    pass
