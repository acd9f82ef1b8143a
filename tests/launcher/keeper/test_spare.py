"""The copier and the receiving side, joined without a network."""

import json
import os
import shutil
import time
import zipfile
from collections import namedtuple

import pytest

from launcher._keeper.remote import NoAnswer
from launcher._keeper.spare import copier, pace
from launcher._keeper.spare.choice import Chooser
from launcher._keeper.spare.snapshot import Changed, Snapshot
from launcher._store import manifest, spares
from launcher._store.run_folder import RunFolder
from launcher._supervisor import spares as receiving
from tests.tfherd.builders import write

INDEX = b"rows" + bytes.fromhex("57fb808b247547db")
RECORD = {"id": "one", "launch": "l1", "launches": ["l1"], "ended_at": None, "global_step": 0}
RECORD |= {"job": {"command": ["train"]}}


def save(run, files):
    """Each later than all before it."""
    for name, content in files.items():
        (run / name).parent.mkdir(parents=True, exist_ok=True)
        (run / name).write_bytes(content.encode() if isinstance(content, str) else content)
        os.utime(run / name, ns=(now := time.time_ns(), now))


def checkpoint(prefix):
    folder, _, name = prefix.rpartition("/")
    files = {f"{prefix}.data-00000-of-00001": name, f"{prefix}.index": INDEX}
    return files | {f"{folder}/checkpoint": f'model_checkpoint_path: "/elsewhere/{name}"\n'}


def chosen(run):
    return set(Chooser(run, with_work=True).choose(is_last=True).files)


@pytest.mark.parametrize(
    ("older", "newer"),
    [
        (checkpoint("model/model.ckpt-9"), checkpoint("model/model.ckpt-10")),
        (checkpoint("work/logs/run-1/ckpt-9"), checkpoint("work/logs/run-1/ckpt-10")),
        ({"model/weights.09-0.31.h5": "a"}, {"model/weights.10-0.29.h5": "b"}),
        ({"work/epoch9.pt": "a"}, {"work/epoch10.pt": "b"}),
        (
            {"model/checkpoint-9/rank0.pt": "a", "model/checkpoint-9/rank1.pt": "a"},
            {"model/checkpoint-10/rank0.pt": "b", "model/checkpoint-10/rank1.pt": "b"},
        ),
    ],
)
def test_the_newest_of_each_series_is_chosen_with_the_best_and_what_lies_beside(tmp_path, older, newer):
    kept = checkpoint("model/best/model.ckpt-3") | {
        "model/w1.npy": "1",
        "model/w2.npy": "2",
        "model/a.json": "",
    }
    save(tmp_path, kept | older)
    save(
        tmp_path,
        newer | {"model/events.out.tfevents.1.a": "", "work/notes.txt": "", "model/a.tempstate1": ""},
    )
    assert chosen(tmp_path) == {*kept, *newer}


def test_shipped_weights_are_chosen_only_once_they_are_saved_over(tmp_path):
    save(tmp_path, {"work/w.h5": "shipped"})
    found = manifest.listing(tmp_path / "work")
    manifest.write(tmp_path / "work/.tfherd-code.json", {"w.h5": "hash"}, found)
    assert not chosen(tmp_path)
    save(tmp_path, {"work/w.h5": "trained"})
    assert chosen(tmp_path) == {"work/w.h5"}


def hdf5(size):
    return (b"\x89HDF\r\n\x1a\n\0\0\0\0\0\x08\x08".ljust(40, b"\0") + size.to_bytes(8, "little")).ljust(99)


@pytest.mark.parametrize(
    ("whole", "cut"),
    [
        (checkpoint("model/m-1"), {"model/m-2.data-00000-of-00001": "no index yet"}),
        (checkpoint("model/m-1"), {"model/m-2.data-00000-of-00002": "one of two", "model/m-2.index": INDEX}),
        (checkpoint("model/m-1"), {"model/m-2.data-00000-of-00001": "a", "model/m-2.index": INDEX[:-1]}),
        ({"model/m-1.h5": hdf5(99)}, {"model/m-2.h5": hdf5(500)}),
        ({"model/m-1.pt": "pickled"}, {"model/m-2.pt": b"PK\x03\x04 and no end"}),
        ({"model/m-1.pt": "pickled"}, {"model/m-2.pt": ""}),
    ],
)
def test_a_save_that_was_cut_short_is_passed_over(tmp_path, whole, cut):
    save(tmp_path, whole | cut)
    assert chosen(tmp_path) == set(whole)


