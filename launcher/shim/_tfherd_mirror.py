"""Give a task on another disk the chief's checkpoints, when it looks for one in model_dir or restores one."""

import functools
import glob
import json
import os
import re
import threading
import time
from contextlib import contextmanager, suppress
from typing import Any, Callable, Dict, Iterator, NoReturn, Optional, Tuple

import _tfherd_requests as requests
import _tfherd_task_status as task_status
from _tfherd_checkpoints import damaged_at_the_end
from _tfherd_requests import Answer, Request
from _tfherd_words import fail, tell, warn

_SECONDS_OF_SILENCE = 120
_SECONDS_BETWEEN_LOOKS = 0.01
_SECONDS_FOR_A_SAVE = 1  # to get from replacing the data to replacing the index
_MOST_TRIES = 10
_LIST = "checkpoint"
_PART = re.compile(r"(.+)\.(index|meta|data-\d{5}-of-\d{5})$")
_FOR_CHECKPOINTS = re.compile(r"\*.*(index|meta|data-)|ckpt.*\*|\*.*ckpt")

_MODEL = os.environ.get("TFHERD_MODEL_DIR", "")
_COPIES = os.path.join(os.path.dirname(_MODEL), requests.COPIES)
_REQUESTS = os.path.join(os.path.dirname(os.environ.get(task_status.VARIABLE, "")), requests.REQUESTS)

_thread = threading.local()
_checked: Dict[str, Tuple[str, bool]] = {}  # by a copy's prefix: its stamp, and whether it is whole
_tell_once = functools.lru_cache(maxsize=None)(tell)
_warn_once = functools.lru_cache(maxsize=None)(warn)


@contextmanager
def own_disk() -> Iterator[None]:
    """Within it, a path means what it says."""
    before, _thread.is_local = getattr(_thread, "is_local", False), True
    try:
        yield
    finally:
        _thread.is_local = before


def _within_model(path: Any) -> Optional[str]:
    if getattr(_thread, "is_local", False) or not isinstance(path, (str, bytes, os.PathLike)):
        return None
    real = os.path.realpath(os.fsdecode(path))  # writes_to is a link
    for top in map(os.path.realpath, (_MODEL, _COPIES)):
        if os.path.commonpath([real, top]) == top:
            return os.path.relpath(real, top)
    return None


def _give_up(request: Request, why: str) -> NoReturn:
    # Not by an exception, which an Estimator would take for the lack of a checkpoint.
    fail(
        f"The chief's checkpoint, {os.path.normpath(os.path.join('model_dir', request.path))}, "
        f"could not be copied to this host: {why}.",
        "it could not get the chief's checkpoint",
    )


def _ask(request: Request) -> Answer:
    stem = os.path.join(_REQUESTS, os.urandom(8).hex())
    try:
        with open(stem, "w") as file:
            json.dump(request._asdict(), file)
        os.rename(stem, stem + requests.ASKED)
        stirred, since = 0, time.monotonic()
        while not os.access(stem + requests.ANSWERED, os.F_OK):
            if stirred != os.stat(_REQUESTS).st_mtime_ns:  # each piece of a copy touches the folder
                stirred, since = os.stat(_REQUESTS).st_mtime_ns, time.monotonic()
            if time.monotonic() - since > _SECONDS_OF_SILENCE:
                _give_up(request, f"nothing came for {_SECONDS_OF_SILENCE} s. See `tfherd logs JOB keeper`")
            time.sleep(_SECONDS_BETWEEN_LOOKS)
        with open(stem + requests.ANSWERED) as file:
            answer = Answer(**json.load(file))
        os.unlink(stem + requests.ANSWERED)
    except OSError as error:
        _give_up(request, str(error))
    if answer.error:
        _give_up(request, answer.error)
    return answer


def _copy_of(request: Request, answer: Answer) -> str:
    return os.path.normpath(os.path.join(_COPIES, os.path.dirname(request.path), answer.name))


