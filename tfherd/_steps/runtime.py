"""Build the layers that some host lacks, and install them there."""

from tfherd._base import events, wording
from tfherd._base.errors import UserError
from tfherd._context.step import HostStep, Step
from tfherd._context.store import Field, Lock, Store
from tfherd._hosts.layout import layer_folder
from tfherd._planning import checks
from tfherd._runtime import layers
from tfherd._runtime.layers import Layer
from tfherd._steps import _verify
from tfherd._steps._relay import SMALLEST_BYTES, Relay
from tfherd._transport.link import CommandFailed, script, source_of

_EXIT_MISMATCH = 65


class _Sending(Store):
    uplink = Lock()
    hashes_of_pieces = Field[list[str]]()  # by layer


def missing_layers(step: Step, host: str) -> list[Layer]:
    """In the order of installation: the tools unpack the others."""
    return [layer for layer in _needed(step, host) if layer_folder(layer.id) not in step.facts(host).folders]


def _needed(step: Step, host: str) -> list[Layer]:
    shipped = step.layers
    needed = [shipped.tools, shipped.tfherd]
    if not step.cluster.hosts[host].settings.python:
        cuda = shipped.cuda if step.gpus_of(host) else None
        needed += filter(None, [shipped.runtime, cuda, step.requirements()])
    return [*needed, layers.optuna()] if step.job.sweep and host == step.cluster.keeper else needed


def _of_requirements(step: Step, host: str) -> checks._OfRequirements | None:
    """Builds their layer, since only its files tell what they link to."""
    takes_them = host in step.cluster.task_hosts and not step.cluster.hosts[host].settings.python
    layer = step.requirements() if takes_them else None
    if not (layer and layer.required):
        return None
    return checks._OfRequirements(layer.required.glibc, layers.host_libraries(layer))


def build(step: Step) -> None:
    if step.nothing_to_start:
        return
    missing = {layer.id: layer for host in step.play_hosts for layer in missing_layers(step, host)}
    if not step.check_mode:
        for layer in missing.values():
            layers.archive(layer)
        if step.layers.tools.id in missing and len(step.play_hosts) > 1:
            layers.archive(layers.rsync())


def ship(step: HostStep) -> bool:
    if step.nothing_to_start:
        has_none = not any(name.startswith("layers/tools-") for name in step.found.folders)
        cannot_fetch = step.found.has_results and (
            has_none or step.state.host(step.host).has_broken_tools.exists
        )
        if not cannot_fetch or step.check_mode:
            return False
        make_sound(step, [step.layers.tools])
        return True
    _verify.check_layers(step, _needed(step, step.host))
    missing = missing_layers(step, step.host)
    if step.check_mode:
        outcome = f"would install {_names(missing)}"
    else:
        relay = Relay(step, "runtime", lambda host: any(map(_is_large, missing_layers(step, host))))
        with relay.taking_part():
            way = _install_and_offer if relay.source == step.host else _take if relay.takes else None
            outcome = way(step, missing, relay) if way else install(step, missing)
        _verify.trust_layers(step, missing)
        make_sound(step)  # a host that had no tools could not check the rest
    step.report("Runtime", outcome if missing else "up to date")
    return bool(missing)


def make_sound(step: HostStep, only: list[Layer] | None = None) -> None:
    """Install or repair, from the laptop, whatever the host still lacks."""
    needed = only or _needed(step, step.host)
    for _ in ("the tools", "what they then find"):
        _verify.check_layers(step, needed)
        if missing := [layer for layer in needed if layer_folder(layer.id) not in step.found.folders]:
            events.say("Runtime", f"{step.host}: {install(step, missing)}")
            _verify.trust_layers(step, missing)


def install(step: HostStep, missing: list[Layer]) -> str:
    """Returns what was done, in words."""
    return _told(missing, sum(_send(step, layer) for layer in missing))


