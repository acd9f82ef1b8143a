from __future__ import annotations

import argparse
import logging
import os
import sys
import traceback
import warnings

from trainer import flags as command_line
from trainer.errors import EXIT_DO_NOT_RETRY, CannotTrain


def run(flags: argparse.Namespace) -> int:
    # TensorFlow is imported late, so that --help is quick and its deprecation notices can be muted first.
    no_gpu_wanted = os.environ.get("CUDA_VISIBLE_DEVICES") == ""  # then "cuInit failed" is no error
    level = "0" if flags.log_device_placement else "3" if no_gpu_wanted else "2"
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", level)
    warnings.simplefilter("ignore", FutureWarning)
    warnings.filterwarnings("ignore", "tf.data static optimizations")
    from trainer import cluster, loop
    from trainer.classifier import Classifier

    logging.getLogger("tensorflow").setLevel(logging.ERROR)
    member = cluster.Member(flags)
    if member.is_ps:
        member.serve()
        return 0
    return loop.train(member, Classifier(flags), flags)


def main() -> None:
    flags = command_line.parse()
    log = logging.getLogger("trainer")
    handler = logging.StreamHandler(sys.stdout)
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        code = run(flags)
    except CannotTrain as error:
        print(f"error: {error}", file=sys.stderr)
        code = EXIT_DO_NOT_RETRY
    except Exception:
        traceback.print_exc()
        code = 1
    sys.stdout.flush()
    sys.stderr.flush()
    # TensorFlow's server has no clean shutdown, and closing a session waits for tasks that have left.
    os._exit(code)


if __name__ == "__main__":
    main()
