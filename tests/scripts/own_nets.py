"""Nets as users write them, for `net: module:function`."""

import sys
import time

import tensorflow as tf


def linear(images, classes, training):
    """Simple enough to be checked in NumPy."""
    return tf.layers.dense(tf.layers.flatten(images), classes, name="head")


def unhurried(images, classes, training):
    """Five steps a second, for a run that is only looked in on."""
    pauses = [tf.py_func(lambda: time.sleep(0.2), [], [])] if training else []
    with tf.control_dependencies(pauses):
        images = tf.identity(images)
    return linear(images, classes, training)


def lagging(images, classes, training):
    """Only worker 1 is unhurried."""
    seconds = 0.5 * (training and "--task_index=1" in sys.argv)
    with tf.control_dependencies([tf.py_func(lambda _: time.sleep(seconds), [images], [])]):
        images = tf.identity(images)
    return linear(images, classes, training)


def layers(images, classes, training):
    x = tf.layers.batch_normalization(tf.layers.flatten(images), momentum=0.5, training=training, name="norm")
    return tf.layers.dense(x, classes, name="head")


def keras(images, classes, training):
    x = tf.keras.layers.BatchNormalization(momentum=0.5, name="norm")(tf.keras.layers.Flatten()(images))
    return tf.keras.layers.Dense(classes, name="head")(x)


def steep(images, classes, training):
    """Its gradients overflow float16 at the first loss scales."""
    return 8 * linear(images, classes, training)


def broken(images, classes, training):
    return tf.layers.dense(images, classes, colour="red")


def unflattened(images, classes, training):
    return tf.layers.dense(images, classes)


def huge(images, classes, training):
    """One variable of 2 GiB, which is never filled."""
    table = tf.get_variable("table", [2**29])
    return linear(images, classes, training) + tf.reduce_sum(table)


def deep(images, classes, training):
    """Its first kernel has 64x20 numbers, and nothing else has."""
    x = tf.layers.dense(tf.layers.flatten(images), 20, tf.nn.tanh, name="first")
    x = tf.layers.batch_normalization(x, momentum=0.5, training=training, name="norm")
    return tf.layers.dense(x, classes, name="head")
