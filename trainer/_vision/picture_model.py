"""What the classifier and the detector share: a net of ours or the user's, on a folder of records."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any, Iterable

from trainer._data import records
from trainer._data.records import RecordFile
from trainer._distributed.cluster import Member
from trainer._model import losses, pretrained
from trainer._model.interface import Model
from trainer._vision.network import Network
from trainer._vision.recipe import Recipe


class PictureModel(Model):
    def __init__(self, flags: argparse.Namespace, member: Member, recipe: Recipe, network: Network) -> None:
        super().__init__(flags)
        self._recipe, self._network = recipe, network
        network.ps_count = 0 if member._has_own_copy else member.ps_count
        network._conventions = recipe.conventions
        self._config = member.local_config
        self._train = RecordFile(Path(flags.dataset_dir, "train.tfrecords"))
        self._val = records.if_any(Path(flags.dataset_dir, "val.tfrecords"))
        self.examples = len(self._train)
        self._class_weights = losses.class_weights(flags.class_weights, recipe.classes, self._labels)

    @property
    def weights(self) -> list[Any]:
        return self._network.weights

    def describe(self) -> dict[str, Any]:
        about = {key: value for key, value in self._recipe._asdict().items() if value != {}}
        return {**about, "val_examples": len(self._val or ())}

    def begin(self, session: Any) -> list[str]:
        if not self.flags.pretrained:
            return super().begin(session)
        conventions, arrays = self._recipe.conventions, pretrained.read(self.flags.pretrained)
        loaded = pretrained.load(session, self.weights, arrays, self._is_backbone, conventions["source"])
        has_head = set(self.trained) <= set(loaded)
        if not has_head:
            self._fit_new_head(session)
        outcome = (
            "its head too"
            if has_head
            else f"what follows it is new, for {len(self._recipe.classes):,} classes"
        )
        return pretrained.told(conventions, f"loaded all of the backbone; {outcome}")

    def _fit_new_head(self, session: Any) -> None:
        """To the features of the pretrained backbone."""

    def _labels(self) -> Iterable[int]:
        """Of the training set."""
        raise NotImplementedError
