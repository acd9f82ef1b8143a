"""The roles `code` and `data`. Each version gets its own folder, so a running job is never disturbed."""

import json
from pathlib import Path

from _tfherd_shared.content import Contents
from tfherd._base import events, wording
from tfherd._base.cache import write_whole
from tfherd._base.errors import UserError
from tfherd._base.paths import shown
from tfherd._context.step import HostStep, Step
from tfherd._context.store import Field, File, Lock, Store
from tfherd._hosts.layout import version_folder
from tfherd._steps import _notes, _verify
from tfherd._steps._relay import SMALLEST_BYTES, Relay
from tfherd._transport import calls as _calls
from tfherd._transport import files as _files
from tfherd._transport.rsync import write_names
from tfherd._transport.snapshot import Snapshot

_MOST_CHANGES_LISTED = 100


class _Listing(Store):
    in_memory = Lock()
    root = Field[Path]()  # by version, as are the next two
    contents = File()
    names = File()
    lacking = File()  # by host


def ship(step: HostStep) -> bool:
    kind = step.options.kind
    phase = kind.capitalize()
    version = None if step.nothing_to_start else step.version(kind)
    if version is None:
        if step.needs.room_for == (kind,):
            step.report(phase, f"the job has no {kind} to send")
        return False
    content = _content(step, kind)
    if _verify.has_version(step, kind, version):
        step.report(phase, f"up to date ({content})")
        return False
    if step.diff_mode:
        events.diff(_changes(step, kind, _snapshot(step, kind)))
    if step.check_mode:
        step.report(phase, f"would be brought up to date ({content})")
        return True
    step.report(phase, f"{content}; {_send_or_pass_on(step, kind, version)}")
    return True


def _send_or_pass_on(step: HostStep, kind: str, version: str) -> str:
    """A host with an earlier version is sent only the difference, which needs no passing on."""

    def lacks_all(host: str) -> bool:
        return step.size(kind) >= SMALLEST_BYTES and not step.facts(host).versions_of(kind)

    relay = Relay(step, kind, lacks_all)
    with relay.taking_part():
        was_taken = relay.takes and step.has_tools and _take(step, relay, kind, version)
        sent = _complete(step, kind, version)
        if relay.source == step.host:
            with relay.serving(step.layout.version(kind, version).rpartition("/")[0]) as offer:
                offer(f"{version}/")
    return f"came from {relay.source}" if was_taken and not sent else f"sent {wording.size(sent)}"


def _take(step: HostStep, relay: Relay, kind: str, version: str) -> bool:
    """It is checked like anything else that is found where a version arrives."""
    arriving = step.layout.path(f"{step.layout.incoming(kind)}/{version}")
    rsync = f"{step.link.variables['tools']}/bin/rsync"
    return relay.take(f"{version}/", rsync, 'pull "$name" "$target"', target=arriving)


def ship_weights(step: HostStep) -> bool:
    snapshot = None if step.nothing_to_start else step.snapshot("weights")
    if not snapshot:
        return False
    checkpoint = step.to_finetune()
    phase, source = ("Finetune", checkpoint.prefix) if checkpoint else ("Resume", snapshot.root)
    named = step.job._pretrained if checkpoint else None
    what = shown(source) if named is None else shown(named) if isinstance(named, Path) else named.id
    missing = not _verify.has_version(step, "weights", snapshot.version)
    outcome = "would be sent" if missing else "up to date"
    if missing and not step.check_mode:
        outcome = f"sent {wording.size(send(step, 'weights', snapshot))}"
    events.say(phase, f"{step.host}: {what}; {outcome}")
    return missing


def send(step: HostStep, kind: str, snapshot: Snapshot) -> int:
    """Unless the host has that version, and it is sound. Returns the bytes sent."""
    if _verify.has_version(step, kind, snapshot.version):
        return 0
    return _complete(step, kind, snapshot.version, snapshot)


def make_sound(step: HostStep, kind: str) -> None:
    version = step.version(kind)
    if version and not _verify.has_version(step, kind, version):
        _complete(step, kind, version)


def _complete(step: HostStep, kind: str, version: str, given: Snapshot | None = None) -> int:
    """Send what the host's home has nowhere, be the version new there or damaged. Returns the bytes sent."""
    if not step.has_tools:
        raise UserError(f"{step.host}: it has no runtime yet. Run the role runtime first.")
    listing = _Listing(step.state.folder, version)
    root = listing.root.once(lambda: _write_listing(listing, given or _snapshot(step, kind)))
    target, arriving = version_folder(step.job.name, kind, version), f"{step.layout.incoming(kind)}/{version}"
    where = {"version": f"{kind}/{version}", "arriving": step.layout.path(arriving)}
    # Other jobs on the host often hold a file of the same name to patch. This run's own are tried first.
    earlier = list(dict.fromkeys([*_own_versions(step, kind), *step.found.versions_of(kind)]))
    with _calls.to(step.link) as calls, events.bar(f"{kind} to {step.host}") as update:
        # One host at a time has the whole list in memory, since it may be long and the hosts many.
        with _Listing(step.state.folder).in_memory:
            calls.send("shipping.gather", b', "listed": ' + listing.contents.read_bytes(), **where)
        lacking = calls.answer()
        names = listing.names
        if lacking is not None:
            names = write_names(_Listing(step.state.folder, step.host).lacking, lacking)
        sent = _files.push(step.link, root, names, arriving, earlier, lambda share: update(share, 1, ""))
        calls.send("shipping.protect", b"", **where)
        if sent:
            with _Listing(step.state.folder).in_memory:
                (given or _snapshot(step, kind)).check_unchanged()
        calls.answer()
        _notes.tell(step, kind.capitalize(), calls("shipping.seal", **where))
    _verify.note_sound(step, target)
    return sent


def _write_listing(listing: _Listing, snapshot: Snapshot) -> Path:
    write_whole(listing.contents, json.dumps(snapshot.contents()).encode())
    write_names(listing.names, snapshot.files)
    return snapshot.root


def _snapshot(step: Step, kind: str) -> Snapshot:
    snapshot = step.snapshot(kind)
    if not snapshot or snapshot.version != step.version(kind):
        raise UserError(f"The {kind} changed while it was being sent. Deploy again.")
    return snapshot


def _content(step: Step, kind: str) -> str:
    return f"{wording.counted(step.summary(kind).files, 'file')}, {wording.size(step.size(kind))}"


def _own_versions(step: HostStep, kind: str) -> list[str]:
    return [folder for folder in step.found.versions_of(kind) if folder.startswith(f"runs/{step.job.name}/")]


def _changes(step: HostStep, kind: str, snapshot: Snapshot) -> str:
    before: Contents = {}
    if _own_versions(step, kind) and step.has_tools:
        with _calls.to(step.link) as calls:
            before = calls("versions.newest_listed", kind=kind)
    now = snapshot.contents()
    changes = {
        name: "added" if name not in before else "changed" if name in now else "removed"
        for name in before | now
        if before.get(name) != now.get(name) and not name.endswith("/")
    }
    lines = [f"  {change:8}{name}" for name, change in sorted(changes.items())]
    if rest := lines[_MOST_CHANGES_LISTED:]:
        lines[_MOST_CHANGES_LISTED:] = [f"  ... and {len(rest):,} more"]
    return "\n".join([f"{step.host}: {kind}", *lines])
