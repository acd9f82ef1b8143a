"""Whose run it is, which state of it is later, and what is kept."""

import json
import os
import re
import shutil

import pytest

from tests.cluster.laptop import UNTIL_RELEASED, eventually
from tests.tfherd.builders import git, read

COUNT = '[ "$TASK" != worker-0 ] || echo "$(cat "$MODEL/w" 2>/dev/null)$WORD" >"$MODEL/w"'


@pytest.fixture
def laptop(laptop):
    laptop.without_tensorflow()
    laptop.inventory(ps=[], workers=["node1", "node2"])
    return laptop


@pytest.fixture
def another(laptop, laptop_for):
    other = laptop_for(laptop.lab, laptop.name)
    other.without_tensorflow()
    other.inventory(ps=[], workers=["node1", "node2"])
    return other


def add(laptop, word, *options, code=0):
    laptop.script_job(COUNT, env={"WORD": word})
    return laptop.tfherd("deploy", *options, code=code)


def models(laptop):
    return {path.parts[-3]: path.read_text().strip() for path in laptop.folder.glob("runs/*/model/w")}


def test_another_project_of_the_same_name_is_refused_until_it_adopts_or_starts_afresh(laptop, another):
    add(laptop, "a")
    refusal = add(another, "b", code=1).err
    assert all(
        part in refusal for part in (str(laptop.folder / "job.yml"), "another name", "--fresh", "--adopt")
    )
    another.inventory(ps=[], workers=["node3", "node2"])  # it meets only a worker's folder
    assert "node2: the run" in add(another, "b", code=1).err
    another.inventory(ps=[], workers=["node1", "node2"])
    assert "nothing changed" in add(another, "a").out

    add(another, "b", "--adopt")
    assert (models(another), another.record()["id"]) == ({laptop.name: "ab"}, laptop.record()["id"])
    assert str(another.folder / "job.yml") in add(laptop, "c", code=1).err
    first = laptop.record()["id"]
    add(laptop, "c", "--fresh")
    laptop.tfherd("fetch", "--all")
    assert models(laptop) == {laptop.name: "c", f"{laptop.name}.{first}": "ab"}


def test_a_clone_resumes_and_a_renamed_host_brings_no_older_copy_over_a_newer(laptop, another):
    laptop.script_job(COUNT)
    for words in (["init"], ["add", "job.yml", "code"], ["commit", "-m", "Begin"]):
        git(laptop.folder, *words)
    for words in (["init"], ["pull", laptop.folder]):
        git(another.folder, *words)
    add(laptop, "a")
    first, backup = laptop.record()["id"], laptop.folder / "backup"
    shutil.copytree(laptop.run_folder("node1"), backup)
    add(another, "b")
    laptop.tfherd("fetch")
    assert models(laptop) == {laptop.name: "ab"}

    shutil.copytree(backup, laptop.run_folder("node3"))
    laptop.inventory(ps=[], workers=["node1"], node1={"ansible_host": "node3"})
    laptop.tfherd("role runtime")
    assert "earlier state" in laptop.tfherd("fetch").err
    assert models(laptop) == {laptop.name: "ab", f"{laptop.name}.{first}": "a"}


@pytest.mark.parametrize("lost", ["model", "model/w", "id"])
def test_a_host_that_has_lost_something_goes_on_under_a_new_id(laptop, lost):
    add(laptop, "a")
    first, path = laptop.record()["id"], laptop.run_folder("node1") / lost
    shutil.rmtree(path) if path.is_dir() else path.unlink()
    said = add(laptop, "b").out
    assert "goes on under the new id" in said
    assert f"runs/{laptop.name}.{first}/" in said
    assert laptop.record()["parent"] == first
    assert models(laptop) == {laptop.name: "ab" if lost == "id" else "b", f"{laptop.name}.{first}": "a"}


def test_a_model_that_is_lost_between_two_attempts_gives_a_new_id_too(laptop):
    laptop.inventory(ps=[], workers=["node1"])
    laptop.script_job(
        f'[ -e began ] && exec echo anew >"$MODEL/w"; : >began; echo a >"$MODEL/w"; {UNTIL_RELEASED}\n'
        'mkdir "$MODEL"; echo 1 >"$MODEL/history.csv"; exit 1'
    )
    laptop.tfherd("deploy", "--detach")
    eventually(lambda: "waiting" in laptop.on_host("node1", "logs/worker-0.log"))
    laptop.tfherd("fetch")
    first = laptop.record()["id"]
    shutil.rmtree(laptop.run_folder("node1") / "model")
    laptop.release()
    laptop.tfherd("deploy")
    assert models(laptop) == {laptop.name: "anew", f"{laptop.name}.{first}": "a"}


def test_a_file_that_was_lost_during_the_run_and_written_anew_does_not_replace_the_one_here(laptop):
    laptop.inventory(ps=[], workers=["node1"])
    first = 'echo 1 >>"$MODEL/history.csv"; [ -e began ] || { : >began; echo a >"$MODEL/w"; }'
    laptop.script_job(f'{first}; {UNTIL_RELEASED}; echo anew >"$MODEL/w"')
    laptop.tfherd("deploy", "--detach")
    eventually(lambda: "waiting" in laptop.on_host("node1", "logs/worker-0.log"))
    laptop.tfherd("fetch")
    (laptop.run_folder("node1") / "model/w").unlink()
    laptop.tfherd("stop")
    laptop.tfherd("deploy", "--detach")
    laptop.tfherd("fetch")
    laptop.release()
    assert "model/w.earlier" in laptop.tfherd("deploy").out
    assert read(laptop.results / "model") == {"w": "anew\n", "w.earlier": "a\n", "history.csv": "1\n1\n"}


