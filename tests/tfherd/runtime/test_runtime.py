import hashlib
import re

import pytest

from tests.tfherd.builders import refusal
from tfherd._base.paths import COLLECTION
from tfherd._runtime import layers
from tfherd._runtime.lock import Lock, Wants

SHA256 = re.compile("[0-9a-f]{64}")
WRONG = "0" * 64


def only_six(hashes=None):
    pin, right = next(item for item in Lock.shipped("tf1.14").pypi.items() if item[0].startswith("six=="))
    return Lock(wants=Wants(python="3.7"), pypi={pin: hashes or right})


def name_of(requirement):
    return re.match(r"[\w.-]+", requirement)[0].lower().replace("_", "-")


@pytest.mark.parametrize("path", sorted((COLLECTION / "runtimes").glob("*.lock")), ids=lambda path: path.stem)
def test_a_lock_pins_all_that_it_wants_and_has_a_hash_for_every_package(path):
    lock = Lock.read(path)
    assert all(map(SHA256.fullmatch, lock.conda.values()))
    assert all(
        "==" in pin and hashes and all(map(SHA256.fullmatch, hashes)) for pin, hashes in lock.pypi.items()
    )
    conda_names = {name_of(file.split("/")[1].rsplit("-", 2)[0]) for file in lock.conda}
    assert set(map(name_of, lock.wants.conda)) <= conda_names
    assert set(map(name_of, lock.wants.pypi)) <= set(map(name_of, lock.pypi))


@pytest.mark.parametrize(
    "change",
    [
        {"pypi": {"six==1.0": [WRONG]}},
        {"conda": {"noarch/a-1-0.conda": WRONG}},
        {"wants": Wants(leave_out=["a"])},
    ],
)
def test_a_layers_id_follows_its_lock(change):
    lock = Lock(wants=Wants(), pypi={"six==1.0": ["1" * 64]})
    assert layers.locked("x", lock).id != layers.locked("x", lock.model_copy(update=change)).id


def test_a_comment_in_a_lock_does_not_change_the_layers_id(tmp_path):
    copy = tmp_path / "tools.lock"
    copy.write_text("# A note\n" + (COLLECTION / "runtimes/tools.lock").read_text())
    assert layers.locked("tools", Lock.read(copy)).id == layers.tools().id


def test_a_layer_holds_the_locked_packages_and_knows_its_own_hash():
    layer = layers.locked("tiny", only_six())
    archive = layers.archive(layer)
    assert hashlib.sha256(archive.path.read_bytes()).hexdigest() == archive.sha256
    assert (layers.unpacked(layer) / "lib/python3.7/site-packages/six.py").is_file()


def test_a_python_package_with_another_hash_is_refused_and_nothing_is_cached(cache):
    assert "not what the lock file names" in refusal(layers.archive, layers.locked("tiny", only_six([WRONG])))
    assert [path for path in cache.glob("layers/*") if path.is_dir()] == []


def test_a_conda_package_with_another_hash_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("RATTLER_CACHE_DIR", str(tmp_path))
    file = next(file for file in Lock.shipped("tools").conda if "/_openmp_mutex-" in file)
    said = refusal(layers.archive, layers.locked("tiny", Lock(wants=Wants(), conda={file: WRONG})))
    assert "not what the lock file names" in said
    assert "internet" not in said
