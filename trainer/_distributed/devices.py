"""The devices of this process, and whether they can be trusted."""

from __future__ import annotations

import argparse
import itertools
import logging
import math
import os
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from _tfherd_shared import gpu_failure
from _tfherd_shared.task_status import NO_GPU
from trainer._base.errors import CannotTrain, TrainerError, gist

log = logging.getLogger(__name__)

VARIABLE_OPS = ["VariableV2", "VarHandleOp"]
_NUMBERS_COPIED = (6, 1 << 20)  # small and large copies may take different paths


def session_config(towers: int) -> Any:
    """Without a GPU, each tower gets a virtual CPU device."""
    return tf.ConfigProto(
        allow_soft_placement=True,
        gpu_options=_gpu_options(),
        device_count={"CPU": max(1, towers)},
        # With one thread, transfers and clock readings would wait for a whole step. 0 is one for each core.
        inter_op_parallelism_threads=2 if len(os.sched_getaffinity(0)) == 1 else 0,
    )


class _NoGpu(CannotTrain):
    _final_cause = NO_GPU


def gpus(config: Any) -> int:
    try:
        with tf.Session(graph=tf.Graph(), config=config) as session:
            seen = sum(device.device_type == "GPU" for device in session.list_devices())
    except (tf.errors.InternalError, tf.errors.InvalidArgumentError) as error:  # which name the driver's call
        raise TrainerError(
            f"TensorFlow cannot open its GPU: {gist(error)}. Check the NVIDIA driver and that the GPU "
            "is free, or set tfherd_gpus=none for this host to train on its CPU."
        ) from None
    given = os.environ.get("TFHERD_GPUS")
    if given and seen < len(given.split(",")):
        raise _NoGpu(gpu_failure.message(given, seen))
    return seen


def of_towers(flags: argparse.Namespace, config: Any) -> list[str]:
    seen = gpus(config)
    count = flags.towers or seen or 1
    if 0 < seen < count:
        raise CannotTrain(
            f"towers is {count}, but this worker has {seen} GPU. "
            "Remove the flag towers: the default is one per GPU."
        )
    if count > flags.batch_size:
        raise CannotTrain(
            f"A batch of {flags.batch_size} cannot feed {count} towers (one per device). Raise batch_size."
        )
    devices = [f"/device:{'GPU' if seen else 'CPU'}:{index}" for index in range(count)]
    if count > 1:
        check_copies(list(dict.fromkeys(["/device:CPU:0", *devices])), config)
        log.info("%d towers, on %s; copies between them are sound", count, ", ".join(devices))
    return devices


def check_copies(devices: list[str], config: Any) -> None:
    """On some machines a tensor arrives at another card as zeros or noise, and nothing reports it."""
    random = np.random.RandomState(0)
    with tf.Graph().as_default(), tf.Session(config=config) as session:
        # Fed, since TensorFlow would add constants on the CPU beforehand.
        a, b = tf.placeholder(tf.float32, [None]), tf.placeholder(tf.float32, [None])
        sums = {}
        for source, target in itertools.permutations(devices, 2):
            with tf.device(source):
                square = tf.square(a)
            with tf.device(target):
                sums[source, target] = tf.add(square, b)
        for count in _NUMBERS_COPIED:
            one, other = random.randint(1, 1000, (2, count)).astype(np.float32)  # their results are exact
            for (source, target), total in sums.items():
                if not np.array_equal(session.run(total, {a: one, b: other}), one * one + other):
                    raise CannotTrain(
                        f"a + b is wrong when a is on {source} and b is on {target}: this machine corrupts "
                        "copies between its devices, so training would go wrong in silence. The usual cause "
                        "is the IOMMU or PCIe ACS, which its administrator can turn off. Until then, give "
                        "each worker one GPU (gpus_per_worker: 1, and a larger tfherd_workers)."
                    )


def _gpu_options() -> Any:
    text = os.environ.get("TFHERD_GPU_MEMORY_FRACTION")
    if not text:
        return tf.GPUOptions(allow_growth=True)
    try:
        fraction = float(text)
    except ValueError:
        fraction = math.nan
    if not 0 < fraction <= 1:
        raise CannotTrain(f"TFHERD_GPU_MEMORY_FRACTION is {text!r}. Write a number above 0 and at most 1.")
    return tf.GPUOptions(per_process_gpu_memory_fraction=fraction)
