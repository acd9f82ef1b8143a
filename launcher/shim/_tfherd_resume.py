"""Have a script resume from the checkpoint before, if the newest is damaged."""

import functools
import os
from typing import Any, Dict, Set, Tuple

from _tfherd_checkpoints import damaged_at_the_end
from _tfherd_words import warn

_damaged: Dict[str, Set[Tuple[str, int]]] = {}  # by folder, which is checked once


def _identity(prefix: str) -> Tuple[str, int]:
    """With its time, since the script may save again under the same name."""
    index = f"{prefix}.index"
    return prefix, os.stat(index).st_mtime_ns if os.path.exists(index) else 0


def _patch_checkpoint_list(module: Any) -> None:
    read = module.get_checkpoint_state

    @functools.wraps(read)
    def get_checkpoint_state(checkpoint_dir: Any, latest_filename: Any = None) -> Any:
        state, folder = read(checkpoint_dir, latest_filename), str(checkpoint_dir)
        paths = list(state.all_model_checkpoint_paths) if state else []
        if folder not in _damaged:
            _damaged[folder] = set()
            is_in_order = paths and paths[-1] == state.model_checkpoint_path
            for _ in damaged_at_the_end(paths[1:] if is_in_order else []):
                damaged, before = (os.path.relpath(path, folder) for path in (paths[-1], paths[-2]))
                warn(f"{damaged} is damaged, so the checkpoint before it, {before}, is used.")
                _damaged[folder].add(_identity(paths.pop()))
                state.model_checkpoint_path = paths[-1]
        if paths and _damaged[folder]:
            kept = [path for path in paths if _identity(path) not in _damaged[folder]] or paths
            state.model_checkpoint_path, state.all_model_checkpoint_paths[:] = kept[-1], kept
        return state

    module.get_checkpoint_state = get_checkpoint_state


PATCHES = {
    "tensorflow.python.training.checkpoint_management": _patch_checkpoint_list,
    "tensorflow.python.checkpoint.checkpoint_management": _patch_checkpoint_list,  # in 2.15
}
