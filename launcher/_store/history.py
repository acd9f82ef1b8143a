"""Which history a run's folder holds, and whether its model is still as the tasks left it."""

import os
import secrets
from contextlib import suppress
from pathlib import Path
from typing import cast

from _tfherd_shared.files import write_json, write_whole
from _tfherd_shared.records import FORMAT, Document, Launch, RunRecord, is_live, new_run_id
from launcher._store import manifest, own_file
from launcher._store.run_folder import RunFolder, read_json

OF_A_LAUNCH = ("id", "launch", "parent", "continues", "launches", "seeded_with", "spare_of", "sweep")


def read(folder: Path) -> Document:
    """Of the run's folder, or one in earlier/. Format 1 left only an id, a record and the frozen files."""
    noted, run_id = document(own_file(folder, "history.json")), ""
    with suppress(OSError, ValueError):
        run_id = (folder / "id").read_text()
    if noted and run_id in ("", noted["id"]):
        return noted
    record, launches = (
        document(folder / "run.json"),
        sorted(folder.glob("hosts/*/frozen/launch.json"), key=_time),
    )
    return {
        "id": run_id
        or record.get("id")
        or (folder.name.rstrip("+") if folder.parent.name == "earlier" else ""),
        "launch": (document(launches[-1]) if launches else record).get("launch", ""),
    }


def write(folder: Path, history: Document) -> None:
    path = own_file(folder, "history.json")
    path.parent.mkdir(parents=True, exist_ok=True)
    write_json(path, {"format": FORMAT, **history})
    write_whole(folder / "id", history["id"])


def of_the_launch(run: Path) -> Launch:
    """Its id and what goes with that, which may have changed since the launch began."""
    return cast(Launch, {key: value for key, value in read(run).items() if key in OF_A_LAUNCH})


def begin(run: Path, launch: Launch) -> None:
    noted = {key: value for key, value in launch.items() if key in OF_A_LAUNCH}
    write(run, noted | {"without_litter": True})  # which spares the laptop a look at what was shipped


def branch(run: Path, launch: Launch) -> Launch:
    """Go on in the same folder, under a new id. Returns the launch as it then is."""
    new_id = new_run_id()
    continues = [*launch.get("continues", [launch["id"]]), new_id]
    launch = launch | {"id": new_id, "parent": launch["id"], "continues": continues, "seeded_with": None}
    (run / "model").mkdir(exist_ok=True)
    begin(run, launch)
    return launch


def own_record(run: RunFolder) -> RunRecord:
    """What this launch's keeper last wrote here. The host may also hold an earlier launch's, or none."""
    written = (cast(RunRecord, document(path)) for path in (run.record, own_file(run.root, "keeper.json")))
    ours = [record for record in written if record.get("launch") == run.launch()["launch"]]
    return min(ours, key=is_live, default=RunRecord())


def has_ended(run: RunFolder) -> bool:
    record = own_record(run)
    return bool(record) and not is_live(record)


def own_launches(run: Path) -> list[Path]:
    """The folder of each host that took part in the last launch. Several may share a home."""
    last = read(run)["launch"]
    launches = run.glob("hosts/*/frozen/launch.json")
    return [path.parents[1] for path in launches if document(path).get("launch") == last]


def ended_at(run: Path) -> int | None:
    """By the disk's clock. What changed later was not changed by a task. None if the end was not seen."""
    record = document(run / "run.json")
    if record.get("ended_at") and record.get("launch") == read(run)["launch"]:
        return _time(run / "run.json")
    hosts = own_launches(run)
    if hosts and not any((host / "supervisord.pid").exists() for host in hosts):
        return max(_time(host / "supervisord.log") for host in hosts) or None
    return None


def model_is_lost(run: Path) -> bool:
    """In whole or in part. While tasks may be writing, only an emptied folder can be told."""
    model, end = run / "model", ended_at(run)
    if not model.is_dir():
        return True
    began = max(map(_time, [run / "id", *run.glob("hosts/*/live")]))
    if not any(model.iterdir()) and model.stat().st_ctime_ns > began:
        return True
    return end is not None and any(
        os.lstat(os.path.join(folder, name)).st_ctime_ns > end
        for folder, _, names in os.walk(model)
        for name in (".", *names)
    )


def note_model(run: Path) -> None:
    """Before tasks start. A file that they then find missing and write again is of a new generation."""
    known, last = generations(run)
    present = {name: known.get(name, last) for name in manifest.listing(run / "model")}
    write_json(own_file(run, "model.json"), {"format": FORMAT, "files": present, "new": secrets.token_hex(4)})


def generations(run: Path) -> tuple[dict[str, str], str]:
    """Of the files that the model had when tasks last started, and of any other. Empty in format 1."""
    noted = document(own_file(run, "model.json"))
    return noted.get("files", {}), noted.get("new", "")


def document(path: Path) -> Document:
    """Empty if it cannot be read, as after a power cut."""
    with suppress(OSError, ValueError):
        found = read_json(path)
        return found if isinstance(found, dict) else {}
    return {}


def _time(path: Path) -> int:
    with suppress(OSError):
        return path.stat().st_mtime_ns
    return 0
