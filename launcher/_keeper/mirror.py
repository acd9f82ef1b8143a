"""Send the chief's checkpoints to hosts that ask for them, as _tfherd_shared/mirror.py tells."""

import base64
import codecs
import json
import logging
import os
import re
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

from _tfherd_shared.checkpoints import LIST_BEGINS
from _tfherd_shared.mirror import Answer, Request
from _tfherd_shared.records import SupervisorPlan
from launcher._keeper.remote import NoAnswer, Supervisor

log = logging.getLogger("keeper")

_PIECE_BYTES = 1 << 20
_LARGEST_LIST = 16 << 20
_SECONDS_TO_ANSWER = 60
_SECONDS_AWAKE = 2.0  # after a request, since another mostly follows
_SECONDS_BETWEEN_LOOKS = 0.02
_V2_PART = r"\.(index|meta|data-\d{5}-of-\d{5})"
_TABLE_MAGIC = bytes.fromhex("57fb808b247547db")
_LISTED = re.compile(rb'^(all_)?model_checkpoint_paths?: "(.*)"\s*$', re.M)


class Sender:
    """For one host, in a thread of its own, so that a long copy does not hold up the keeper."""

    def __init__(
        self, model: Path, host: str, endpoint: SupervisorPlan, secret: str, now: Callable[[], float]
    ) -> None:
        self._model, self._host, self._now = model, host, now
        self._supervisor = Supervisor(endpoint, secret, _SECONDS_TO_ANSWER)
        self._thread: threading.Thread | None = None
        self.copied_at = 0.0

    def wake(self) -> None:
        if not (self._thread and self._thread.is_alive()):
            self._thread = threading.Thread(target=self._serve, daemon=True)
            self._thread.start()

    def _serve(self) -> None:
        asked_at = time.monotonic()
        try:
            while time.monotonic() - asked_at < _SECONDS_AWAKE:
                for name, text in self._supervisor.call("requests").items():
                    try:
                        answer = self._send(Request(**json.loads(text)))
                    except (OSError, ValueError, TypeError) as error:
                        answer = Answer(error=f"on the chief's host, {error}")
                    self._supervisor.call("answer", name, json.dumps(answer._asdict()))
                    asked_at = time.monotonic()
                time.sleep(_SECONDS_BETWEEN_LOOKS)
        except NoAnswer as error:  # the request stays, and wakes this again
            log.info("%s did not answer while it was sent a checkpoint (%s)", self._host, error)

    def _send(self, request: Request) -> Answer:
        inner = Path(request.path)
        if inner.is_absolute() or ".." in inner.parts:
            raise ValueError(f"{inner} is not in the model folder")
        folder = self._model / inner.parent
        with ExitStack() as stack:
            listing, name, files = _open_wanted(folder, inner.name, request.is_list, stack)
            if not files:
                return Answer()
            stamps = {part: _stamp(file) for part, file in files.items()}
            offer = {"folder": str(inner.parent), "stamps": stamps, "present": os.listdir(folder)}
            lacking = self._supervisor.call("offer", json.dumps(offer))
            for number in lacking:
                self._send_file(number, list(files.values())[number])
            if lacking:
                log.info("sent %s to %s", inner.with_name(name), self._host)
        return Answer(name, " ".join(stamps[part] for part in stamps if part != f"{name}.meta"), listing)

    def _send_file(self, number: int, file: BinaryIO) -> None:
        while True:
            piece = base64.b64encode(file.read(_PIECE_BYTES)).decode()  # supervisord takes only text
            if not (self._supervisor.call("receive", number, piece) and piece):
                return
            self.copied_at = self._now()


def _open_wanted(
    folder: Path, name: str, is_list: bool, stack: ExitStack
) -> tuple[str, str, dict[str, BinaryIO]]:
    """The list's text, and the newest checkpoint on it that is there, with its files."""
    if not is_list:
        return "", name, _open(folder, name, stack)
    before = None
    while (text := read_list(folder / name)) != before:  # a save may remove all that the list had named
        before = text
        for listed in newest_first(text):
            if files := _open(folder, listed, stack):
                return text.decode(), listed, files
    return "", "", {}


def newest_first(listing: bytes) -> list[str]:
    """The checkpoints that a list names, without their folders."""
    found = [path for _, path in _LISTED.findall(listing)]
    paths = (codecs.escape_decode(path)[0] for path in [*found[:1], *reversed(found[1:])])
    return [os.path.basename(os.fsdecode(path)) for path in paths]


def read_list(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            text = file.read(_LARGEST_LIST)
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return b""
    return text if text.startswith(LIST_BEGINS) else b""


def _open(folder: Path, name: str, stack: ExitStack) -> dict[str, BinaryIO]:
    """The index first, and all at once, so that the chief may remove or replace them while they are sent."""
    try:
        parts = [each for each in os.listdir(folder) if re.fullmatch(re.escape(name) + _V2_PART, each)]
        if f"{name}.index" in parts:
            parts.sort(key=lambda part: not part.endswith(".index"))
        elif is_table(folder / name):
            parts.append(name)
        else:
            return {}
        return {part: stack.enter_context((folder / part).open("rb")) for part in parts}
    except (FileNotFoundError, NotADirectoryError):
        return {}


def is_table(path: Path) -> bool:
    """An index, or all of a checkpoint of the older format. Its last bytes tell."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - len(_TABLE_MAGIC)))
        return file.read() == _TABLE_MAGIC


def _stamp(file: BinaryIO) -> str:
    found = os.fstat(file.fileno())
    return f"{found.st_ino}-{found.st_size}-{found.st_mtime_ns}"
