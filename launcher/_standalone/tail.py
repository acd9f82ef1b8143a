"""Read tasks' logs on from where the laptop left off. It is sent as text, so it imports nothing of ours."""

import codecs
import json
import os
import re
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

Mark = tuple[int, int]  # a file's inode, which outlives supervisord's renaming of it, and an offset
_CHUNK = 1 << 20
_BREAK = re.compile(rb"\r+\n?|\n")  # each state of a progress bar is shown as a line


class _Stream:
    """log.1 and the log as one, since supervisord may rotate in the middle of a line."""

    def __init__(self, files: dict[int, BinaryIO]) -> None:
        self.size = 0
        self._parts: list[tuple[int, BinaryIO, int, int]] = []
        for inode, file in files.items():
            begin, self.size = self.size, self.size + file.seek(0, os.SEEK_END)
            self._parts.append((inode, file, begin, self.size))

    def read(self, first: int, last: int) -> bytes:
        spans = ((file, begin, max(first, begin), min(last, end)) for _, file, begin, end in self._parts)
        return b"".join(os.pread(file.fileno(), b - a, a - begin) for file, begin, a, b in spans if a < b)

    def mark(self, position: int) -> Mark:
        marks = [(inode, position - begin) for inode, _, begin, _ in self._parts if begin <= position]
        return marks[-1] if marks else (0, 0)

    def position(self, mark: Mark) -> int:
        """The beginning, if that file has gone or has been emptied."""
        for inode, _, begin, end in self._parts:
            if inode == mark[0] and begin + mark[1] <= end:
                return begin + mark[1]
        return 0


def start(log: Path, lines: int) -> Mark:
    """Where the last `lines` begin; all of them if that is negative."""
    with _opened(log) as stream:
        if lines <= 0:
            return stream.mark(0 if lines else stream.size)
        begin, window = stream.size, _CHUNK
        while begin:
            begin, window = max(0, stream.size - window), 4 * window
            ends = (begin + found.end() for found in _BREAK.finditer(stream.read(begin, stream.size)))
            beginnings = deque((end for end in ends if end < stream.size), min(lines, stream.size))
            if len(beginnings) == lines:
                return stream.mark(beginnings[0])
        return stream.mark(0)


def read(log: Path, mark: Mark, to_the_end: bool) -> tuple[str, Mark]:
    """Some whole lines; with `to_the_end`, an unfinished last one too."""
    with _opened(log) as stream:
        begin = stream.position(mark)
        content = stream.read(begin, begin + _CHUNK)
        is_cut = begin + len(content) < stream.size
        searched = content.rstrip(b"\r") if is_cut else content  # a \n may follow
        length = max(searched.rfind(b"\n"), searched.rfind(b"\r")) + 1
        if not length and is_cut:  # a very long line goes in pieces, but no character does
            length = codecs.utf_8_decode(content, "replace", False)[1]
        elif not length and to_the_end:
            length = len(content)
        return content[:length].decode(errors="replace"), stream.mark(begin + length)


@contextmanager
def _opened(log: Path) -> Iterator[_Stream]:
    with ExitStack() as stack:
        files: list[BinaryIO] = []
        # Newest first: a rotation in between then gives one file twice, and skips none.
        for path in (log, log.with_name(f"{log.name}.1")):
            with suppress(FileNotFoundError):
                files.insert(0, stack.enter_context(path.open("rb")))
        yield _Stream({os.fstat(file.fileno()).st_ino: file for file in files})


if __name__ == "__main__":
    asked = json.load(sys.stdin)
    answers = {}
    for task, given in asked["marks"].items():
        its_log = Path(asked["logs"], f"{task}.log")
        text, mark = read(its_log, given or start(its_log, asked["lines"]), asked["to_the_end"])
        answers[task] = {
            "text": text,
            "mark": mark,
            "more": bool(read(its_log, mark, asked["to_the_end"])[0]),
        }
    print(json.dumps(answers))
