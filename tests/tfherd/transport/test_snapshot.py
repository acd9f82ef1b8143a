import hashlib
import os
import time

import pytest

from tests.tfherd.builders import refusal, write
from tfherd._transport import selection, snapshot, summary

FILES = {"a.py": "one", "sub/b.py": "two"}


def take(root):
    return snapshot.take(root, selection.data(root))


@pytest.fixture
def root(tmp_path):
    return write(tmp_path / "root", FILES)


@pytest.fixture
def an_hour_later(monkeypatch):
    later = time.time_ns() + 3600 * 10**9
    monkeypatch.setattr(time, "time_ns", lambda: later)


def test_the_same_content_has_the_same_version_wherever_and_whenever_it_was_written(root, tmp_path):
    copy = write(tmp_path / "copy", dict(reversed(FILES.items())))
    os.utime(copy / "a.py", (1, 1))
    assert take(copy).version == take(root).version


@pytest.mark.parametrize(
    "change",
    [
        lambda root: (root / "a.py").write_text("uno"),
        lambda root: (root / "a.py").rename(root / "a2.py"),
        lambda root: (root / "a.py").chmod(0o755),
        lambda root: (root / "a.py").unlink(),
        lambda root: (root / "empty").mkdir(),
    ],
    ids=["edit", "rename", "executable", "delete", "new folder"],
)
def test_any_change_gives_a_new_version(root, change):
    before = take(root).version
    change(root)
    assert take(root).version != before


@pytest.mark.usefixtures("an_hour_later")
def test_an_edit_of_the_same_size_with_its_time_put_back_is_seen(root):
    path = root / "a.py"
    before, found = take(root).version, path.stat()
    while path.stat().st_ctime_ns == found.st_ctime_ns:  # until the file system's clock has ticked
        path.write_text("uno")
        os.utime(path, ns=(found.st_atime_ns, found.st_mtime_ns))
    assert take(root).version != before


def test_two_edits_within_one_tick_of_the_file_systems_clock_are_told_apart(root, monkeypatch):
    written = (root / "a.py").stat().st_ctime_ns
    monkeypatch.setattr(time, "time_ns", lambda: written)
    monkeypatch.setattr(snapshot, "_stamp", lambda found: str(found.st_ino))
    before = take(root).version
    (root / "a.py").write_text("uno")
    assert take(root).version != before


@pytest.mark.usefixtures("an_hour_later")
def test_untouched_files_are_not_read_again(root, monkeypatch):
    before = take(root)
    monkeypatch.setattr(snapshot, "_sha256", lambda path: pytest.fail(f"read {path}"))
    assert take(root) == before


@pytest.mark.usefixtures("an_hour_later")
def test_a_damaged_memory_of_hashes_is_made_anew(root, cache):
    before = take(root)
    (memory,) = cache.glob("hashes/*")
    memory.write_bytes(b"")
    assert take(root) == before


@pytest.mark.parametrize(
    "change", [lambda path: path.write_text("longer"), os.unlink], ids=["edit", "delete"]
)
def test_a_file_that_changes_while_it_is_sent_is_named(root, change):
    taken = take(root)
    taken.check_unchanged()
    change(root / "a.py")
    assert refusal(taken.check_unchanged).startswith(f"{root / 'a.py'} changed")


@pytest.mark.usefixtures("an_hour_later")
def test_large_files_among_small_ones_get_their_own_hashes_and_are_read_once(root, monkeypatch):
    for index in range(12):
        (root / f"part-{index:02}").write_bytes(bytes([index]) * (10 if index % 3 else 3_000_000 - index))
    first = take(root)
    assert {name: file.sha256 for name, file in first.files.items()} == {
        name: hashlib.sha256((root / name).read_bytes()).hexdigest() for name in first.files
    }
    monkeypatch.setattr(snapshot, "_sha256", lambda path: pytest.fail(f"{path} was read again"))
    assert take(root) == first


@pytest.mark.usefixtures("an_hour_later")
def test_a_summary_needs_no_snapshot_until_a_file_is_touched(root):
    before = summary.of_all_in(root, lambda: take(root))
    assert before == (take(root).version, 2, 6)
    assert summary.of_all_in(root, lambda: pytest.fail("it was taken again")) == before
    (root / "sub/b.py").write_text("longer")
    assert summary.of_all_in(root, lambda: take(root)).version == take(root).version != before.version


def test_a_folder_of_too_many_files_is_refused_with_the_cure(root, monkeypatch):
    monkeypatch.setattr(selection, "_MOST_FILES", 2)
    assert "`tfherd prepare`" in refusal(summary.of_all_in, root, lambda: take(root))
