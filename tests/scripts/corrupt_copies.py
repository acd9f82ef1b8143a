"""Run the trainer on a machine where what is added on the third device arrives there as zeros."""

import tensorflow.compat.v1 as tf

from trainer.__main__ import main

add = tf.add


def corrupting_add(a, b, name=None):
    to_the_third = tf.no_op().device.endswith("CPU:2") and not a.device.endswith("CPU:2")
    return add(tf.zeros_like(a) if to_the_third else a, b, name)


if __name__ == "__main__":
    tf.add = corrupting_add
    main()
