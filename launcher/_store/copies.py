"""A copy of a shipped version that only this run's tasks use, and may write in."""

import fcntl
import os
import shutil
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from _tfherd_shared.content import EXECUTABLE, FOLDER, Contents
from launcher._store import manifest
from launcher._store.manifest import Listing, Manifest, Stamp

WORK, DATA = "work", "work-data"
WORK_MANIFEST = ".tfherd-code.json"  # in the working folder, so that it is moved aside with it
DATA_MANIFEST = "work-data.json"  # among our own files, since a script may read all of its data_dir

_FICLONE = 0x40049409
_FILES_A_PROCESS, _MOST_PROCESSES = 5000, 4


class Copy:
    def __init__(self, folder: Path, manifest_path: Path) -> None:
        self.folder = folder
        self.manifest = Manifest(manifest_path)
        self._partial = f"{manifest_path}.tempstate"
        self._own = (
            {manifest_path.name, os.path.basename(self._partial)} if folder == manifest_path.parent else ()
        )
        self._can_clone = True

    def listing(self) -> Listing:
        return manifest.listing(self.folder, passing_over=self._own)

    def refresh(
        self,
        source: Path | None,
        listed: Callable[[], Contents],
        stays: Callable[[str, Stamp, bool], bool],
        move_aside: Callable[[str], None],
    ) -> list[str]:
        """Make it hold what is `listed` of `source`. Returns the names that it had lost.

        Of each file that a task wrote, `stays` is asked, with whether the name is a shipped one.
        """
        version, found = source and source.name, self.listing()
        if self.manifest.head.get("version") == version and self.manifest.is_just(found):
            return []
        manifest.open_up(self.folder)
        found = self.listing() if manifest.OF_A_CLOSED_FOLDER in found.values() else found
        wanted = {name: content for name, content in listed().items() if name not in self._own}
        known = self.manifest.entries
        have = manifest.contents(self.folder, found, known, known.keys() | wanted.keys())
        edited = set()
        for name in sorted(found, reverse=True):
            if name in wanted and have[name] == wanted[name]:
                continue
            was_shipped = name in known and have[name] == known[name][0]
            if not was_shipped and stays(name, found[name], name in wanted):
                edited.add(name)
            elif name.endswith("/"):
                with suppress(OSError):  # it holds something that stays
                    os.rmdir(f"{self.folder}/{name}")
            elif was_shipped:
                os.unlink(f"{self.folder}/{name}")
            else:
                move_aside(name)
        lacking = sorted(name for name in wanted if have.get(name) != wanted[name] and name not in edited)
        if source:
            self._copy_all(source, {name: wanted[name] for name in lacking}, move_aside)
        manifest.write(self.manifest.path, wanted, self.listing(), edited & wanted.keys(), version=version)
        return [name for name in lacking if name in known and name not in found and wanted[name] != FOLDER]

    def _copy_all(self, source: Path, lacking: Contents, move_aside: Callable[[str], None]) -> None:
        """Nothing half copied is ever in the folder, where it would pass for a result."""
        self.manifest.path.parent.mkdir(parents=True, exist_ok=True)
        if not self.folder.exists():
            whole = Path(f"{self.manifest.path}.copying")
            shutil.rmtree(whole, ignore_errors=True)
            whole.mkdir()
            for name in (name for name, content in lacking.items() if content == FOLDER):
                os.mkdir(f"{whole}/{name}")
            files = [name for name, content in lacking.items() if content != FOLDER]
            _side_by_side(
                lambda name: self._copy(f"{source}/{name}", f"{whole}/{name}", lacking[name]), files
            )
            whole.rename(self.folder)
            return
        for name, content in lacking.items():
            target = f"{self.folder}/{name}".rstrip("/")
            if os.path.lexists(target):  # a task's folder where a file belongs, or the other way round
                move_aside(name.rstrip("/"))
            if content == FOLDER:
                os.mkdir(target)
            else:
                Path(self._partial).unlink(missing_ok=True)  # what a cut left may have another mode
                self._copy(f"{source}/{name}", self._partial, content)
                os.rename(self._partial, target)

    def _copy(self, source: str, target: str, content: str) -> None:
        mode = 0o700 if content.endswith(EXECUTABLE) else 0o600
        reading = os.open(source, os.O_RDONLY)
        writing = os.open(target, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, mode)
        try:
            if self._can_clone:
                with suppress(OSError):
                    fcntl.ioctl(writing, _FICLONE, reading)
                    return
                self._can_clone = False
            while os.sendfile(writing, reading, None, 1 << 30):
                pass
        finally:
            os.close(reading)
            os.close(writing)


def _side_by_side(work: Callable[[str], None], names: list[str]) -> None:
    """In processes, since threads only slow small files. A share that fails is redone here."""
    most = _MOST_PROCESSES if threading.active_count() == 1 else 1  # no fork is safe among threads
    size = max(_FILES_A_PROCESS, -(-len(names) // most))
    own, *others = [names[start : start + size] for start in range(0, len(names), size)] or [[]]
    children = {}
    for share in others:
        if not (child := os.fork()):
            try:
                list(map(work, share))
                os._exit(0)
            finally:
                os._exit(1)
        children[child] = share
    try:
        list(map(work, own))
    finally:
        failed = [name for child, share in children.items() if os.waitpid(child, 0)[1] for name in share]
    list(map(work, failed))
