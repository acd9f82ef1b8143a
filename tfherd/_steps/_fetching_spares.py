"""Fetch of one spare what the laptop has neither as it is nor in a later save."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from _tfherd_shared import content
from _tfherd_shared.spares import Spare
from _tfherd_shared.standing import without_keeper
from tfherd._base import events
from tfherd._base.paths import shown
from tfherd._context.step import HostStep
from tfherd._report import status
from tfherd._results.folder import Results
from tfherd._results.history import folders, spares
from tfherd._results.history.holdings import Holdings
from tfherd._results.history.survey import File, History
from tfherd._steps._fetched import Extent
from tfherd._steps._fetching import Pass, Stamps
from tfherd._steps.spares import originals_on_the_laptop, times_in
from tfherd._transport import calls as _calls
from tfherd._transport.parcels import refuse_outside


def files_of(spare: Spare) -> dict[str, File]:
    return {
        name: File(**{key: value for key, value in file.items() if key != "series"})  # type: ignore[arg-type]
        for name, file in spare["files"].items()
    }


def lacking_on_the_laptop(runs: Path, name: str, spare: Spare) -> set[str]:
    holdings, files = Holdings(runs, name), files_of(spare)
    left = spares.not_superseded(spare, originals_on_the_laptop(runs, name))
    return {each for each in left if not holdings.has(files[each])}


class SparePass(Pass):
    def __init__(self, step: HostStep, extent: Extent, name: str) -> None:
        super().__init__(step, extent, {}, "", name)

    def lacks_any(self, spare: Spare) -> bool:
        return bool(lacking_on_the_laptop(self._step.request.runs, self._name, spare))

    def bring(self, spare: Spare, is_present: bool) -> Results:
        """To the folder of its history. What was in the working folder goes to hosts/CHIEF/."""
        step, runs, record = self._step, self._step.request.runs, spare["record"]
        refuse_outside(step.host, [*spare["files"], spare["folder"], spare["chief"], record["id"]])
        fetched = Results(runs, self._name).record()
        is_later = fetched.get("id") != record["id"] or spares.is_behind(fetched, record)
        record = without_keeper(record) if is_later else fetched
        with (
            _calls.to(step.link) as calls,
            folders.opened(runs, self._name, record["id"], record, is_present) as results,
            results.incoming_folder(".spares", ""),  # or an older one's list could come last
        ):
            calls("spares.hold", name=self._name)
            history = self._history(spare, results)
            in_place = {name: file for name, file in history.files.items() if name.startswith("model/")}
            self._files = history.files
            self._fetch_in_place(history, in_place, results)
            self._fetch_the_rest(history, in_place, results, spare["chief"])
            if not (here := results.record()) or spares.is_behind(here, record):
                self.fetched.changed_record = folders.write_record(results, record)
        what = f"{step.host}: {status.spare_in_words(spare)}"
        if self.fetched.files:
            places = [f"{shown(results.folder)}/model/"] * bool(in_place)
            places += [f"{shown(results.folder)}/hosts/{spare['chief']}/work/"] * (in_place != history.files)
            events.say("Collect", f"{what} came to {' and '.join(places)}")
        elif not self.fetched.left_out:
            events.say("Collect", f"{what} has nothing newer than {shown(results.folder)}/")
        return results

    def _history(self, spare: Spare, results: Results) -> History:
        times, files = dict(times_in(results.folder)), files_of(spare)
        wanted = spares.not_superseded(spare, [spares.Original(results.record(), times)])
        series = {spare["files"][name]["series"] for name in wanted}
        wanted |= {
            name
            for name, file in files.items()
            if file.checkpoint_list and spare["files"][name]["series"] in series
        }
        # In doubt which is later, the laptop's is kept beside it.
        files = {
            name: replace(file, changed_after_the_end=times.get(name, 0) > file.mtime_ns)
            for name, file in files.items()
            if name in wanted
        }
        record = spare["record"]
        return History(spare["folder"], record["id"], record["launch"], record, [], False, True, files)

    def _the_rest(self, history: History, in_place: dict[str, File]) -> dict[str, File]:
        return {name: file for name, file in history.files.items() if name not in in_place}

    def _pull(self, folder: str, stamps: Stamps, target: Path, waiting: Path) -> None:
        """A file that was damaged there must replace nothing here."""
        super()._pull(folder, stamps, target, waiting)
        for name in stamps:
            with suppress(FileNotFoundError):
                if content.key(name, content.sha256_of(waiting / name)) != self._files[name].key:
                    (waiting / name).unlink()

    def _refuse_another_launch(self) -> None:
        pass  # a spare never changes
