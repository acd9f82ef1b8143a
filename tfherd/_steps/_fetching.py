"""One pass of a fetch from one host, under the run's lock there."""

import os
import platform
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Literal

from _tfherd_shared import content
from _tfherd_shared.content import FOLDER
from _tfherd_shared.records import RunRecord
from tfherd._base import events
from tfherd._base.errors import UserError
from tfherd._base.paths import shown
from tfherd._context.step import HostStep
from tfherd._context.store import Field, Store
from tfherd._results.folder import Results, names_beside
from tfherd._results.history import folders, holdings, placing
from tfherd._results.history.holdings import LINK_ENDING, Holdings
from tfherd._results.history.placing import Place
from tfherd._results.history.survey import File, History, Receipt, Survey
from tfherd._results.incoming import Incoming, Settled
from tfherd._steps._fetched import Extent, Fetched, LeftOut
from tfherd._transport import calls as _calls
from tfherd._transport import files as _files
from tfherd._transport import parcels

# What TensorFlow writes before it renames. Once the run has ended, these come like any other file.
_UNFINISHED = ["*.tempstate*", "checkpoint.tmp*", "*.meta.tmp*", "*_temp_" + "?" * 32, "*_temp/part*"]

Stamps = dict[str, list[int]]  # sizes and times, by name


class _Home(Store):
    fetcher = Field[str]()  # of the hosts that share it


def survey_of(step: HostStep, calls: _calls.Calls, extent: Extent | Literal["clean"]) -> Survey:
    survey = Survey.parse(step.host, calls("survey.look", purpose=extent))
    if survey.has_unlisted_data and extent != "events" and _has_data(step):
        files = data.files if (data := step.snapshot("data")) else {}
        return survey.with_shipped({content.key(name, f.sha256) for name, f in files.items()})
    return survey


