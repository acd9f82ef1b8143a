"""launcher/scripts/install_layer.sh with launcher/_standalone/unpack.py, on this machine's tar."""

import hashlib
import io
import os
import random
import shutil
import tarfile

import pytest
import zstandard

from tests.tfherd import local
from tests.tfherd.builders import refusal, write
from tfherd._runtime import layers
from tfherd._transport.link import script, source_of

PIECE = 100_000
CONTENT = random.Random(1).randbytes(3_000_000)  # more than the pipes hold


def sha256(content):
    return hashlib.sha256(content).hexdigest()


@pytest.fixture(scope="module")
def archive():
    packed, member = io.BytesIO(), tarfile.TarInfo("file")
    member.size = len(CONTENT)
    with tarfile.open(fileobj=packed, mode="w") as tar:
        tar.addfile(member, io.BytesIO(CONTENT))
    return zstandard.compress(packed.getvalue())


@pytest.fixture
def install(tmp_path, archive):
    def run(content, tar=None, **variables):
        if tar:
            (write(tmp_path, {"bin/tar": f"#!/bin/sh\n{tar}\n"}) / "bin/tar").chmod(0o700)
        connection = local.LocalConnection(PATH=f"{tmp_path}/bin:{os.defpath}")
        usual = {
            "incoming": f"{tmp_path}/incoming",
            "layer": f"{tmp_path}/layers/new",
            "tools": str(layers.unpacked(layers.tools())),
            "program": source_of("unpack.py"),
            "sha256": sha256(archive),
            "piece_bytes": str(PIECE),
            "keep": "",
        }
        local.link(tmp_path, connection).tell(content, script("install_layer.sh"), **usual | variables)
        return (tmp_path / "layers/new/file").read_bytes()

    return run


def test_an_archive_is_unpacked_and_kept_in_pieces(install, archive, tmp_path):
    assert install(archive, keep=f"{tmp_path}/kept") == CONTENT
    count = len(list(tmp_path.glob("kept.*")))
    assert b"".join((tmp_path / f"kept.{number}").read_bytes() for number in range(count)) == archive


def test_a_tar_that_knows_only_the_basic_options_will_do(install, archive):
    assert install(archive, tar=f'[ "$1" = -xf ] && exec {shutil.which("tar")} "$@"') == CONTENT


@pytest.mark.parametrize("damage", [lambda whole: whole[:-9], lambda whole: b"x" + whole[1:]])
def test_a_damaged_archive_leaves_nothing(install, archive, tmp_path, damage):
    assert "checksum mismatch" in refusal(install, damage(archive))
    assert not list(tmp_path.glob("*/*"))


def test_a_piece_with_another_hash_never_reaches_tar_and_none_may_be_missing(install, archive, tmp_path):
    pieces = [sha256(archive[start : start + PIECE]) for start in range(0, len(archive), PIECE)]
    spy = f'[ "$1" = -xf ] && cat >"{tmp_path}/seen"'
    assert "checksum mismatch" in refusal(install, archive, spy, pieces=" ".join([*pieces[:2], "other"]))
    assert 0 < (tmp_path / "seen").stat().st_size < 2 * PIECE + tarfile.RECORDSIZE
    (tmp_path / "bin/tar").unlink()
    assert "checksum mismatch" in refusal(install, archive[: 3 * PIECE], pieces=" ".join(pieces))
    assert install(archive, pieces=" ".join(pieces)) == CONTENT


def test_a_tar_that_gives_up_is_heard(install, archive, tmp_path):
    said = refusal(install, archive, tar="echo No space left on device >&2; exit 2")
    assert "Free some space" in said
    assert not (tmp_path / "layers/new").exists()
