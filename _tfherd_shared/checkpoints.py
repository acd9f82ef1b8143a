"""TensorFlow's list of checkpoints, and which of those on it are damaged.

The shim has a link to this file, so it keeps to Python 3.6 and imports nothing of ours.
"""

import re
from itertools import takewhile
from typing import List, Optional, Sequence

LIST_BEGINS = b"model_checkpoint_path:"


def newest_step(first_line: bytes) -> Optional[int]:
    """By the file `checkpoint`."""
    found = re.match(LIST_BEGINS + rb' ".*-(\d+)"', first_line)
    return int(found[1]) if found else None


def damaged_at_the_end(prefixes: Sequence[str]) -> List[str]:
    """Those after the last whole one, newest first. Only for a process that has TensorFlow."""
    return list(takewhile(_is_damaged, reversed(prefixes)))


def _is_damaged(prefix: str) -> bool:
    from tensorflow.python.framework import dtypes, errors
    from tensorflow.python.training.checkpoint_utils import load_checkpoint

    try:
        reader = load_checkpoint(prefix)
        for name, dtype in reader.get_variable_to_dtype_map().items():
            if dtype != dtypes.variant:
                reader.get_tensor(name)  # which checks its checksum
    except (errors.DataLossError, errors.NotFoundError, errors.OutOfRangeError):
        return True
    except (IndexError, RuntimeError, ValueError):  # as the reader's wrapper tells of the same
        return True
    except errors.OpError:  # a kind of tensor that only a session can read
        pass
    return False
