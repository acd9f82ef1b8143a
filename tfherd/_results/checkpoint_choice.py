"""The checkpoint on the laptop that a path stands for. trainer/_model/weights.py does the same on a host."""

import json
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from _tfherd_shared.records import Document
from tfherd._base.errors import UserError
from tfherd._base.paths import shown
from tfherd._results import best_trial, checkpoint_files

_ABOUT = "trainer.json"
_BESIDE = (_ABOUT, "vocabulary.txt")
_MAY_FILL_A_TABLE = re.compile(r"vocab|\.(txt|tsv)$", re.IGNORECASE)
_KERAS_SUFFIXES = (".h5", ".hdf5")


@dataclass(frozen=True)
class Checkpoint:
    prefix: Path

    @property
    def about(self) -> Path:
        return self.prefix.with_name(_ABOUT)

    @property
    def is_keras_file(self) -> bool:
        return names_a_keras_file(self.prefix.name) and self.prefix.is_file()

    def files(self, with_graph: bool = False) -> list[str]:
        """In its folder. The built-in trainer builds its own graph."""
        names = sorted(os.listdir(self.prefix.parent))
        parts = [name for name in names if name != _prefix_of(name) == self.prefix.name]
        parts = [name for name in parts if with_graph or not name.endswith(".meta")]
        v1 = [self.prefix.name] * checkpoint_files.is_v1(self.prefix)
        beside = [name for name in _BESIDE if name in names]
        if with_graph and not self.is_keras_file:
            beside += [name for name in self._of_the_graph(names) if name not in parts + beside]
        is_one_file = self.is_keras_file or self.prefix.suffix == ".npz"  # as pretrained weights are
        return ([self.prefix.name] if is_one_file else v1 + parts) + beside

    def _of_the_graph(self, names: list[str]) -> list[str]:
        """A script may have saved it with another checkpoint, and it may fill a lookup table from a file."""
        own, metas = f"{self.prefix.name}.meta", [name for name in names if name.endswith(".meta")]
        chosen = [own] if own in metas else metas[-1:]
        graph = b"".join(self.prefix.with_name(name).read_bytes() for name in chosen)
        texts = (name for name in names if _MAY_FILL_A_TABLE.search(name) and os.fsencode(name) in graph)
        return chosen + [name for name in texts if self.prefix.with_name(name).is_file()]


def names_a_keras_file(path: str) -> bool:
    return path.lower().endswith(_KERAS_SUFFIXES)


def find(path: Path, setting: str, best: bool = True) -> Checkpoint:
    """`path` is a prefix, one of its files, a model or run folder, or a Keras file. `setting` named it."""
    if Checkpoint(path).is_keras_file:
        return Checkpoint(path)
    path = best_trial.folder_for(path, setting)
    if path.name == "checkpoint" and path.is_file():
        path, best = path.parent, False
    folders = [path / name for name in (("model/best", "model", "best", "") if best else ("model", ""))]
    prefixes = (_newest(folder) for folder in folders if folder.is_dir())
    prefix = next(filter(None, prefixes), Path(_prefix_of(str(path))))
    if not checkpoint_files.with_checksums(prefix).is_file():
        cure = (
            best_trial.how_to_fetch(path)
            or "Name a run folder, a model folder, or one checkpoint, as in model/model.ckpt-100."
        )
        raise UserError(f"{setting}: there is no checkpoint at {shown(path)}. {cure}")
    if not checkpoint_files.is_whole(lambda ending: Path(f"{prefix}{ending}")):
        doubt = "it is no checkpoint at all" if prefix.is_file() else "its .data file is missing"
        raise UserError(
            f"{setting}: the checkpoint {shown(prefix)} is damaged, or {doubt}. Fetch or copy it again."
        )
    return Checkpoint(prefix)


def _described(folder: Path) -> Document:
    """Empty for checkpoints that are not the built-in trainer's."""
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads((folder / _ABOUT).read_bytes()))
    return {}


def _prefix_of(name: str) -> str:
    part = checkpoint_files.PART.fullmatch(name)
    return part[1] if part else name


def _newest(folder: Path) -> Path | None:
    """By the folder's own list; without one, only if there is no choice."""
    listing = folder / "checkpoint"
    text = listing.read_bytes() if listing.is_file() else b""
    if name := checkpoint_files.newest(text, checkpoint_files.is_in(folder)):
        return folder / name
    every = [index.with_suffix("") for index in folder.glob("*.index")]
    every = every or list(filter(checkpoint_files.is_v1, folder.iterdir()))
    return every[0] if len(every) == 1 else None
