"""ResNet-50 as tf_cnn_benchmarks has it. The built-in one strides later in a unit, which takes more work."""

from typing import Any

import tensorflow.compat.v1 as tf

from trainer.nets._layers import average, conv, head, max_pool, norm


def logits(images: Any, classes: int, training: bool) -> Any:
    x = max_pool(norm(conv(images, 64, 7, "stem", stride=2), training, "stem_norm", tf.nn.relu), "pool")
    for stage, units in enumerate((3, 4, 6, 3)):
        for unit in range(units):
            with tf.variable_scope(f"unit{stage}_{unit}"):
                width, stride = 64 << stage, 2 if stage and not unit else 1
                y = norm(x, training, "norm", tf.nn.relu)
                x = x if unit else conv(y, 4 * width, 1, "shortcut", stride)
                y = norm(conv(y, width, 1, "narrow", stride), training, "narrow_norm", tf.nn.relu)
                y = norm(conv(y, width, 3, "middle"), training, "middle_norm", tf.nn.relu)
                x += conv(y, 4 * width, 1, "wide")
    return head(average(norm(x, training, "norm", tf.nn.relu)), classes)
