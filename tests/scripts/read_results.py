"""Print as JSON what stock TensorFlow 1.14 finds in a model folder. It imports nothing of ours."""

import argparse
import base64
import json
from pathlib import Path

import numpy as np
import tensorflow as tf


def restore(checkpoint):
    saver = tf.train.import_meta_graph(checkpoint + ".meta")
    with tf.Session() as session:
        saver.restore(session, checkpoint)
        return session.run({variable.op.name: variable for variable in tf.global_variables()})


def shown(value):
    if value.HasField("image"):
        return base64.b64encode(value.image.encoded_image_string).decode()
    if value.HasField("histo"):
        return [sum(value.histo.bucket), value.histo.min, value.histo.max]
    return value.simple_value


def curves(folder):
    """Every point by tag, in the order written."""
    points = {}
    for file in sorted(folder.glob("events.out.tfevents.*")):
        for event in tf.train.summary_iterator(str(file)):
            for value in event.summary.value:
                points.setdefault(value.tag, []).append([event.step, shown(value)])
    return points


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--values", metavar="FILE.npz", help="also write the variables' values here")
    args = parser.parse_args()

    checkpoint = tf.train.latest_checkpoint(str(args.folder))
    if checkpoint is None:
        parser.error(f"{args.folder} holds no checkpoint")
    values = restore(checkpoint)
    if args.values:
        np.savez(args.values, **values)
    results = {
        "tensorflow": tf.__version__,
        "checkpoint": Path(checkpoint).name,
        "global_step": int(values["global_step"]),
        "variables": {name: list(np.shape(value)) for name, value in values.items()},
        "events": {
            "training": curves(args.folder / "train"),
            "validation": curves(args.folder / "validation"),
        },
    }
    print(json.dumps(results))


if __name__ == "__main__":
    main()
