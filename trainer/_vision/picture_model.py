"""What the classifier and the detector share: a net of ours or the user's, on a folder of records."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

from trainer._data import records
from trainer._data.records import RecordFile
from trainer._distributed.cluster import Member
from trainer._model.interface import Model
from trainer._vision.network import Network
from trainer._vision.recipe import Recipe


class PictureModel(Model):
    def __init__(self, flags: argparse.Namespace, member: Member, recipe: Recipe, network: Network) -> None:
        super().__init__(flags)
        self._recipe, self._network = recipe, network
        network.ps_count = 0 if member._has_own_copy else member.ps_count
        self._train = RecordFile(Path(flags.dataset_dir, "train.tfrecords"))
        self._val = records.if_any(Path(flags.dataset_dir, "val.tfrecords"))
        self.examples = len(self._train)

    @property
    def weights(self) -> list[Any]:
        return self._network.weights

    def describe(self) -> dict[str, Any]:
        return {**self._recipe._asdict(), "val_examples": len(self._val or ())}
