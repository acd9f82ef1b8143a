"""The same gradients by quicker kernels, for the layers whose own are slow in TensorFlow 1.14 on a CPU."""

from __future__ import annotations

from contextlib import contextmanager
from typing import Any, Iterator

import tensorflow.compat.v1 as tf

_CHOICE = "_gradient_op_type"
_CHANNELS = range(16, 65)  # with fewer or more, the stock kernels are as quick or quicker
_ONES = [1, 1, 1, 1]


@contextmanager
def chosen() -> Iterator[None]:
    """For `tf.gradients` in this block. No mark is left, since stock TensorFlow must read the saved graph."""
    ops = tf.get_default_graph().get_operations() if tf.__version__.startswith("1.") else []
    suited = [op for op in ops if _suits(op)]
    for op in suited:
        op._set_attr(_CHOICE, tf.AttrValue(s=f"{op.type}OnCpu".encode()))
    try:
        yield
    finally:
        for op in suited:
            op._clear_attr(_CHOICE)


def _suits(op: Any) -> bool:
    if op.type not in ("MatMul", "Conv2D") or "CPU" not in op.device.upper() or _CHOICE in op.node_def.attr:
        return False
    kernel = op.inputs[1]
    batch = op.outputs[0].shape.as_list()[0]  # one of unknown size may be empty, and channels cannot
    if not batch or kernel.dtype.base_dtype != tf.float32 or not kernel.shape.is_fully_defined():
        return False
    if op.type == "MatMul":
        plain = not op.get_attr("transpose_a") and not op.get_attr("transpose_b")
        return bool(plain and batch < kernel.shape.as_list()[0])
    height, width, *channels = kernel.shape.as_list()
    settings = [op.get_attr(name) for name in ("padding", "data_format", "strides", "dilations")]
    is_slow = height == 1 or (height in (3, 5, 7) and all(count in _CHANNELS for count in channels))
    return bool(settings == [b"SAME", b"NHWC", _ONES, _ONES] and height == width and is_slow)


def _of_product(op: Any, above: Any) -> list[Any]:
    """The stock gradient transposes the kernel, which is larger than the batch."""
    given, kernel = op.inputs
    return [
        tf.transpose(tf.matmul(kernel, above, transpose_b=True)),
        tf.matmul(given, above, transpose_a=True),
    ]


def _of_convolution(op: Any, above: Any) -> list[Any]:
    """Both are forward convolutions: with the kernel turned round, and with the batch as channels."""
    given, kernel = op.inputs
    turned = tf.transpose(tf.reverse(kernel, [0, 1]), [0, 1, 3, 2])
    if kernel.shape[0] == 1:
        rows = [tf.reshape(each, [-1, tf.shape(each)[3]]) for each in (given, above)]
        return [tf.nn.conv2d(above, turned, _ONES, "SAME"), tf.matmul(*rows, transpose_a=True)[None, None]]
    margin = [kernel.shape.as_list()[0] // 2] * 2
    by_channel = tf.transpose(tf.pad(given, [[0, 0], margin, margin, [0, 0]]), [3, 1, 2, 0])
    of_kernel = tf.nn.conv2d(by_channel, tf.transpose(above, [1, 2, 0, 3]), _ONES, "VALID")
    return [tf.nn.conv2d(above, turned, _ONES, "SAME"), tf.transpose(of_kernel, [1, 2, 0, 3])]


tf.RegisterGradient("MatMulOnCpu")(_of_product)
tf.RegisterGradient("Conv2DOnCpu")(_of_convolution)
