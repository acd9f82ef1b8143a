"""The roles `code` and `data`. Each version gets its own folder, so a running job is never disturbed."""

from tfherd import events, wording
from tfherd.errors import UserError
from tfherd.layout import version_folder
from tfherd.paths import shown
from tfherd.snapshot import Snapshot
from tfherd.steps.context import HostStep
from tfherd.steps.passing_on import SMALLEST_BYTES, Round
from tfherd.transport import folders, parcels

_MOST_CHANGES_LISTED = 100


def ship(step: HostStep) -> bool:
    kind = step.arguments["kind"]
    phase = kind.capitalize()
    snapshot = None if step.nothing_to_start else step.snapshot(kind)
    if snapshot is None:
        if step.request.purpose == kind:
            step.report(phase, f"the job has no {kind} to send")
        return False
    target = version_folder(step.job.name, kind, snapshot.version)
    content = _content(snapshot)
    if target in step.found.folders:
        step.report(phase, f"up to date ({content})")
        return False
    if step.diff_mode:
        events.diff(_changes(step, kind, snapshot))
    if step.check_mode:
        step.report(phase, f"would be brought up to date ({content})")
        return True
    step.report(phase, f"{content}; {_send_or_pass_on(step, kind, snapshot)}")
    return True


def _send_or_pass_on(step: HostStep, kind: str, snapshot: Snapshot) -> str:
    """A host with an earlier version is sent only the difference, which needs no passing on."""

    def lacks_all(host: str) -> bool:
        return snapshot.size >= SMALLEST_BYTES and not step.facts(host).versions_of(kind)

    passing, target = Round(step, kind, lacks_all), version_folder(step.job.name, kind, snapshot.version)
    with passing.taking_part():
        if passing.takes and step.has_tools and _take(step, passing, kind, snapshot):
            step.learn(folders=step.found.folders | {target})
            return f"came from {passing.source}"
        sent = send(step, kind, snapshot)
        if passing.source == step.host:
            with passing.serving(step.layout.path(target).rpartition("/")[0]) as offer:
                offer(f"{snapshot.version}/")
    return f"sent {wording.size(sent)}"


def _take(step: HostStep, passing: Round, kind: str, snapshot: Snapshot) -> bool:
    arriving = step.layout.path(f"{step.layout.incoming(kind)}/{snapshot.version}")
    rsync = f"{step.link.variables['tools']}/bin/rsync"
    if not passing.take(
        f"{snapshot.version}/", rsync, 'pull "$name" "$target"', target=arriving
    ) or parcels.compare(step.link, snapshot, [arriving]):
        step.link.run('rm -rf "$arriving"', arriving=arriving)
        return False
    target = step.layout.version(kind, snapshot.version)
    step.link.run(
        'mkdir -p "${target%/*}"; put_in_place "$arriving" "$target"', arriving=arriving, target=target
    )
    return True


def ship_weights(step: HostStep) -> bool:
    snapshot = None if step.nothing_to_start else step.snapshot("weights")
    if not snapshot:
        return False
    checkpoint = step.to_finetune()
    phase, source = ("Finetune", checkpoint.prefix) if checkpoint else ("Resume", snapshot.root)
    missing = version_folder(step.job.name, "weights", snapshot.version) not in step.found.folders
    outcome = "would be sent" if missing else "up to date"
    if missing and not step.check_mode:
        outcome = f"sent {wording.size(send(step, 'weights', snapshot))}"
    events.say(phase, f"{step.host}: {shown(source)}; {outcome}")
    return missing


def send(step: HostStep, kind: str, snapshot: Snapshot) -> int:
    """Unless the host has that version. Returns the bytes sent."""
    target = version_folder(step.job.name, kind, snapshot.version)
    if target in step.found.folders:
        return 0
    if not step.has_tools:
        raise UserError(f"{step.host}: it has no runtime yet. Run the role runtime first.")

    # Other jobs on the host often hold the same files. This run's own versions are tried first.
    own = _own_versions(step, kind)
    earlier = list(dict.fromkeys([*own, *step.found.versions_of(kind)]))
    with events.bar(f"{kind} to {step.host}") as update:
        sent = folders.push(
            step.link,
            snapshot,
            step.layout.incoming(kind),
            target,
            earlier,
            lambda share: update(share, 1, _content(snapshot)),
        )
    step.learn(folders=step.found.folders | {target})
    return sent


def _content(snapshot: Snapshot) -> str:
    return f"{wording.counted(len(snapshot.files), 'file')}, {wording.size(snapshot.size)}"


def _own_versions(step: HostStep, kind: str) -> list[str]:
    return [folder for folder in step.found.versions_of(kind) if folder.startswith(f"runs/{step.job.name}/")]


def _changes(step: HostStep, kind: str, snapshot: Snapshot) -> str:
    own = _own_versions(step, kind)
    changes = parcels.compare(step.link, snapshot, own) if own else dict.fromkeys(snapshot.files, "added")
    lines = [f"  {change:8}{name}" for name, change in sorted(changes.items())]
    if rest := lines[_MOST_CHANGES_LISTED:]:
        lines[_MOST_CHANGES_LISTED:] = [f"  ... and {len(rest):,} more"]
    return "\n".join([f"{step.host}: {kind}", *lines])
