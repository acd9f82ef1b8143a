import tarfile

import pytest
import zstandard

from tfherd._runtime import layers

BLOCK = 4096


@pytest.mark.parametrize("name", ["tools", "tfherd", "runtime", "export"])
def test_the_room_asked_of_a_host_holds_the_archive_and_its_files_with_little_to_spare(name):
    layer = layers.export() if name == "export" else getattr(layers.Layers.of("tf1.14"), name)
    archive = layers.archive(layer).path
    with archive.open("rb") as file:
        stream = zstandard.ZstdDecompressor().stream_reader(file) if layer.compressed else file
        with tarfile.open(fileobj=stream, mode="r|") as tar:
            blocks = sum(member.isdir() or -(-member.size // BLOCK) for member in tar)
    used = archive.stat().st_size + BLOCK * blocks
    assert used <= layers.room_needed(layer) <= 1.2 * used + 1_000_000
