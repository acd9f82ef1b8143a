"""Each run once, from what all hosts hold. Pure."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from _tfherd_shared import crontab
from _tfherd_shared.records import FINISHED, Document, RunRecord, is_live
from _tfherd_shared.standing import keeper_of
from tfherd._hosts.facts import Facts, RunOnHost, Unreadable
from tfherd._hosts.overview import Folder, Runs
from tfherd._planning import redeploy, whereabouts

_RECORDS = {"run.json": "run.json", "keeper.json": ".tfherd/keeper.json"}
_BEST = "model/best/scores.json"
_SCORES = ("val_accuracy", "val_mAP", "score", "val_acc", "val_loss", "accuracy", "acc", "loss")
_LIVE = ("queued", "running")
_MALFORMED = (KeyError, TypeError, ValueError, AttributeError, OverflowError, StopIteration)


@dataclass
class Listed:
    """An item of `ls --json`. docs/seeing.md explains the keys."""

    name: str
    state: str
    hosts: list[str]
    id: str | None = None
    step: int | None = None
    max_steps: int | None = None
    metric: str | None = None
    score: float | None = None
    score_is_best: bool = False
    started_at: float | None = None
    ended_at: float | None = None
    disk_bytes: int | None = 0
    shared_bytes: int = 0
    fetched: bool = False
    on_laptop: bool = False
    place: int | None = None
    sweep: str | None = None
    trials: Document | None = None


@dataclass
class _Found:
    """A run, with what it was listed from."""

    listed: Listed
    holders: list[str]
    record: RunRecord = field(default_factory=RunRecord)


class Listing:
    def __init__(self, hosts: Mapping[str, Runs], down: Collection[str], sizes: Mapping[str, int]) -> None:
        """`sizes` are of shipped versions."""
        self._hosts, self._down, self._sizes = hosts, down, sizes
        self._alive = {(each.run, each.host, each.launch) for on in hosts.values() for each in on.lives}
        self._users = Counter(
            (host, version)
            for host, on in hosts.items()
            for folder in on.folders.values()
            for version in folder.versions
        )
        shared = {(hosts[host].inode, version) for (host, version), n in self._users.items() if n > 1}
        self.shared_bytes = sum(sizes.get(version, 0) for _, version in shared)
        self.warnings: list[str] = []
        folders: dict[str, dict[str, Folder]] = defaultdict(dict)
        for host, on in hosts.items():
            for name, folder in on.folders.items():
                folders[name][host] = folder
        found = [run for name in folders for run in self._named(name, folders[name])]
        for sweep in [run for run in found if run.listed.trials]:
            try:
                found += self._join_trials(sweep, found)
            except _MALFORMED:
                self._damaged(sweep.listed.name, sweep.holders)
        self.runs = _in_order([run.listed for run in found])

    def _named(self, name: str, folders: Mapping[str, Folder]) -> list[_Found]:
        """Hosts that do not share a home may have unrelated runs of one name."""
        records, unreadable = {}, defaultdict(list)
        for host, folder in folders.items():
            try:
                if (read := _read(folder)).record:
                    records[host] = read
            except Unreadable as error:
                unreadable[str(error)].append(host)
        self.warnings += [f"{', '.join(hosts)}: {name}: {said}" for said, hosts in unreadable.items()]
        try:
            found = list(self._histories(name, records, folders))
        except _MALFORMED:
            self._damaged(name, records)
            found = []
        if not found:
            has_run = records or unreadable or any("id" in folder.paths for folder in folders.values())
            found = [_Found(Listed(name, "unknown" if has_run else "shipped", [*folders]), [])]
        for host in folders:
            if not any(host in run.holders for run in found):
                next((run for run in found if host in run.listed.hosts), found[0]).holders.append(host)
        for run in found:
            self._measure(run.listed, {host: folders[host] for host in run.holders})
        return found

    def _damaged(self, name: str, hosts: Collection[str]) -> None:
        self.warnings.append(
            f"{', '.join(hosts)}: {name}: The run's run.json on the host is damaged. "
            "Delete it there, or give the job a new name."
        )

    def _histories(
        self, name: str, runs: Mapping[str, RunOnHost], folders: Mapping[str, Folder]
    ) -> Iterator[_Found]:
        left = dict(runs)
        while left:
            latest = whereabouts.latest({host: Facts("", "", "", run=run) for host, run in left.items()})
            launches = latest.get("launches", [])
            same = {
                host: left.pop(host)
                for host, run in [*left.items()]
                if run.record["id"] == latest["id"] or run.record["launch"] in launches
            }
            # Hosts answer at different moments, and a run that has ended stays so.
            current = [host for host in same if same[host].record["launch"] == latest["launch"]]
            record = same[
                min(current, key=lambda host: (is_live(same[host].record), same[host].is_copy))
            ].record
            listed = _described(name, record, self._state(name, record))
            for folder in (folders[host] for host in current if not same[host].is_copy):
                listed.fetched |= "collected" in folder.paths
                if not (listed.score_is_best or record["job"].get("command")):
                    _take_best(listed, folder.documents.get(_BEST, ""))
            yield _Found(listed, [*same], record)

    def _state(self, name: str, record: RunRecord) -> str:
        if not is_live(record):
            return "pruned" if "trial" in record and record["trial"]["pruned"] else str(record["state"])
        keeper = keeper_of(record)
        if "trial" in record:  # whose keeper is its sweep's
            is_kept = any((record["trial"]["sweep"], keeper) == each[:2] for each in self._alive)
            is_kept &= any((name, record["launch"]) == each[::2] for each in self._alive)
        else:
            is_kept = (name, keeper, record["launch"]) in self._alive
        if not is_kept and redeploy.outlasts_reboots(record) and keeper in self._hosts:
            kept_in = self._hosts[keeper].folders.get(record["trial"]["sweep"] if "trial" in record else name)
            is_kept = bool(kept_in and f"hosts/{keeper}/frozen/{crontab.SCRIPT}" in kept_in.paths)
        return record["state"] if is_kept else "failed" if keeper in self._hosts else "unknown"

    def _measure(self, run: Listed, folders: Mapping[str, Folder]) -> None:
        """A folder that hosts share counts once. What other runs there have too is not this one's."""
        apart = {(self._hosts[host].inode, *each.within("hosts")): host for host, each in folders.items()}
        own: list[int | None] = []
        for host in apart.values():
            folder = folders[host]
            own.append(folder.own_bytes)
            if "work-data" in folder.paths:
                own += [self._sizes.get(version) for version in folder.within("data")[:1]]
            for version in folder.versions:
                if self._users[host, version] > 1:
                    run.shared_bytes += self._sizes.get(version, 0)
                else:
                    own.append(self._sizes.get(version))
        run.disk_bytes = None if None in own else sum(filter(None, own))

    def _join_trials(self, sweep: _Found, found: list[_Found]) -> list[_Found]:
        """The sweep knows best how its trials are. Returns those that no host has told of."""
        summary, whole = sweep.record["sweep"], sweep.listed
        told = {run.listed.name: run for run in found if not run.record or run.listed.sweep == whole.name}
        more, hosts = [], []
        for trial in summary["trials"]:
            name, state = str(trial["name"]), str(trial["state"])
            is_open = state in _LIVE
            if name not in told and not (trial["host"] in self._down or (is_open and whole.state in _LIVE)):
                continue  # it was cleaned away, or never placed
            if name not in told:
                more.append(_Found(Listed(name, state, [], disk_bytes=None if trial["host"] else 0), []))
            run = told.get(name) or more[-1]
            if not run.record:
                run.listed.state = state if whole.state in _LIVE or not is_open else "unknown"
                run.listed.hosts = [str(trial["host"])] if trial["host"] else []
                run.listed.sweep, run.listed.step = whole.name, int(trial["step"])
                _score(run.listed, summary["metric"], trial["score"], True)
            elif is_open and whole.state in _LIVE and (state == "queued" or is_live(run.record)):
                run.listed.state = state
            hosts += run.listed.hosts
        whole.hosts = sorted({*hosts}) or whole.hosts
        return more


