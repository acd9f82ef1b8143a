"""A job's pretrained weights as the trainer loads them, in the laptop's cache."""

import hashlib
import json
from pathlib import Path

import numpy as np

from tfherd._base import events
from tfherd._base.cache import cached
from tfherd._base.errors import UserError
from tfherd._job import trainer_flags
from tfherd._job.pretrained import TEXTCNN, HubModel
from tfherd._job.schema import Job
from tfherd._pretrained import backbones, origin, word_vectors

_FORMAT = 1
_RECIPE = 1  # raise when a source would give other files
_WEIGHTS = "weights.npz"


def weights_for(job: Job, data: Path | None) -> Path:
    """A hub id with no revision stays at the one that it had at first."""
    source, net = job._pretrained, trainer_flags._net(job.args)
    assert source
    vocabulary = _vocabulary(data) if net == TEXTCNN else []

    def build(folder: Path) -> None:
        if isinstance(source, HubModel):
            found = origin.downloaded(source, (word_vectors if net == TEXTCNN else backbones).ON_THE_HUB)
        else:
            found = origin.of_file(source)
        with events.bar(f"Converting {found.name}"):
            arrays, conventions = (
                word_vectors.convert(found, vocabulary) if net == TEXTCNN else backbones.convert(found, net)
            )
        np.savez(folder / _WEIGHTS, format=_FORMAT, **arrays)  # type: ignore[arg-type,unused-ignore]
        about = {
            "format": _FORMAT,
            "conventions": conventions | {"source": found.name, "licence": found.licence},
        }
        (folder / "trainer.json").write_text(json.dumps(about))
        events.say("Weights", f"Converted {found.name} for {net}; licence: {found.licence}")

    key = json.dumps([_RECIPE, _identity(source), vocabulary]).encode()
    return cached(f"pretrained/{net}-{hashlib.sha256(key).hexdigest()[:16]}", build) / _WEIGHTS


def _identity(source: HubModel | Path) -> list[object]:
    if isinstance(source, HubModel):
        return [source.id, source.revision]
    found = origin.of_file(source).file.stat()  # word vectors take gigabytes, too many to hash each time
    return [str(source), found.st_size, found.st_mtime_ns]


def _vocabulary(data: Path | None) -> list[str]:
    """Without the padding."""
    if not (data and (data / "vocabulary.txt").is_file()):
        raise UserError(
            "args.pretrained: word vectors are chosen by the data's vocabulary.txt, which the laptop lacks. "
            "Let data name a folder from `tfherd prepare text`."
        )
    return (data / "vocabulary.txt").read_bytes().decode(errors="replace").rstrip("\n").split("\n")[1:]