def _install_and_offer(step: HostStep, missing: list[Layer], relay: Relay) -> str:
    kept = f"{relay.place}/archives"
    step.link.run('mkdir -p "$kept"', kept=kept)
    for_serving = [layer for layer in missing if layer in (step.layers.tools, step.layers.tfherd)]
    sent = sum(_send(step, layer, f"{kept}/{layer.id}") for layer in for_serving)
    with relay.serving(kept) as offer:
        for layer in missing:
            offer(layer.id)  # the others unpack it as it comes
            sent += 0 if layer in for_serving else _send(step, layer, f"{kept}/{layer.id}")
    return _told(missing, sent)


def _take(step: HostStep, missing: list[Layer], relay: Relay) -> str:
    rsync, sent, taken = f"{step.link.variables['tools']}/bin/rsync", 0, []
    if not step.has_tools:  # a bare host has nothing to take them with
        small = layers.archive(layers.rsync()).path
        # All wait for the source, so it has the uplink first, and then shares it with one host at a time.
        relay.await_serving()
        with _Sending(step.state.folder).uplink:
            unpacking = 'mkdir -p "$place"; tar -xf - -C "$place"'
            step.link.feed(small, lambda count: None, unpacking, place=relay.place)
        rsync, sent = f"{relay.place}/bin/rsync", small.stat().st_size
    for layer in missing:
        if _is_large(layer) and _install_from_source(step, layer, relay, rsync):
            taken.append(layer)
        else:
            sent += _send(step, layer)
    step.link.run('rm -rf "$place"', place=relay.place)
    return _told(missing, sent) + (f"; {_names(taken)} came from {relay.source}" if taken else "")


def _install_from_source(step: HostStep, layer: Layer, relay: Relay, rsync: str) -> bool:
    pieces = _Sending(step.state.folder, layer.id).hashes_of_pieces.once(
        layers.archive(layer).hashes_of_pieces
    )
    body = f'pull_pieces "$name" | (\n{script("install_layer.sh")}\n)'
    installed = relay.take(layer.id, rsync, body, pieces=" ".join(pieces), **_variables(step, layer, ""))
    if installed:
        step.learn(folders=step.found.folders | {layer_folder(layer.id)})
    return installed


def _send(step: HostStep, layer: Layer, keep: str = "") -> int:
    archive = layers.archive(layer).path
    size = archive.stat().st_size
    with events.bar(f"{layer.name} to {step.host}") as update:

        def sent(count: int) -> None:
            update(count, size, f"{wording.size(count)} of {wording.size(size)}")

        try:
            step.link.feed(archive, sent, script("install_layer.sh"), **_variables(step, layer, keep))
        except CommandFailed as error:
            if error.code == _EXIT_MISMATCH:
                layers.doubt(layer)
                raise UserError(f"{step.host}: {layers.damaged(layer)}") from None
            raise
    step.learn(folders=step.found.folders | {layer_folder(layer.id)})
    return size


def _variables(step: HostStep, layer: Layer, keep: str) -> dict[str, str]:
    layout = step.layout
    return {
        "incoming": layout.path(layout.incoming(layer.id)),
        "sha256": layers.archive(layer).sha256,
        "layer": layout.layer(layer.id),
        "tools": layout.layer(step.layers.tools.id),
        "keep": keep,
        "is_damaged": "yes" * _verify.is_damaged(step, layer),
        "program": source_of("unpack.py"),
        "exit_mismatch": str(_EXIT_MISMATCH),
        "piece_bytes": str(layers.PIECE_BYTES),
    }


def _is_large(layer: Layer) -> bool:
    return layers.archive(layer).path.stat().st_size >= SMALLEST_BYTES


def _names(some: list[Layer]) -> str:
    return ", ".join(layer.name for layer in some)


def _told(installed: list[Layer], sent: int) -> str:
    return f"installed {_names(installed)} ({wording.size(sent)})"
