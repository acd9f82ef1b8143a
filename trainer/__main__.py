from __future__ import annotations

import argparse
import errno
import logging
import os
import signal
import sys
import traceback
import warnings

from _tfherd_shared import task_status
from trainer import flags as command_line
from trainer._base import autograph
from trainer._base.errors import TrainerError, leave


def _runs_on_cpu_anyway() -> bool:
    """Then TensorFlow's "cuInit failed" is no error."""
    no_gpu = os.environ.get("CUDA_VISIBLE_DEVICES") == "" or not os.path.exists("/dev/nvidiactl")
    return no_gpu and not os.environ.get("TFHERD_GPUS")


def _keep_tensors_memory() -> None:
    """malloc hands large tensors back to the kernel, so that every step faults their pages in again."""
    os.environ.setdefault("TF_CPU_ALLOCATOR_USE_BFC", "true")
    megabytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 20
    os.environ.setdefault("TF_CPU_BFC_MEM_LIMIT_IN_MB", str(megabytes))  # or it stops at 64 GB


def run(flags: argparse.Namespace) -> int:
    # TensorFlow is imported late, so that --help is quick and its deprecation notices can be muted first.
    # A GPU's driver can fail so that TensorFlow aborts, and then only a warning names the call.
    usual = "1" if os.environ.get("TFHERD_GPUS") else "3" if _runs_on_cpu_anyway() else "2"
    level = "0" if flags.log_device_placement else usual
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", level)
    if flags.mode == "training":
        _keep_tensors_memory()
    warnings.simplefilter("ignore", FutureWarning)
    warnings.filterwarnings("ignore", "tf.data static optimizations")
    warnings.filterwarnings("ignore", ".*(is deprecated|will be removed|considered legacy)")
    import tensorflow.compat.v1 as tf

    tf.logging.set_verbosity(tf.logging.ERROR)
    if tf.__version__.startswith("1."):
        autograph.spare_tensorflows_own_layers()
    else:
        tf.disable_v2_behavior()
    from trainer import _kinds, _one_off

    if flags.mode == "checking":
        from trainer._training import device_check

        device_check.run(flags)
        return 0
    if flags.mode != "training":
        if (flags.job_name, flags.task_index) == ("worker", 0):  # it needs no other task
            _one_off.run(flags)
        return 0
    return _kinds.KINDS[flags.kind].train(flags)


def main() -> None:
    flags = command_line.parse()
    # Python's own handler never runs while a task waits inside TensorFlow, as a ps always does.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    log = logging.getLogger("trainer")
    handler = logging.StreamHandler(sys.stdout)
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        code = run(flags)
    except TrainerError as error:
        print(f"error: {error}", file=sys.stderr)
        task_status.write(task_status.Status(str(error), error._final_cause))
        code = error.exit_code
    except Exception as error:
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
            print(f"error: {error}. Free some space.", file=sys.stderr)
            leave(1)
        traceback.print_exc()
        code = 1
    leave(code)


if __name__ == "__main__":
    main()
