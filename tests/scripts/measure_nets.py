"""Print as JSON the size of each named net for 1,000 classes, and how many statistics it updates."""

import json
import sys

import tensorflow.compat.v1 as tf

from trainer._vision.network import Network


def measure(name):
    with tf.Graph().as_default():
        network = Network(name, 1000)
        _, updates = network(tf.placeholder(tf.float32, [None, 227, 227, 3]), True, lambda x, rate: x)
        return {
            "trainable": sum(weight.shape.num_elements() for weight in network.weights if weight.trainable),
            "statistics": sum(not weight.trainable for weight in network.weights),
            "updates": len({getattr(update, "op", update).name for update in updates}),
        }


if __name__ == "__main__":
    print(json.dumps({name: measure(name) for name in sys.argv[1:]}))
