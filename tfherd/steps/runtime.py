"""Build the layers that some host lacks, and install them there."""

from tfherd import events, wording
from tfherd.errors import UserError
from tfherd.layout import layer_folder
from tfherd.runtime import layers
from tfherd.runtime.layers import Layer
from tfherd.steps.context import HostStep, Step
from tfherd.transport.link import script


def missing_layers(step: Step, host: str) -> list[Layer]:
    """In the order of installation: the tools unpack the others."""
    shipped = step.layers
    needed = [shipped.tools, shipped.tfherd]
    if not step.cluster.hosts[host].settings.python:
        needed += [shipped.runtime, shipped.cuda] if step.gpus_of(host) else [shipped.runtime]
        needed += filter(None, [step.requirements()])
    return [layer for layer in needed if layer_folder(layer.id) not in step.facts(host).folders]


def build(step: Step) -> None:
    if step.nothing_to_start:
        return
    missing = {layer.id: layer for host in step.play_hosts for layer in missing_layers(step, host)}
    if not step.check_mode:
        for layer in missing.values():
            layers.archive(layer)


def ship(step: HostStep) -> bool:
    if step.nothing_to_start:
        return False
    missing = missing_layers(step, step.host)
    names = ", ".join(layer.name for layer in missing)
    if not missing:
        step.report("Runtime", "up to date")
    elif step.check_mode:
        step.report("Runtime", f"would install {names}")
    else:
        step.report("Runtime", install(step, missing))
    return bool(missing)


def install(step: HostStep, missing: list[Layer]) -> str:
    """Returns what was done, in words."""
    sent = sum(_install(step, layer) for layer in missing)
    return f"installed {', '.join(layer.name for layer in missing)} ({wording.size(sent)})"


def _install(step: HostStep, layer: Layer) -> int:
    archive, layout = layers.archive(layer), step.layout
    size = archive.path.stat().st_size
    label = f"{layer.name} to {step.host}"
    with events.bar(label) as update:

        def sent(count: int) -> None:
            if count < size:
                update(count, size, f"{wording.size(count)} of {wording.size(size)}")
            else:
                events.emit(events.Event("bar", label, "checking and unpacking"))

        try:
            step.link.feed(
                archive.path,
                sent,
                script("install_layer.sh"),
                incoming=layout.path(layout.incoming(layer.id)),
                sha256=archive.sha256,
                layer=layout.layer(layer.id),
                tools=layout.layer(step.layers.tools.id),
            )
        except UserError as error:
            if "checksum mismatch" in str(error):
                raise UserError(f"{step.host}: {layers.damaged(layer)}") from None
            raise
    step.learn(folders=step.found.folders | {layer_folder(layer.id)})
    return size
