"""Read tasks' logs on from where the laptop left off. It is sent as text, so it imports nothing of ours."""

import json
import os
import sys
from pathlib import Path

Mark = tuple[int, int]  # a file's inode, which outlives supervisord's renaming of it, and an offset
_CHUNK = 1 << 20


def start(log: Path, lines: int) -> Mark:
    """Where the last `lines` begin; all of them if that is negative."""
    mark = (0, 0)
    for path in reversed(_generations(log)):
        with path.open("rb") as file:
            mark = (os.fstat(file.fileno()).st_ino, 0)
            end = file.seek(0, os.SEEK_END) - 1  # the last line's own break does not count
            if lines == 0:
                return mark[0], end + 1
            while lines > 0 and end > 0:
                begin = file.seek(max(0, end - _CHUNK))
                pieces = file.read(end - begin).rsplit(b"\n", lines)
                lines, end = lines - (len(pieces) - 1), begin
                if not lines:
                    return mark[0], begin + len(pieces[0]) + 1
            lines -= 1
            if not lines:
                break
    return mark


def read(log: Path, mark: Mark, to_the_end: bool) -> tuple[str, Mark]:
    """Some whole lines; with `to_the_end`, an unfinished last one too."""
    paths = _generations(log)
    inodes = [path.stat().st_ino for path in paths]
    first, offset = (inodes.index(mark[0]), mark[1]) if mark[0] in inodes else (0, 0)
    for path, inode in zip(paths[first:], inodes[first:], strict=True):
        with path.open("rb") as file:
            file.seek(offset)
            content = file.read(_CHUNK)
        whole = content[: max(content.rfind(b"\n"), content.rfind(b"\r")) + 1]
        if whole or not (to_the_end or path != log or len(content) == _CHUNK):
            content = whole
        if content or path == log:
            return content.decode(errors="replace"), (inode, offset + len(content))
        offset = 0
    return "", mark


def _generations(log: Path) -> list[Path]:
    return [path for path in (log.with_name(f"{log.name}.1"), log) if path.exists()]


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
