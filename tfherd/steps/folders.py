"""The roles `code` and `data`. Each version gets its own folder, so a running job is never disturbed."""

from tfherd import events, wording
from tfherd.errors import UserError
from tfherd.layout import layer_folder, version_folder
from tfherd.steps.context import HostStep
from tfherd.transport import folders


def ship(step: HostStep) -> bool:
    kind = step.arguments["kind"]
    phase = kind.capitalize()
    snapshot = None if step.nothing_to_start else step.snapshot(kind)
    if snapshot is None:
        if step.request.purpose == kind:
            step.report(phase, f"the job has no {kind} to send")
        return False
    target = version_folder(step.job.name, kind, snapshot.version)
    content = f"{wording.counted(len(snapshot.files), 'file')}, {wording.size(snapshot.size)}"
    if target in step.found.folders:
        step.report(phase, f"up to date ({content})")
        return False
    if step.check_mode:
        step.report(phase, f"would be brought up to date ({content})")
        return True
    if layer_folder(step.layers.tools.id) not in step.found.folders:
        raise UserError(f"{step.host}: it has no runtime yet. Run the role runtime first.")

    # Other jobs on the host often hold the same files. This run's own versions are tried first.
    earlier = sorted(
        (folder for folder in step.found.folders if folder.split("/")[-2] == kind),
        key=lambda folder: (not folder.startswith(f"runs/{step.job.name}/"), folder),
    )
    with events.bar(f"{kind} to {step.host}") as update:
        sent = folders.push(
            step.link,
            snapshot,
            step.layout.incoming(kind),
            target,
            earlier,
            lambda share: update(share, 1, content),
        )
    step.learn(folders=step.found.folders | {target})
    step.report(phase, f"{content}; sent {wording.size(sent)}")
    return True
