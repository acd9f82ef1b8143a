"""Shipped files are what the laptop sent."""

import os
import random
import shutil

from tests.lab import HostSpec

DATA = {"data": "data", "env": {"DATA": "{{ data_dir }}"}}
MEGABYTE = 1_000_000


def alone(laptop, script, **keys):
    laptop.without_tensorflow()
    laptop.inventory(ps=[], workers=["node1"])
    laptop.write("data/a", "one ")
    laptop.write("data/sub/b", "two")
    laptop.script_job(script, **DATA | keys)
    return laptop


def test_a_script_writes_in_its_own_copy_of_the_data_which_is_put_back_at_each_start(laptop, laptop_for):
    editor = alone(laptop, 'cat "$DATA/a" "$DATA/sub/b"; echo edited >>"$DATA/a"; rm "$DATA/sub/b"')
    reader = alone(
        laptop_for(laptop.lab), 'cat "$DATA/a" "$DATA/sub/b"; ! echo no 2>&- >>"$DATA/a"', read_only_data=True
    )
    big = random.Random(1).randbytes(2 * MEGABYTE)
    editor.write("data/big", big)
    reader.write("data/renamed", big)
    editor.tfherd("deploy")
    before = laptop.lab["node1"].bytes_received()
    reader.tfherd("deploy")
    assert laptop.lab["node1"].bytes_received() - before < MEGABYTE
    assert reader.log("worker-0").endswith("one two")
    assert not (reader.run_folder("node1") / "work-data").exists()

    said = editor.tfherd("deploy", "--set", "restarts=1").out
    assert "repaired 2 files that had been changed or lost: work-data/a, work-data/sub/b" in said
    assert editor.log("worker-0").count("one two") == 2
    (kept,) = editor.run_folder("node1").glob("kept/*/work-data/a")
    assert (kept.read_text(), kept.parts[-3] in said) == ("one edited\n", True)


def test_data_and_code_that_a_host_has_lost_or_changed_are_repaired(laptop):
    alone(laptop, 'cat "$DATA"/a "$DATA"/sub/*', read_only_data=True).tfherd("deploy")
    (data,), (code,) = (laptop.run_folder("node1").glob(f"{kind}/*") for kind in ("data", "code"))
    os.utime(data / "a")
    assert "repaired" not in laptop.tfherd("deploy", "--fresh").out

    shutil.rmtree(data / "sub")
    (data / "a").chmod(0o600)
    (data / "a").write_text("eno ")
    (code / "task.sh").unlink()
    (laptop.run_folder("node1") / "work/task.sh").write_text("echo other")
    said = laptop.tfherd("deploy", "--set", "restarts=1").out
    assert "node1: repaired 2 files that had been changed or lost: data/a, data/sub/b" in said
    assert "node1: repaired 1 file that had been changed or lost: code/task.sh" in said
    assert laptop.log("worker-0").count("one two") == 2


def test_a_layer_that_has_lost_files_is_repaired_and_one_that_was_only_touched_does_not_travel(
    new_lab, laptop_for
):
    with new_lab(HostSpec("node1")) as lab:
        laptop = alone(laptop_for(lab), "true")
        laptop.tfherd("deploy")
        (tools,), (ours,) = (
            lab["node1"].disk.glob(f".tfherd/layers/{name}-*") for name in ("tools", "tfherd")
        )
        os.utime(tools / "bin/rsync")
        (tools / ".tfherd-manifest.json").unlink()
        assert "up to date" in laptop.tfherd("role runtime").out

        (ours / "launcher/_keeper/loop.py").unlink()
        assert "repairing 1 file of the layer tfherd" in laptop.tfherd("deploy", "--fresh").out
        shutil.rmtree(tools / "lib/python3.11/json")
        (ours / "launcher/_keeper/machine.py").write_text("")
        assert "tools layer is damaged" in laptop.tfherd("clean", code=1).err
        said = laptop.tfherd("deploy", "--fresh").out
        assert "the tools layer (tfherd's own Python and rsync) does not work any more" in said
        assert "launcher/_keeper/machine.py" in said
        assert laptop.record()["state"] == "succeeded"

        shutil.rmtree(tools.parent)
        done = laptop.tfherd("deploy")
        assert ("installed tools" in done.out, "nothing changed" in done.out) == (True, True)
