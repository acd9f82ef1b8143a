import json
import random
import re

import pytest

from launcher._standalone import tail
from tests.tfherd import local


@pytest.fixture
def log(tmp_path):
    return tmp_path / "worker-0.log"


def drain(log, mark, to_the_end=True):
    pieces = []
    while True:
        text, mark = tail.read(log, mark, to_the_end)
        if not text:
            return "".join(pieces), mark
        pieces.append(text)


def append(log, content):
    with log.open("ab") as file:
        file.write(content)


def rotate(log):
    log.replace(f"{log}.1")
    log.touch()


def some_output(dice):
    words = ["a", "step 1", "é", "数据", "🙂", "\n", "\n", "\r", "\r\n", "x" * 20]
    return "".join(dice.choices(words, k=dice.randrange(25)))


@pytest.mark.parametrize(
    ("older", "newer", "lines", "shown"),
    [
        (None, None, 3, ""),
        (None, "", 3, ""),
        (None, "a\nb\n", 0, ""),
        (None, "a\nb\nc", 2, "b\nc"),
        (None, "a\n\n\n", 2, "\n\n"),
        (None, "a\n\r1%\r2%\r3%", 2, "2%\r3%"),
        ("a\nb\n", "", 1, "b\n"),
        ("a\nb\n", None, 1, "b\n"),
        ("a\nb", "c\nd\n", 2, "bc\nd\n"),
        ("a\n", "b\n", 10**30, "a\nb\n"),
        ("a\n", "b\n", -1, "a\nb\n"),
    ],
)
def test_the_last_lines_are_shown(log, older, newer, lines, shown):
    for path, text in {log.with_suffix(".log.1"): older, log: newer}.items():
        if text is not None:
            append(path, text.encode())
    assert drain(log, tail.start(log, lines))[0] == shown


def test_the_last_lines_do_not_depend_on_where_chunks_and_files_end(log, monkeypatch):
    dice = random.Random(0)
    for _ in range(1000):
        monkeypatch.setattr(tail, "_CHUNK", dice.randrange(4, 30))
        text, count = some_output(dice), dice.randrange(1, 8)
        cut = dice.randint(0, len(text.encode()))
        log.with_suffix(".log.1").write_bytes(text.encode()[:cut])
        log.write_bytes(text.encode()[cut:])
        lines = re.findall(r"[^\r\n]*(?:\r*\n|\r+)|[^\r\n]+", text)
        assert drain(log, tail.start(log, count))[0] == "".join(lines[-count:])


def test_following_misses_and_repeats_nothing_across_rotations(log, monkeypatch):
    monkeypatch.setattr(tail, "_CHUNK", 64)
    dice = random.Random(1)
    written, seen, mark = "", "", tail.start(log, 100)
    for _ in range(300):
        text = f"{some_output(dice)}\n"
        cut = dice.randint(0, len(text.encode()))
        for half, rotates in ((text.encode()[:cut], dice.random() < 0.3), (text.encode()[cut:], False)):
            append(log, half)
            if rotates:
                rotate(log)
            news, mark = drain(log, mark, to_the_end=False)
            seen += news
        written += text
    assert seen == written


def test_an_unfinished_line_waits_until_the_end(log):
    append(log, b"a\nhalf \xff")
    text, mark = drain(log, tail.start(log, -1), to_the_end=False)
    assert (text, drain(log, mark)[0]) == ("a\n", "half \ufffd")


def test_a_chunk_does_not_end_within_a_line_break(log, monkeypatch):
    monkeypatch.setattr(tail, "_CHUNK", 5)
    append(log, b"a\nbc\r\n")
    assert tail.read(log, tail.start(log, -1), False)[0] == "a\n"


def test_a_log_that_was_emptied_is_read_from_its_beginning(log):
    append(log, b"a long line\n")
    mark = tail.start(log, 0)
    log.write_text("new\n")
    assert drain(log, mark)[0] == "new\n"


def test_it_answers_for_several_tasks_over_a_link(log, tmp_path):
    append(log, "a\né\nhalf".encode())
    asked = {"logs": str(tmp_path), "marks": {"worker-0": None, "ps-0": None}, "lines": 2, "to_the_end": True}
    answers = json.loads(local.link(tmp_path).ask("tail.py", "read", **asked))
    assert [(answer["text"], answer["more"]) for answer in answers.values()] == [("é\n", True), ("", False)]