class Pass:
    """`present` is the run's record, and `source` the host that has it, unless only its keeper has."""

    def __init__(self, step: HostStep, extent: Extent, present: RunRecord, source: str, name: str) -> None:
        self._step, self._extent, self._present, self._source = step, extent, present, source
        self._name, self._holdings = name, Holdings(step.request.runs, name)
        self._collected: dict[str, str] = {}
        self.fetched = Fetched()

    def run(self) -> Fetched:
        with _calls.to(self._step.link) as self._calls:
            self._calls("lock.share")
            survey = survey_of(self._step, self._calls, self._extent)
            if survey.histories and not self._is_left_to_another_host(survey):
                self.take(survey)
        return self.fetched

    def take(self, survey: Survey) -> None:
        self._launch = survey.histories[0].launch
        for history in survey.histories:
            self._fetch(history)
        if self._extent != "events":
            self._account_for(survey)
        self._holdings.remember()

    def foreseen(self, survey: Survey) -> Stamps:
        """What `take` will most likely ask for."""
        history, folder = survey.histories[0], self._step.request.runs / self._name
        place = self._place(history)
        if not place.is_present:
            return {}
        rest = self._the_rest(history, place.in_place)
        wanted = self._in_place(history, place.in_place, folder)
        return _stamps(wanted | self._not_yet_at(folder / "hosts" / self._step.host, rest))

    def _is_left_to_another_host(self, survey: Survey) -> bool:
        """One that shares this home."""
        step, top = self._step, survey.histories[0]
        if step.host == self._source:
            return False
        if (
            top.record
            and top.record["launch"] == self._present.get("launch")
            and self._source in step.play_hosts
        ):
            return True
        return _Home(step.state.folder, survey.place).fetcher.once(lambda: step.host) != step.host

    def _place(self, history: History) -> Place:
        place = placing.of(history, self._present, self._step.host == self._source)
        return replace(place, in_place={name: f for name, f in place.in_place.items() if not f.is_put_off})

    def _fetch(self, history: History) -> None:
        step, place = self._step, self._place(history)
        if not (place.is_present or self._is_wanted(history, place)):
            if not history.is_live and all(map(self._holdings.has, place.in_place.values())):
                self._note_collected(history)
            return
        runs = step.request.runs
        with folders.opened(runs, self._name, place.run_id, place.record, place.is_present) as results:
            if place.is_present:
                self._note_present(results.folder)
            else:
                events.say("Collect", f"{step.host}: bringing more results to {shown(results.folder)}/")
            self._fetch_in_place(history, place.in_place, results)
            self._fetch_the_rest(history, place.in_place, results, step.host)
            if place.has_the_model:
                self.fetched.changed_record |= folders.write_record(results, place.record)
            if place.has_the_model and place.is_present:
                self.fetched.record = place.record

    def _note_present(self, folder: Path) -> None:
        self._step.state.results_name.write(folder.name)

    def _is_wanted(self, history: History, place: Place) -> bool:
        """An earlier one comes by itself only once, so that one which was deleted here stays so."""
        if self._extent == "all":
            return any(map(self._is_lacking, history.files.values()))
        is_asked = self._extent == "fetch" and self._step.needs.all_histories and not history.was_collected
        return is_asked and any(map(self._is_lacking, place.in_place.values()))

    def _is_lacking(self, file: File) -> bool:
        return not (file.is_shipped or self._holdings.has(file))

    def _in_place(self, history: History, files: dict[str, File], folder: Path) -> dict[str, File]:
        ready = {name: file for name, file in files.items() if not (history.is_live and _is_temporary(name))}
        wanted = self._not_yet_at(folder, ready)
        # A list names only the checkpoints that are here.
        return wanted and wanted | {name: file for name, file in ready.items() if file.checkpoint_list}

    def _fetch_in_place(self, history: History, files: dict[str, File], results: Results) -> None:
        """The model and the logs."""
        temporary = {name for name in files if history.is_live and _is_temporary(name)}
        wanted = self._in_place(history, files, results.folder)
        kind = "events" if self._extent in ("events", "curves") else "all"
        with results.incoming_folder(self._step.host, kind) as waiting:
            self._bring(history, wanted, results.folder, waiting)
            here = folders.generations(results)
            incoming = Incoming(
                waiting,
                results.folder,
                may_replace=lambda name: placing.was_written_over(name, history, here),
            )
            settled = self._settle(history, incoming, "")
            held_back = {name for name in wanted if os.path.lexists(waiting / name)}
            are_here = (files.keys() - temporary - wanted.keys()) | (files.keys() & settled.placed)
            folders.note_generations(results, {name: files[name].generation for name in are_here})
        self.fetched.unfinished |= {
            name for name in temporary | held_back if history.is_live and name[-1] != "/"
        }
        missing = self._not_yet_at(results.folder, wanted)
        for name, file in missing.items():
            if not history.is_live or file.key is None or file.link is not None:
                self.fetched.left_out[history.path(name)] = _why_left_out(name, file, settled.broken)
        if not (history.is_live or missing):
            self._note_collected(history)

    def _the_rest(self, history: History, in_place: dict[str, File]) -> dict[str, File]:
        """Logs of a task that has moved to another host always come."""
        wanted = {}
        for name, file in history.files.items():
            if name in in_place:
                comes = self._extent == "all" and history.path(name) in self.fetched.left_out
            else:
                comes = self._extent == "all" or (name.startswith("logs/") and self._is_lacking(file))
            if comes and file.key != FOLDER and not (file.is_shipped and name.startswith("data/")):
                wanted[name] = file
        return wanted

    def _fetch_the_rest(
        self, history: History, in_place: dict[str, File], results: Results, host: str
    ) -> None:
        """To hosts/HOST/, just as they are."""
        self._holdings.look_again()
        target = results.folder / "hosts" / host
        if wanted := self._not_yet_at(target, self._the_rest(history, in_place)):
            with results.incoming_folder(self._step.host, "rest") as waiting:
                self._bring(history, wanted, target, waiting)
                incoming = Incoming(waiting, target, may_replace=lambda name: False, as_they_are=True)
                self._settle(history, incoming, f"hosts/{host}/")
            for name, file in self._not_yet_at(target, wanted).items():
                self._describe_link(target, name, file)

    def _describe_link(self, target: Path, name: str, file: File) -> None:
        """One that leads out of the run is not made here."""
        if file.link is not None:
            names = names_beside(target / name, LINK_ENDING)
            path = next(
                path for path in names if not os.path.lexists(path) or self._holdings.is_at(path, file)
            )
            if not path.exists() and path.parent.resolve().is_relative_to(target.resolve()):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(os.fsencode(file.link))
                self.fetched.files.add(str(path))

    def _not_yet_at(self, folder: Path, files: dict[str, File]) -> dict[str, File]:
        return {name: file for name, file in files.items() if not self._holdings.is_at(folder / name, file)}

    def _bring(self, history: History, wanted: dict[str, File], target: Path, waiting: Path) -> None:
        stamps = _stamps(wanted)
        self._pull(self._folder(history), stamps, target, waiting)
        for name, file in wanted.items():
            if file.link is not None:
                (waiting / name).parent.mkdir(parents=True, exist_ok=True)
                (waiting / name).symlink_to(file.link)
            elif file.key == FOLDER:
                (waiting / name).mkdir(parents=True, exist_ok=True)
        if stamps:
            self._refuse_another_launch()

    def _pull(self, folder: str, stamps: Stamps, target: Path, waiting: Path) -> None:
        with events.bar(f"results from {self._step.host}") as update:
            self.fetched.received += _files.pull(
                self._step.link, folder, stamps, target, waiting, lambda share: update(share, 1, "")
            )

    def _refuse_another_launch(self) -> None:
        """An earlier release knows nothing of the lock."""
        if self._calls("history.read")["launch"] != self._launch:
            raise UserError(
                f"{self._step.host}: {self._name} was started anew during the fetch. Fetch again."
            )

    def _settle(self, history: History, incoming: Incoming, prefix: str) -> Settled:
        doubtful = incoming.unverifiable() if history.is_live else {}
        doubtful = {name: stamp for name, stamp in doubtful.items() if history.files[name].link is None}
        in_flux = parcels.in_flux(self._step.link, self._folder(history), doubtful)
        settled = incoming.settle(in_flux)
        self.fetched.files |= {history.path(prefix + name) for name in settled.placed}
        self.fetched.unfinished |= set(in_flux)
        for kept in settled.kept:
            events.say(
                "Collect",
                f"{self._step.host} has a different file of the same name, so this machine's is kept as "
                f"{shown(kept)}",
            )
        return settled

    def _folder(self, history: History) -> str:
        return f"runs/{self._name}/{history.folder}".rstrip("/")

    def _note_collected(self, history: History) -> None:
        files = history.files.items()
        has_weights_left = any(
            f.is_put_off and f.key != FOLDER for name, f in files if name.startswith("model/")
        )
        if not (history.was_collected or has_weights_left) and self._extent != "events":
            self._collected[history.folder] = history.launch

    def _account_for(self, survey: Survey) -> None:
        """Tell the host what this laptop holds, and note what it does not."""
        self._holdings.look_again()
        holds, named = set(), self.fetched.unfinished
        for history in survey.histories:
            for name, file in history.files.items():
                path = history.path(name)
                if not self._is_lacking(file):
                    # Another host's model here may be written over, and this host would not hear of it.
                    is_sure = bool(history.record) or self._holdings.has_outside_a_model(file)
                    holds |= {file.key} if file.key and is_sure and not file.is_shipped else set()
                    self.fetched.left_out.pop(path, None)
                elif file.key is None:
                    self.fetched.left_out[path] = _why_left_out(name, file, [])
                elif (
                    path not in self.fetched.left_out
                    and path not in named
                    and not self._grows_in_place(history, name)
                ):
                    self.fetched.elsewhere.append(path)
        runs = self._step.request.runs
        laptop, receipt = (
            holdings.laptop_id(runs),
            Receipt(platform.node(), str(runs.resolve()), sorted(holds)),
        )
        if self._collected or receipt.holds != getattr(survey.receipts.get(laptop), "holds", []):
            self._acknowledge(laptop=laptop, receipt=vars(receipt), collected=self._collected)

    def _acknowledge(self, **arguments: object) -> None:
        self._calls("survey.acknowledge", **arguments)

    def _grows_in_place(self, history: History, name: str) -> bool:
        """What has just come from a live run may have changed again."""
        is_model = name.startswith("model/") and self._step.host == self._source
        is_model &= not history.files[name].is_put_off
        return history.is_live and (is_model or name.startswith("logs/") or self._extent == "all")


def _stamps(files: dict[str, File]) -> Stamps:
    """Of those that have content to move."""
    plain = {name: f for name, f in files.items() if f.key not in (None, FOLDER) and f.link is None}
    return {name: [file.size, file.mtime_ns] for name, file in plain.items()}


def _has_data(step: HostStep) -> bool:
    return bool(step.job.data_folder and step.job.data_folder.is_dir())


def _is_temporary(name: str) -> bool:
    path = PurePosixPath(name)
    parts = [path, *path.parents[:-1]]  # a script's own files in a folder named like TensorFlow 2's do come
    return name.endswith("_temp/") or any(part.match(pattern) for part in parts for pattern in _UNFINISHED)


def _why_left_out(name: str, file: File, broken: list[str]) -> LeftOut:
    if file.key is None:
        return LeftOut.UNREADABLE
    if file.link is not None:
        return LeftOut.LINK
    if name in broken or name.rpartition(".")[0] in broken:
        return LeftOut.BROKEN
    if file.checkpoint_list:
        return LeftOut.EMPTY_LIST
    return LeftOut.DIFFERENT
