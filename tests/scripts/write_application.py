"""Save one of keras.applications with random weights, and print its logits: NAME OUT.h5 PIXELS.npy."""

import json
import sys

import numpy as np
from tensorflow import keras

name, pixels = sys.argv[1], np.load(sys.argv[3]).astype(np.float32)
module = getattr(keras.applications, {"MobileNetV2": "mobilenet_v2"}.get(name, name.lower()))
keras.backend.set_learning_phase(0)
model = getattr(module, name)(weights=None, input_shape=pixels.shape[1:], classes=5)
chance = np.random.RandomState(0)


def drawn(weight):
    """So that the picture still shows in the logits."""
    shape = weight.shape.as_list()
    if len(shape) == 1:
        middle = (
            1 if "variance" in weight.name else (0.5 if name == "ResNet50" else 1) * ("gamma" in weight.name)
        )
        return chance.uniform(middle - 0.2, middle + 0.2, shape)
    inputs = np.prod(shape[:2] if "depthwise_kernel" in weight.name else shape[:-1])
    return chance.normal(0, (2 / inputs) ** 0.5, shape)


keras.backend.batch_set_value([(weight, drawn(weight)) for weight in model.weights])
model.save_weights(sys.argv[2])
softmax = next(op for op in model.output.graph.get_operations() if op.type == "Softmax")
logits = keras.backend.get_session().run(softmax.inputs[0], {model.input: module.preprocess_input(pixels)})
print(json.dumps(logits.reshape(len(pixels), -1).tolist()))
