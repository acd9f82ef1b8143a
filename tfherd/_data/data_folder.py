"""A data folder and its dataset.json. It appears only when it is whole."""

import json
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from tfherd._base import events, wording
from tfherd._base.errors import UserError
from tfherd._data import splits

Finding = dict[str, str]  # a `file` that was skipped or changed, and the `reason`

VOCABULARY = "vocabulary.txt"
_FORMAT = 1
_MOST_FINDINGS_SHOWN = 10


@contextmanager
def new(out: Path, needed: int, cure: str = "Name a folder on a larger disk.") -> Iterator[Path]:
    """An earlier dataset in `out` stays until the new one is whole. Other files there stay for good."""
    if out.exists() and not out.is_dir():
        raise UserError(f"{out}: this is a file. Name a folder for the output.")
    if not (out / "dataset.json").exists():
        if any((out / f"{split}.tfrecords").exists() for split in splits.NAMES):
            raise UserError(f"{out}: it holds TFRecords that tfherd did not make. Name another folder.")
        if (out / VOCABULARY).exists():
            raise UserError(f"{out}: it holds a {VOCABULARY} that tfherd did not make. Name another folder.")
    nearest = next(folder for folder in [out, *out.absolute().parents] if folder.is_dir())
    if (free := shutil.disk_usage(nearest).free) < needed:
        raise UserError(
            f"{out}: the records need {wording.size(needed)}, and its disk has {wording.size(free)} left. "
            f"{cure}"
        )
    with tempfile.TemporaryDirectory(dir=nearest, prefix=".preparing-") as scratch:
        folder = Path(scratch, "data")
        folder.mkdir()
        yield folder
        out.parent.mkdir(parents=True, exist_ok=True)
        if not out.exists():
            folder.rename(out)
            return
        for file in sorted(folder.iterdir(), reverse=True):  # dataset.json last
            file.replace(out / file.name)


def describe(folder: Path, classes: list[str], counts: Mapping[str, int], **more: object) -> None:
    about = {"format": _FORMAT, "classes": classes, "counts": counts, **more}
    (folder / "dataset.json").write_text(json.dumps(about, indent=2) + "\n")


def tell(out: Path, classes: list[str], counts: Mapping[str, int], detail: str) -> None:
    shares = ", ".join(f"{count:,} {split}" for split, count in counts.items())
    events.say("Wrote", f"{out}/: {shares}; {len(classes):,} class{'es' * (len(classes) != 1)}; {detail}")


def tell_findings(label: str, noun: str, findings: list[Finding], count: int | None = None) -> None:
    """`count` is for a list that was cut short."""
    if findings:
        listed = "listed" if count in (None, len(findings)) else f"the first {len(findings):,} listed"
        events.say(label, f"{wording.counted(count or len(findings), noun)}, {listed} in dataset.json")
    for finding in findings[:_MOST_FINDINGS_SHOWN]:
        events.say("", wording.printable(f"{finding['file']}: {finding['reason']}"))
