"""A host's copies of the chief's checkpoints, which come as _tfherd_shared/mirror.py tells."""

import base64
import json
import os
import shutil
from contextlib import suppress
from pathlib import Path

from _tfherd_shared import mirror
from _tfherd_shared.files import write_whole
from _tfherd_shared.records import CHIEF
from launcher._store import history
from launcher._store.run_folder import RunFolder

_ARRIVING = ".tempstate"


class Receiver:
    """The keeper offers one checkpoint at a time, sends the files that are lacking, and then answers.

    Names travel in JSON, since XML cannot hold every file name.
    """

    def __init__(self, run: RunFolder) -> None:
        self._requests, self._copies = run.frozen / mirror.REQUESTS, run.root / mirror.COPIES
        self._held: dict[Path, str] = {}  # the stamps of the originals
        self._offered: list[tuple[Path, str]] = []
        self._arrived: list[int] = []
        self._error = ""
        chief = next((task["host"] for task in run.plan()["tasks"] if task["name"] == CHIEF), run.host)
        chiefs = history.document(RunFolder(run.root, chief).frozen / "launch.json")
        self._is_needed = chiefs.get("launch") != run.launch()["launch"]  # or this is the chief's disk
        if self._is_needed:
            self._requests.mkdir(exist_ok=True)
            self.clear()

    def requests(self) -> dict[str, str]:
        found = {}
        for path in self._requests.glob(f"*{mirror.ASKED}") if self._is_needed else ():
            with suppress(OSError, ValueError):
                found[path.stem] = path.read_text()
        return found

    def offer(self, text: str) -> list[int]:
        """Returns which of the files are lacking. Copies of what the chief has removed go too."""
        self._drop_offer()
        offer = json.loads(text)
        place, stamps, present = self._copies / offer["folder"], offer["stamps"], offer["present"]
        self._offered = [(place / name, stamp) for name, stamp in stamps.items()]
        try:
            place.mkdir(parents=True, exist_ok=True)
            for path in [path for path in self._held if path.parent == place]:
                if path.name not in present and path.name not in stamps:
                    path.unlink(missing_ok=True)
                    del self._held[path]
        except OSError as error:
            self._note(error)
            return []
        return [
            number
            for number, (path, stamp) in enumerate(self._offered)
            if self._held.get(path) != stamp or not path.exists()
        ]

    def receive(self, number: int, piece: str) -> bool:
        """An empty piece ends the file. Returns whether to go on."""
        if not self._error:
            try:
                with _arriving(self._offered[number][0]).open("ab") as file:
                    file.write(base64.b64decode(piece))
                self._arrived += [] if piece else [number]
                os.utime(self._requests)
            except OSError as error:
                self._note(error)
        return not self._error

    def answer(self, request: str, text: str) -> None:
        answer = mirror.Answer(**json.loads(text))
        try:
            for number in reversed(self._arrived) if not (self._error or answer.error) else ():  # index last
                path, stamp = self._offered[number]
                _arriving(path).replace(path)
                self._held[path] = stamp
        except OSError as error:
            self._note(error)
        answer = answer._replace(error=answer.error or self._error)
        self._drop_offer()  # first, since a full disk needs room for the answer
        write_whole(self._requests / f"{request}{mirror.ANSWERED}", json.dumps(answer._asdict()))
        (self._requests / f"{request}{mirror.ASKED}").unlink(missing_ok=True)

    def clear(self) -> None:
        if self._is_needed:
            shutil.rmtree(self._copies, ignore_errors=True)

    def _note(self, error: OSError) -> None:
        self._error = (
            f"{error.strerror} in {self._copies}. Make room there, or set tfherd_home to a larger disk"
        )

    def _drop_offer(self) -> None:
        for path, _ in self._offered:
            with suppress(OSError):
                _arriving(path).unlink()
        self._offered, self._arrived, self._error = [], [], ""


def _arriving(path: Path) -> Path:
    return path.with_name(path.name + _ARRIVING)
