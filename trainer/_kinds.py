"""The flag `kind`: how each family of models is trained, and how its checkpoints are opened."""

from __future__ import annotations

import argparse
from functools import partial
from typing import Callable, NamedTuple

from trainer._evaluation.trained import Source, Trained
from trainer._training import loop
from trainer._vision.classifier import Classifier
from trainer._vision.inference import TrainedClassifier
from trainer.detection.inference import TrainedDetector
from trainer.detection.model import Detector
from trainer.estimator import task
from trainer.estimator.trained import TrainedEstimator
from trainer.keras.model import KerasModel
from trainer.keras.trained import TrainedKeras


class Kind(NamedTuple):
    train: Callable[[argparse.Namespace], int]  # returns the exit code
    load: Callable[[argparse.Namespace, Source], Trained]


KINDS = {
    "classifier": Kind(partial(loop.train, family=Classifier), TrainedClassifier),
    "keras": Kind(partial(loop.train, family=KerasModel), TrainedKeras),
    "estimator": Kind(task.train, TrainedEstimator),
    "ssd": Kind(partial(loop.train, family=Detector), TrainedDetector),
}
