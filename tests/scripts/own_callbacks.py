"""Keras callbacks as users write them. As a program, it trains with `fit`, for comparison."""

import json
import os
import signal
import sys
from pathlib import Path

import numpy as np
from tensorflow import keras
from tensorflow.keras import callbacks, layers

chance = np.random.RandomState(0)
X = {"train": chance.randn(48, 4).astype(np.float32), "val": chance.randn(24, 4).astype(np.float32)}
# The two disagree on part of the truth, so the validation loss soon turns up.
Y = {"train": X["train"][:, :2].sum(axis=1) > 0, "val": X["val"] @ [1, 0.2, 0.8, 0] > 0}


def model():
    made = keras.Sequential(
        [layers.Dense(1, "sigmoid", kernel_initializer="zeros", input_shape=[4], name="head")]
    )
    metrics = ["accuracy", keras.metrics.Precision(name="precision")]
    made.compile(keras.optimizers.SGD(1.0), "binary_crossentropy", metrics)
    return made


def batches(folder, split, batch_size):
    for start in range(0, len(X[split]), batch_size):
        yield X[split][start : start + batch_size], Y[split][start : start + batch_size].astype(np.float32)


class Diary(callbacks.Callback):
    def __init__(self, path):
        super().__init__()
        self.path = path

    def note(self, *entry):
        with open(self.path, "a") as file:
            print(json.dumps(entry, default=float), file=file)

    def on_train_begin(self, logs=None):
        self.note("begin", 0, {key: self.params[key] for key in ("epochs", "metrics")})

    def on_batch_end(self, batch, logs=None):
        self.note("batch", batch, logs)
        if Path(f"stop-at-line-{len(Path(self.path).read_text().splitlines())}").exists():
            os.kill(os.getpid(), signal.SIGTERM)

    def on_test_begin(self, logs=None):
        self.note("test", 0, {})

    def on_epoch_end(self, epoch, logs=None):
        self.note("epoch", epoch, {**logs, "answer": self.model.predict_on_batch(X["val"][:1])[0, 0]})

    def on_train_end(self, logs=None):
        self.note("end", 0, dict(enumerate(self.model.get_weights()[0][:, 0])))


def usual(model_dir):
    return [
        callbacks.LearningRateScheduler(lambda epoch, rate: 0.9 * rate),
        callbacks.ReduceLROnPlateau(factor=0.5, patience=2),
        callbacks.EarlyStopping(patience=4, restore_best_weights=True),
        callbacks.ModelCheckpoint(f"{model_dir}/epoch-{{epoch}}.h5", save_best_only=True),
        callbacks.CSVLogger(f"{model_dir}/log.csv"),
        callbacks.TensorBoard(f"{model_dir}/board", profile_batch=0),
        Diary(f"{model_dir}/diary.jsonl"),
    ]


def failing():
    return [callbacks.LambdaCallback(on_epoch_end=lambda epoch, logs: logs["val_f1"])]


if __name__ == "__main__":
    validation = (X["val"], Y["val"])
    model().fit(
        X["train"], Y["train"], 8, 20, 0, usual(sys.argv[1]), validation_data=validation, shuffle=False
    )
    print("{}")