def test_a_file_waits_until_it_is_closed_and_has_settled(tmp_path):
    (tmp_path / "model").mkdir()
    saves = Chooser(tmp_path, with_work=False)
    with zipfile.ZipFile(tmp_path / "model/a.pt", "w"):
        pass
    with (tmp_path / "model/a.pt").open("ab"):
        assert [saves.choose().unfinished for _ in range(2)] == [{"model/a.pt"}] * 2
    assert saves.choose().newest() == ("model/a.pt", None)


def test_a_snapshot_outlasts_a_save_over_it_and_a_removal(tmp_path):
    files = {"a.pt": b"first", "m.data-00000-of-00001": b"shard"}
    save(tmp_path, files)
    stamps = manifest.listing(tmp_path)
    with Snapshot(tmp_path) as snapshot:
        for name in files:
            snapshot.add(name, stamps[name], grows=False)
        save(tmp_path, {"a.pt": "other"})
        (tmp_path / "m.data-00000-of-00001").unlink()
        assert {name: snapshot.read(name, 0, 5) for name in files} == files
        with pytest.raises(Changed):
            snapshot.add("a.pt", stamps["a.pt"], grows=False)


class Hosts:
    """The chief is on a."""

    def __init__(self, folder, monkeypatch):
        self.runs = {host: folder / host / "runs/digits" for host in "abc"}
        for run in self.runs.values():
            (run / ".tfherd").mkdir(parents=True)
        self.chief, self.fails, self.written = self.runs["a"], lambda host, method: False, []
        self.on_the_chiefs_machine = "a"
        self._asked = "a"
        monkeypatch.setattr(
            copier, "machine", lambda: self._asked in self.on_the_chiefs_machine or self._asked
        )
        monkeypatch.setattr(copier, "Supervisor", lambda endpoint, *_: self._supervisor(endpoint["address"]))

    def _supervisor(self, host):
        receiver = receiving.Spares(RunFolder(self.runs[host], host))

        def call(_, text, piece):
            _, method, arguments = json.loads(text)
            if self.fails(host, method):
                raise NoAnswer("TimeoutError")
            self.written += arguments * (method == "write")
            self._asked = host
            answer, self._asked = receiver.answer(text, piece), "a"
            return answer

        return namedtuple("Supervisor", "call")(call)

    def copy(self, files, **record):
        """By a new copier, as after a restart of the keeper."""
        save(self.chief, files)
        copying = copier.Copier(RunFolder(self.chief, "a"), {host: {"address": host} for host in "abc"}, "")
        copying.finish(RECORD | record)
        return copying.warnings

    def held(self):
        return [
            (host, {name: (run / each["folder"] / name).read_text() for name in each["files"]})
            for host, run in self.runs.items()
            for each in spares.held(run)
        ]


@pytest.fixture
def hosts(tmp_path, monkeypatch):
    return Hosts(tmp_path, monkeypatch)


def test_a_new_save_replaces_the_spare_and_only_it_travels(hosts):
    hosts.copy({"model/best.pt": "best", "model/step-1.pt": "1"})
    hosts.written.clear()
    hosts.copy({"model/step-2.pt": "2"}, launch="l2", launches=["l1", "l2"])
    assert hosts.held() == [("b", {"model/best.pt": "best", "model/step-2.pt": "2"})]
    assert (hosts.written, spares.held(hosts.runs["b"])[0]["step"]) == (["model/step-2.pt"], 2)


