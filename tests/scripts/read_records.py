"""Print a TFRecord file of pictures as JSON, through TensorFlow's own reader, which checks checksums."""

import json
import sys

import tensorflow as tf


def describe(record):
    features = tf.train.Example.FromString(record).features.feature
    (label,), (pixels,) = features["label"].int64_list.value, features["img_raw"].bytes_list.value
    return {"record": record.hex(), "label": label, "img_raw": pixels.hex()}


if __name__ == "__main__":
    print(json.dumps([describe(record) for record in tf.io.tf_record_iterator(sys.argv[1])]))
