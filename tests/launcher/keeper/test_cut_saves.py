from launcher._keeper import cut_saves
from tests.tfherd.builders import read, write


def test_kept_files_take_the_place_of_half_saved_ones_and_nothing_else_is_left(tmp_path):
    kept = "my net/.a.tempstate-kept"
    write(tmp_path, {f"{kept}/a.index": "old", f"{kept}/a.data-0": "old", "my net/a.data-0": "new", "b": "b"})
    (tmp_path / "my net/a.data-1").write_text("not yet replaced")
    (tmp_path / kept / "a.data-1").hardlink_to(tmp_path / "my net/a.data-1")
    cut_saves.undo(tmp_path)
    whole = {"a.index": "old", "a.data-0": "old", "a.data-1": "not yet replaced"}
    assert read(tmp_path / "my net") == whole
    assert not (tmp_path / kept).exists()
    assert (tmp_path / "b").read_text() == "b"
