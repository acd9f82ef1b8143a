"""Whether a host's layers and shipped versions still match their manifests. Each is checked once."""

from tfherd._base import events, wording
from tfherd._context.step import HostStep
from tfherd._context.store import Field, Store
from tfherd._hosts.layout import layer_folder, version_folder
from tfherd._runtime import layers
from tfherd._runtime.layers import Layer
from tfherd._steps import _notes
from tfherd._transport import calls as _calls
from tfherd._transport.link import script


class _Verified(Store):
    """By host."""

    is_sound = Field[dict[str, bool]]()  # by folder
    damaged_layers = Field[set[str]]()


def has_version(step: HostStep, kind: str, version: str) -> bool:
    folder = version_folder(step.job.name, kind, version)
    if folder in step.found.folders and folder not in _checked(step) and step.has_tools:
        with _calls.to(step.link) as calls:
            _check_version(step, calls, kind, version)
    return _checked(step).get(folder, False)


def note_sound(step: HostStep, folder: str) -> None:
    _note(step, {folder: True})
    step.learn(folders=step.found.folders | {folder})


def doubt_versions(step: HostStep) -> None:
    """The tasks that have just been stopped may have written in them."""
    layers_only = {name: is_sound for name, is_sound in _checked(step).items() if name.startswith("layers/")}
    _verified(step).is_sound.write(layers_only)


def check_layers(step: HostStep, needed: list[Layer]) -> None:
    """Claim them against `clean --runtimes`. Those that are damaged then count as missing."""
    unchecked = [layer for layer in needed if layer_folder(layer.id) not in _checked(step)]
    if not unchecked:
        return
    claim = "" if step.check_mode else script("claim_layers.sh")
    given = {
        "layers": " ".join(layer.id for layer in needed),
        "only": "" if step.needs.is_one_off or step.nothing_to_start else "yes",
    }
    try:
        with _calls.to(step.link, claim, **given) as calls:
            states = calls("layers.check", layers=[layer.id for layer in unchecked])
            _note(
                step,
                {layer_folder(each.id): _is_sound(step, calls, each, states[each.id]) for each in unchecked},
            )
            _check_versions_too(step, calls)
    except _calls.NoTools:
        if step.has_tools:
            _note_damaged(step, step.layers.tools)
            events.say(
                "Runtime",
                f"{step.host}: the tools layer (tfherd's own Python and rsync) does not work any more, so "
                "it is repaired",
            )
        _note(step, {layer_folder(step.layers.tools.id): False})
    checked = _checked(step)
    sound = {folder for folder in map(layer_folder, (layer.id for layer in needed)) if checked.get(folder)}
    lacking = {folder for folder in checked if folder.startswith("layers/") and not checked[folder]}
    step.learn(folders=(step.found.folders - lacking) | sound)


def is_damaged(step: HostStep, layer: Layer) -> bool:
    return layer.id in (_verified(step).damaged_layers.get() or ())


def trust_layers(step: HostStep, installed: list[Layer]) -> None:
    if installed:
        with _calls.to(step.link) as calls:
            calls("layers.trust", layers=[layer.id for layer in installed])
        _note(step, {layer_folder(layer.id): True for layer in installed})


def _is_sound(step: HostStep, calls: _calls.Calls, layer: Layer, state: str) -> bool:
    if state != "doubtful" or step.check_mode:
        return state != "missing"
    damaged = calls(
        "layers.verify", layer=layer.id, listed=layers.manifest(layer), mtime_ns=layers.MTIME * 10**9
    )
    if damaged:
        _note_damaged(step, layer)
        files = wording.counted(len(damaged), "file")
        events.say(
            "Runtime",
            f"{step.host}: repairing {files} of the layer {layer.name} that had been changed or lost: "
            f"{_notes.named(damaged)}",
        )
    return not damaged


def _check_versions_too(step: HostStep, calls: _calls.Calls) -> None:
    """In the same call, since a deploy will ask."""
    for kind in ("code", "data") if step.needs.decides_first else ():
        version = step.version(kind)
        if version and version_folder(step.job.name, kind, version) in step.found.folders:
            _check_version(step, calls, kind, version)


def _check_version(step: HostStep, calls: _calls.Calls, kind: str, version: str) -> None:
    is_sound = calls("versions.is_sound", version=f"{kind}/{version}")
    _note(step, {version_folder(step.job.name, kind, version): is_sound})


def _checked(step: HostStep) -> dict[str, bool]:
    return _verified(step).is_sound.get() or {}


def _note(step: HostStep, found: dict[str, bool]) -> None:
    _verified(step).is_sound.write(_checked(step) | found)


def _note_damaged(step: HostStep, layer: Layer) -> None:
    damaged = _verified(step).damaged_layers
    damaged.write({*(damaged.get() or ()), layer.id})


def _verified(step: HostStep) -> _Verified:
    return _Verified(step.state.folder, step.host)
