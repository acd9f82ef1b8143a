"""For each kind of layer: whether cpu_gradients replaces its gradients, and how far they are from stock."""

import json

import numpy as np
import tensorflow.compat.v1 as tf

from trainer._training import cpu_gradients

random = np.random.RandomState(1)


def convolution(padding="SAME", stride=1, **more):
    return lambda x, kernel: tf.nn.conv2d(x, kernel, [1, stride, stride, 1], padding, **more)


def in_a_loop(x, kernel):
    return tf.while_loop(lambda n, _: n < 3, lambda n, y: (n + 1, tf.tanh(y @ kernel / 8)), (0, x))[1]


def of_unknown_batch(x, kernel):
    return convolution()(tf.gather(x, tf.placeholder_with_default([0, 1], [None])), kernel)


def with_its_own_gradient(x, kernel):
    with tf.get_default_graph().gradient_override_map({"MatMul": "MatMul"}):
        return x @ kernel


PICTURES, KERNEL = (2, 9, 6, 16), (3, 3, 16, 24)
LAYERS = {
    "dense": (tf.matmul, (4, 30), (30, 7)),
    "recurrent": (in_a_loop, (4, 30), (30, 30)),
    "1x1": (convolution(), PICTURES, (1, 1, 16, 5)),
    "3x3": (convolution(), PICTURES, KERNEL),
    "5x5": (convolution(), PICTURES, (5, 5, 16, 64)),
    "7x7": (convolution(), PICTURES, (7, 7, 16, 16)),
    "transposed": (lambda x, kernel: tf.matmul(x, kernel, transpose_b=True), (4, 30), (30, 30)),
    "overridden": (with_its_own_gradient, (4, 30), (30, 7)),
    "even": (convolution(), PICTURES, (4, 4, 16, 24)),
    "oblong": (convolution(), PICTURES, (3, 5, 16, 24)),
    "valid": (convolution("VALID"), PICTURES, KERNEL),
    "strided": (convolution(stride=2), PICTURES, KERNEL),
    "unknown batch": (of_unknown_batch, PICTURES, KERNEL),
}


def compared(layer, *shapes, device="/device:CPU:0"):
    with tf.Graph().as_default() as graph, tf.device(device):
        inputs = [tf.Variable(random.randn(*shape), dtype=tf.float32) for shape in shapes]
        result = layer(*inputs)
        loss = tf.reduce_sum(result * random.randn(*result.shape.as_list()[1:]))
        stock = tf.gradients(loss, inputs)
        with cpu_gradients.chosen():
            ours = tf.gradients(loss, inputs)
        found = {
            "replaced": any(op.type == "Transpose" for op in graph.get_operations()),
            "marked": b"OnCpu" in graph.as_graph_def().SerializeToString(),
        }
        pairs = [list(map(tf.convert_to_tensor, pair)) for pair in zip(ours, stock)]
        with tf.Session(config=tf.ConfigProto(allow_soft_placement=True)) as session:
            session.run(tf.global_variables_initializer())
            errors = [np.abs(one - other).max() / np.abs(other).max() for one, other in session.run(pairs)]
    return {**found, "error": float(max(errors))}


results = {name: compared(*case) for name, case in LAYERS.items()}
print(json.dumps({**results, "on a GPU": compared(*LAYERS["3x3"], device="/device:GPU:0")}))