def _fetch(request: Request) -> Tuple[Answer, bool]:
    """And whether the copy is whole. One that the chief was saving over is asked for again."""
    for _ in range(_MOST_TRIES):
        answer = _ask(request)
        if not answer.name:
            break
        prefix = _copy_of(request, answer)
        stamp, is_whole = _checked.get(prefix, ("", False))
        if stamp == answer.stamp:
            return answer, is_whole
        with own_disk():
            _checked[prefix] = answer.stamp, not damaged_at_the_end([prefix])
        if _checked[prefix][1]:
            tell(f"the chief's {os.path.relpath(prefix, _COPIES)} is read from a copy, {prefix}")
            return answer, True
        time.sleep(_SECONDS_FOR_A_SAVE)
    return answer, False


def _prefix(path: Any) -> Any:
    """The copy, or `path` itself if the chief has no such checkpoint. TensorFlow reports a damaged one."""
    inner = _within_model(path)
    if inner in (None, "."):
        return path
    request = Request(str(inner), False)
    answer, _ = _fetch(request)
    return _copy_of(request, answer) if answer.name else path


def _part(path: Any) -> Any:
    """As `_prefix`, for one of a checkpoint's files."""
    found = _PART.match(os.fsdecode(path)) if isinstance(path, (str, bytes, os.PathLike)) else None
    return f"{_prefix(found[1])}.{found[2]}" if found else path


def _state(folder: Any, list_name: Optional[str] = None) -> Any:
    """The chief's CheckpointState, with the paths of copies. Only the newest whole one is copied now."""
    inner = _within_model(folder)
    if inner is None:
        return None
    request = Request(os.path.normpath(os.path.join(inner, list_name or _LIST)), True)
    answer, is_whole = _fetch(request)
    if not answer.name:
        return None
    from google.protobuf import text_format
    from tensorflow.python.training.checkpoint_state_pb2 import CheckpointState

    state = text_format.Merge(answer.listing, CheckpointState())
    names = [os.path.basename(path) for path in state.all_model_checkpoint_paths]
    names = [*(names[: names.index(answer.name)] if answer.name in names else names), answer.name]
    while not is_whole:
        damaged = names.pop()
        if not names:
            _give_up(request, f"{damaged} is damaged, and there is no whole one before it")
        _warn_once(f"{damaged} is damaged, so the checkpoint before it, {names[-1]}, is used.")
        _, is_whole = _fetch(Request(os.path.join(os.path.dirname(request.path), names[-1]), False))
    state.all_model_checkpoint_paths[:] = [_copy_of(request, Answer(name)) for name in names]
    state.model_checkpoint_path = state.all_model_checkpoint_paths[-1]
    del state.all_model_checkpoint_timestamps[len(names) :]
    return state


def _newest_or_prefix(path: Any) -> Any:
    state = _state(path)
    return state.model_checkpoint_path if state else _prefix(path)


def _looked_for(path: Any) -> Any:
    """What a test for one of a checkpoint's files is to look at."""
    is_path = isinstance(path, (str, bytes, os.PathLike))
    if is_path and os.path.basename(os.fsdecode(path)) == _LIST:
        state = _state(os.path.dirname(path))
        index = f"{state.model_checkpoint_path}.index" if state else ""
        return index if os.access(index, os.F_OK) else path
    return _part(path)


def _redirect(owner: Any, name: str, position: int, keyword: str, to: Callable[[Any], Any]) -> None:
    """Pass one argument of a function, if this release has the function, through `to`."""
    function = getattr(owner, name, None)
    if not function:
        return

    @functools.wraps(function)
    def redirected(*args: Any, **kwargs: Any) -> Any:
        if len(args) > position:
            args = (*args[:position], to(args[position]), *args[position + 1 :])
        elif keyword in kwargs:
            kwargs[keyword] = to(kwargs[keyword])
        with own_disk():
            return function(*args, **kwargs)

    setattr(owner, name, redirected)