@pytest.mark.parametrize(
    ("saved", "reported", "step"),
    [
        (["model/step-3.pt", "work/last.pt"], 0, 3),
        (["work/last.pt", "model/step-3.pt"], 0, 3),
        (["model/step-3.pt", "model/best-2.pt", "model/final.h5"], 0, 3),
        (["model/step-3.pt", "work/last.pt"], 7, 7),
        (["model/best_acc95.pt", "work/last.pt"], 0, None),
        (["work/last.pt", "model/step-3.pt"], 7, 3),
        (["model/epoch-3.pt", "work/last.pt"], 0, None),
    ],
)
def test_a_save_with_no_step_in_its_name_has_the_reported_one_or_that_of_the_save_before(
    hosts, saved, reported, step
):
    hosts.copy(dict.fromkeys(saved, "weights"), global_step=reported)
    (spare,) = spares.held(hosts.runs["b"])
    assert (spare["checkpoint"], spare["step"]) == (saved[-1], step)


@pytest.mark.parametrize("cut_at", ["write", "commit"])
def test_a_cut_copy_leaves_the_last_spare_and_another_host_takes_over(hosts, cut_at):
    hosts.copy({"model/w.pt": "1"})
    hosts.fails = lambda host, method: (host, method) == ("b", cut_at)
    hosts.copy({"model/w.pt": "2"})
    hosts.fails = lambda host, method: False
    hosts.copy({"model/w.pt": "3"})
    assert hosts.held() == [("b", {"model/w.pt": "1"}), ("c", {"model/w.pt": "3"})]


def test_neither_another_history_nor_a_cut_save_nor_a_loss_replaces_a_spare(hosts):
    hosts.copy({"model/w.pt": "1"})
    hosts.copy({"model/w.pt": b"PK\x03\x04", "model/log.txt": "a"})
    shutil.rmtree(hosts.chief / "model")
    hosts.copy({"model/log.txt": "b"})
    hosts.copy({"model/w.pt": "2"}, id="two", launch="l2", launches=["l1", "l2"])
    assert [(files["model/w.pt"], files["model/log.txt"]) for _, files in hosts.held()] == [
        ("1", "a"),
        ("2", "b"),
    ]


def test_a_file_that_the_spare_has_lost_is_sent_again(hosts):
    hosts.copy({"model/w.pt": "1"})
    next(hosts.runs["b"].rglob("w.pt")).unlink()
    hosts.copy({})
    assert hosts.held() == [("b", {"model/w.pt": "1"})]


def test_a_file_that_never_holds_still_does_not_hold_up_the_others(hosts):
    hosts.fails = lambda host, method: save(hosts.chief, {"model/beat": "again"})
    hosts.copy({"model/w.pt": "1", "model/beat": "first"})
    assert hosts.held() == [("b", {"model/w.pt": "1"})]


def test_a_host_with_the_chiefs_disk_is_never_taken_and_one_on_its_machine_last(hosts):
    hosts.on_the_chiefs_machine = "ab"
    hosts.copy({"model/w.pt": "1"})
    write(hosts.runs["c"], {"hosts/a/frozen/launch.json": '{"launch": "l1"}'})
    hosts.copy({"model/w.pt": "2"})
    assert hosts.held() == [("b", {"model/w.pt": "2"}), ("c", {"model/w.pt": "1"})]


def test_room_is_left_for_the_hosts_own_tasks_and_the_run_is_told(hosts, monkeypatch):
    usage = namedtuple("Usage", "total free")
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage(1000, 102))
    (warning,) = hosts.copy({"model/w.pt": "abc"})
    assert ("on b, " in warning, "on c, " in warning, "too little room" in warning) == (True,) * 3
    assert not hosts.held()


@pytest.mark.parametrize(("traffic", "share"), [(20e6, pace.SHARE), (2e6, 7.25 * pace.SHARE), (0, 1)])
def test_copies_take_as_much_less_time_as_training_needs_more_of_the_link(traffic, share):
    paced, now, busy, seconds_a_piece = pace.Pace(), 1.0, 0.0, 0.1
    while now < 3000:
        paced.note_traffic("a", int(traffic * now + 1.45e6 * busy / seconds_a_piece), now)
        paced.note_piece(("a", "b"), 10**6, seconds_a_piece)
        now, busy = now + seconds_a_piece, busy + seconds_a_piece
        now += paced.rest(now)
    assert busy / now == pytest.approx(share, rel=0.1)