def test_clean_looks_at_each_folder_of_this_machine_and_takes_another_at_its_word(laptop, another):
    add(laptop, "a")
    another.job()
    (laptop.results / "model/w").unlink()
    assert "no laptop holds model/w" in another.tfherd("clean", code=1).err
    (receipt,) = laptop.run_folder("node1").glob(".tfherd/receipts/*")
    receipt.write_text(json.dumps(json.loads(receipt.read_text()) | {"machine": "laptop.example.org"}))
    assert f"only to {laptop.folder}/runs/ on laptop.example.org" in another.tfherd("clean").out


def test_clean_leaves_a_worker_running_whose_chief_the_inventory_lacks(laptop):
    laptop.script_job(UNTIL_RELEASED)
    laptop.tfherd("deploy", "--detach")
    eventually(lambda: "waiting" in laptop.on_host("node2", "logs/worker-1.log"))
    laptop.tfherd("fetch", "--all")
    laptop.inventory(ps=[], workers=["node2"])
    assert "is running there" in laptop.tfherd("clean", code=1).err


def test_read_only_folders_and_long_names_stop_neither_a_start_nor_a_fetch(laptop):
    laptop.write("data/a", "shipped")
    script = f'mkdir -p "$DATA/x"; echo $WORD | tee "$DATA/x/f" {"n" * 250}; chmod 555 "$DATA/x"'
    for word, options in (("one", []), ("two", []), ("three", ["--fresh"])):
        laptop.write("data/b", word)
        laptop.script_job(script, data="data", env={"DATA": "{{ data_dir }}", "WORD": f"{word} written"})
        laptop.tfherd("deploy", *options)
        laptop.tfherd("fetch", "--all")
    laptop.tfherd("clean")
    assert {"one written\n", "two written\n", "three written\n"} <= set(read(laptop.folder / "runs").values())


def test_a_file_that_was_edited_after_the_end_does_not_replace_the_one_here(laptop):
    add(laptop, "a")
    path = laptop.run_folder("node1") / "model/w"
    before = path.stat()
    path.write_text("x\n")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "no laptop holds model/w" in laptop.tfherd("clean", code=1).err
    assert "model/w.earlier" in laptop.tfherd("fetch").out
    assert read(laptop.results / "model") == {"w": "x\n", "w.earlier": "a\n"}


def test_weights_saved_over_the_codes_are_resumed_from_and_outlive_a_change_of_code(laptop):
    laptop.inventory(ps=[], workers=["node1"])
    laptop.write("code/w.h5", "shipped")
    laptop.script_job("printf + >>w.h5")
    assert "w.h5 in its working folder" in laptop.tfherd("deploy").err
    assert "goes on with its own w.h5" in laptop.tfherd("deploy", "--set", "restarts=1").out
    laptop.script_job("printf - >>w.h5")
    assert "work/w.h5.earlier" in laptop.tfherd("deploy").out
    laptop.tfherd("fetch", "--all")
    assert read(laptop.results / "hosts") == {
        "node1/work/w.h5": "shipped-",
        "node1/work/w.h5.earlier": "shipped++",
    }


def test_what_a_fetch_leaves_is_named_and_kept_until_all_has_come(laptop):
    laptop.write("data/a", "shipped")
    laptop.script_job(
        'echo "$TASK" | tee "$MODEL/a.tempstate" "$DATA/cache" ../up x.pyc\n'
        'mkdir "$MODEL/empty" __pycache__; echo 1 >__pycache__/a.pyc; echo 2 >"$TMPDIR/a"\n'
        'ln -s /etc/hostname "$MODEL/link"; cp task.sh copy.sh',
        data="data",
        env={"DATA": "{{ data_dir }}"},
    )
    done = laptop.tfherd("deploy")
    assert "node1: left out, as it is a link that leads out of the run: model/link" in done.err
    assert re.search(r"fetch --all brings 5 more files that tasks wrote: .* on node2", done.out)
    assert sorted(os.listdir(laptop.results / "model")) == ["a.tempstate", "empty"]
    assert "node1: no laptop holds model/link" in laptop.tfherd("clean", code=1).err

    assert laptop.tfherd("fetch", "--all").err == ""
    home = read(laptop.results / "hosts")
    assert home["node1/model/link.link"] == "/etc/hostname"
    assert [
        home[f"node2/{name}"] for name in ("model/a.tempstate", "work-data/cache", "up", "work/x.pyc")
    ] == ["worker-1\n"] * 4
    moved = shutil.move(laptop.results / "hosts/node2", laptop.folder / "moved")
    assert "node2: no laptop holds" in laptop.tfherd("clean", code=1).err
    shutil.move(moved, laptop.results / "hosts/node2")
    laptop.tfherd("clean")
    assert os.listdir(laptop.folder / "runs") == [laptop.name]