def _read(folder: Folder) -> RunOnHost:
    texts = {
        name: folder.documents.get(path, "unreadable" if path in folder.paths else "")
        for name, path in _RECORDS.items()
    }
    try:
        return RunOnHost.parse({"launches": "", **texts})
    except _MALFORMED:
        raise Unreadable("The run's keeper.json on the host is damaged", "Delete it there.") from None


def _described(name: str, record: RunRecord, state: str) -> Listed:
    run = Listed(
        name,
        state,
        [*dict.fromkeys(str(task["host"]) for task in record["tasks"])] or [str(redeploy.chief_of(record))],
        str(record["id"]),
        int(record.get("global_step", 0)),
        int(record.get("max_steps", 0)) or None,
        started_at=_number(record.get("queued_at") or record["started_at"]),
        ended_at=_number(record.get("ended_at")),
    )
    if state == "queued" and (waiting := record.get("waiting")):
        run.place = int(waiting["place"])
    if sweep := record.get("sweep"):
        best = next((trial for trial in sweep["trials"] if trial["name"] == sweep["best"]), None)
        finished = sum(trial["state"] in FINISHED for trial in sweep["trials"])
        run.trials = {"planned": int(sweep["planned"]), "finished": finished, "best": sweep["best"]}
        _score(run, sweep["metric"], best and best["score"], True)
    elif trial := record.get("trial"):
        run.sweep = str(trial["sweep"])
        _score(run, trial["metric"], trial["score"], True)
    else:
        _score_by(run, record.get("metrics", {}), False)
    return run


def _take_best(run: Listed, text: str) -> None:
    """The scores of the built-in trainer's best checkpoint. An earlier release wrote none."""
    with suppress(*_MALFORMED):
        _score_by(run, json.loads(text)["metrics"], True)


def _score_by(run: Listed, metrics: Mapping[str, float], is_best: bool) -> None:
    def rank(name: str) -> tuple[bool, int]:
        is_held_out = name.startswith("val") or name == "score"
        return not is_held_out, _SCORES.index(name) if name in _SCORES else len(_SCORES)

    if metrics:
        metric = min(metrics, key=rank)
        _score(run, metric, metrics[metric], is_best)


def _score(run: Listed, metric: str, score: object, is_best: bool) -> None:
    run.metric, run.score, run.score_is_best = str(metric), _number(score), is_best


def _number(value: object) -> float | None:
    return value if isinstance(value, int | float) and math.isfinite(value) else None


def _in_order(runs: list[Listed]) -> list[Listed]:
    """The oldest first, so that a terminal shows the newest. A sweep's trials follow it."""
    began = {run.name: run.started_at or 0 for run in runs if run.trials}

    def place(run: Listed) -> tuple[float, str, int, str]:
        if run.sweep in began:
            return began[run.sweep], run.sweep, len(run.name), run.name
        return run.started_at or 0, run.name, 0, ""

    return sorted(runs, key=place)