def _patch_checkpoint_list(module: Any) -> None:
    read = getattr(module, "get_checkpoint_state", None)
    if not read:
        return

    @functools.wraps(read)
    def get_checkpoint_state(checkpoint_dir: Any, latest_filename: Any = None) -> Any:
        state = _state(checkpoint_dir, latest_filename)
        with own_disk():
            state = state or read(checkpoint_dir, latest_filename)
        if not state and _within_model(checkpoint_dir):
            _tell_once(f"the chief has no checkpoint in {checkpoint_dir} yet")
        return state

    module.get_checkpoint_state = get_checkpoint_state
    for name in ("checkpoint_exists", "checkpoint_exists_internal"):
        _redirect(module, name, 0, "checkpoint_prefix", _prefix)


def _adding_copies(search: Any) -> Any:
    """A search for checkpoints by a pattern also finds the copy of the chief's newest in that folder."""

    @functools.wraps(search)
    def searching(*args: Any, **kwargs: Any) -> Any:
        found = search(*args, **kwargs)
        folder, names = os.path.split(args[0]) if args and isinstance(args[0], str) else ("", "")
        if _FOR_CHECKPOINTS.search(names) and not folder.startswith(_COPIES):
            state = _state(folder)
            if state:
                copies = glob.escape(os.path.dirname(state.model_checkpoint_path))
                return found + search(os.path.join(copies, names))
        return found

    return searching


def _patch_file_tests(module: Any) -> None:
    """Many scripts restore only `if os.path.exists(...)`, or what a pattern finds."""
    import genericpath
    import pathlib

    glob.glob = _adding_copies(glob.glob)
    if hasattr(module, "get_matching_files_v2"):  # from 1.13 on
        module.get_matching_files_v2 = _adding_copies(module.get_matching_files_v2)
    _redirect(module, "file_exists_v2", 0, "path", _looked_for)
    for name, method in (("exists", "exists"), ("isfile", "is_file")):
        _redirect(os.path, name, 0, "path", _looked_for)
        _redirect(pathlib.Path, method, 0, "self", _path_looked_for)
        setattr(genericpath, name, getattr(os.path, name))  # where pickle looks for it


def _path_looked_for(path: Any) -> Any:
    found = _looked_for(path)
    return path if found is path else type(path)(found)


def _patch_reader(module: Any) -> None:
    _redirect(module, "NewCheckpointReader", 0, "filepattern", _prefix)


def _patch_utilities(module: Any) -> None:
    """load_checkpoint, init_from_checkpoint and warm starts take a folder or a prefix."""
    _redirect(module, "_get_checkpoint_filename", 0, "ckpt_dir_or_file", _newest_or_prefix)


def _patch_object_saver(module: Any) -> None:
    with suppress(AttributeError):
        _redirect(module.TrackableSaver, "restore", 1, "save_path", _prefix)


_PATCHES = {
    "tensorflow.contrib.framework.python.framework.checkpoint_utils": _patch_utilities,
    "tensorflow.python.framework.meta_graph": lambda module: _redirect(
        module, "read_meta_graph_file", 0, "filename", _part
    ),
    "tensorflow.python.lib.io.file_io": _patch_file_tests,
    "tensorflow.python.pywrap_tensorflow_internal": _patch_reader,
    "tensorflow.python.training.checkpoint_management": _patch_checkpoint_list,
    "tensorflow.python.training.checkpoint_utils": _patch_utilities,
    "tensorflow.python.training.saver": lambda module: _redirect(
        module.Saver, "restore", 2, "save_path", _prefix
    ),
    "tensorflow.python.training.tracking.util": _patch_object_saver,
    # In 2.15:
    "tensorflow.python.checkpoint.checkpoint": _patch_object_saver,
    "tensorflow.python.checkpoint.checkpoint_management": _patch_checkpoint_list,
    "tensorflow.python.training.py_checkpoint_reader": _patch_reader,
}
PATCHES = _PATCHES if _MODEL and os.path.isdir(_REQUESTS) else {}
