"""Layers: the archives that hosts unpack once and all their jobs share."""

import hashlib
import json
import shutil
import tarfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import zstandard

from _tfherd_shared import content
from tfherd._base import cache_manifest, events, wording
from tfherd._base.cache import cached, write_whole
from tfherd._base.errors import UserError
from tfherd._base.paths import COLLECTION, SHARED, cache_dir
from tfherd._runtime import guard, requirements
from tfherd._runtime.catalog import RUNTIMES, layer_name
from tfherd._runtime.install import conda_part, install, site_packages
from tfherd._runtime.lock import Lock

# Raise this when the same lock would give different files, so that caches and hosts get the new ones.
_RECIPE = 1
_MEGABYTES_ON_A_HOST = {
    "tools": 150,
    "tfherd": 3,
    "optuna": 100,
    "export": 45,
    "python3.11": 250,
    "tf1.14": 1900,
    "tf1.14-cuda": 1600,
    "tf2.15": 2100,
    "tf2.15-cuda": 4100,
}
_EXPANSION = 5  # of Python packages, from their archive
PIECE_BYTES = 8_000_000  # in which hosts pass an archive on
MTIME = 1_600_000_000  # of every file in an archive
_HOST_LIBRARIES = "host-libraries.json"
_HOST_PACKAGES = (COLLECTION / "launcher", COLLECTION / "trainer", SHARED)


@dataclass(frozen=True)
class Layer:
    name: str
    version: str
    lock: Lock | None  # None for our own launcher and trainer, and for a job's requirements
    compressed: bool = True
    required: requirements.Resolved | None = None

    @property
    def id(self) -> str:
        return f"{self.name}-{self.version}"


@dataclass(frozen=True)
class Archive:
    path: Path
    sha256: str

    def hashes_of_pieces(self) -> list[str]:
        with self.path.open("rb") as file:
            return [hashlib.sha256(piece).hexdigest() for piece in iter(lambda: file.read(PIECE_BYTES), b"")]


@dataclass(frozen=True)
class Layers:
    """What one job's hosts may need."""

    tools: Layer
    tfherd: Layer
    runtime: Layer
    cuda: Layer | None  # wheels for a plain Python bring their own

    @classmethod
    def of(cls, runtime: str) -> "Layers":
        cuda = _shipped(f"{runtime}-cuda") if runtime in RUNTIMES else None
        return cls(tools(), _own_code(), _shipped(layer_name(runtime)), cuda)


def locked(name: str, lock: Lock, compressed: bool = True) -> Layer:
    version = hashlib.sha256(f"{_RECIPE} {lock.digest()}".encode()).hexdigest()[:16]
    return Layer(name, version, lock, compressed)


@cache
def tools() -> Layer:
    """Python, supervisord, rsync and zstd. Not compressed: a bare host has only tar."""
    return locked("tools", Lock.shipped("tools"), compressed=False)


def rsync() -> Layer:
    """Just enough for a bare host to take the other layers from its neighbour."""
    return locked("rsync", Lock.shipped("rsync"), compressed=False)


def optuna() -> Layer:
    """For the tools Python on the host of a sweep's keeper."""
    return _shipped("optuna")


def export() -> Layer:
    """For TensorFlow 1.14's Python, on a host that exports to ONNX or with --decode."""
    return _shipped("export")


def of_requirements(path: Path, runtime: str) -> Layer:
    resolved = requirements.resolve(path, runtime)
    made_of = (_RECIPE, resolved.python, Lock.shipped("desktop").digest(), resolved.text)
    version = hashlib.sha256(repr(made_of).encode()).hexdigest()[:16]
    return Layer("requirements", version, None, required=resolved)


def host_libraries(layer: Layer) -> dict[str, list[str]]:
    """By package of a job's requirements, those that it needs and that the layer does not hold."""
    return dict(json.loads(archive(layer).path.with_name(_HOST_LIBRARIES).read_bytes()))


def _shipped(name: str) -> Layer:
    return locked(name, Lock.shipped(name))


def _own_files() -> dict[Path, Path]:
    """By their paths in the layer."""
    return {
        file.relative_to(package.parent): file
        for package in _HOST_PACKAGES
        for file in sorted(package.rglob("*"))
        if file.suffix in (".py", ".json", ".c", ".pth") or file.name == "common.sh"
    }


def _own_code() -> Layer:
    digest = hashlib.sha256()
    for name, file in _own_files().items():
        digest.update(f"{name}\0".encode() + file.read_bytes() + b"\0")
    return Layer("tfherd", digest.hexdigest()[:16], None)


def archive(layer: Layer) -> Archive:
    """The layer's archive in the cache, built if it is not there."""
    folder = cached(f"layers/{layer.id}", lambda folder: _build(layer, folder), _by_its_own_hash)
    return Archive(folder / "archive", (folder / "sha256").read_text())


def _by_its_own_hash(folder: Path) -> cache_manifest.Files:
    """The host that gets the archive checks that hash."""
    lost = {"archive": ("", 0, 0), "sha256": ("", 0, 0)}
    noted = folder / "sha256"
    return lost | cache_manifest.of_folder(folder, {"archive": noted.read_text()} if noted.exists() else None)


def doubt(layer: Layer) -> None:
    """Have its archive read again before it is next used."""
    entry = cache_dir() / "layers" / layer.id
    listed = {name: (file[0], 0, 0) for name, file in (cache_manifest.read(entry) or {}).items()}
    if listed:
        write_whole(cache_manifest.path_of(entry), cache_manifest.encoded(listed))


def manifest(layer: Layer) -> dict[str, tuple[str, int]]:
    """Each file's content and size, as launcher/_store/layers.py checks them."""
    packed = archive(layer)

    def read(folder: Path) -> None:
        listed: dict[str, tuple[str, int]] = {}
        with events.bar(f"Reading {layer.name}"), _opened(layer) as tar:
            for member in (each for each in tar if "__pycache__" not in each.name.split("/")):
                if member.issym():
                    listed[member.name] = (content.LINK + member.linkname, -1)
                elif member.islnk():
                    listed[member.name] = listed[member.linkname]
                elif file := tar.extractfile(member):
                    sha256 = hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
                    listed[member.name] = (content.of_a_file(sha256, bool(member.mode & 0o100)), member.size)
        (folder / "files.json").write_text(json.dumps(listed))

    return dict(json.loads((cached(f"manifests/{packed.sha256[:16]}", read) / "files.json").read_bytes()))


@contextmanager
def _opened(layer: Layer) -> Iterator[tarfile.TarFile]:
    with archive(layer).path.open("rb") as file:
        stream = zstandard.ZstdDecompressor().stream_reader(file) if layer.compressed else file
        with tarfile.open(fileobj=stream, mode="r|", bufsize=1 << 16) as tar:
            yield tar


def is_built(layer: Layer) -> bool:
    return (cache_dir() / "layers" / layer.id).exists()


def room_needed(layer: Layer) -> int:
    """Bytes on a host while it is unpacked beside its archive. Known before the layer is built."""
    if layer.required:
        return _EXPANSION * archive(layer).path.stat().st_size if is_built(layer) else 0
    return 1_000_000 * _MEGABYTES_ON_A_HOST[layer.name]


def damaged(layer: Layer) -> UserError:
    return UserError(
        f"The {layer.name} layer did not arrive as it was built, so it was not installed. Deploy again: "
        f"{cache_dir() / 'layers' / layer.id} is then checked, and built anew if it is damaged."
    )


def unpacked(layer: Layer) -> Path:
    """The layer's files, to run on this machine."""

    def unpack(folder: Path) -> None:
        with _opened(layer) as tar:
            tar.extraction_filter = getattr(tarfile, "tar_filter", None)  # Debian 12's Python has none
            tar.extractall(folder)

    return cached(f"unpacked/{layer.id}", unpack, adopt=lambda folder: None)


def _build(layer: Layer, folder: Path) -> None:
    began = time.monotonic()
    tree, packed = folder / "tree", folder / "archive"
    if layer.lock:
        events.say("Runtime", f"Building {layer.name} (once; it stays in {cache_dir()})")
        install(layer.lock, tree, f"Building {layer.name}")
    elif layer.required:
        with events.bar("Installing the requirements"):
            layer.required.install(tree)
        _add_libraries(tree / f"lib/python{layer.required.python}/site-packages", folder / _HOST_LIBRARIES)
        _point_to_the_shim(tree)
    else:
        for name, file in _own_files().items():
            (tree / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, tree / name)
        shutil.copyfile(guard.built(), tree / guard.LIBRARY)
        _point_to_the_shim(tree)
    with events.bar(f"Packing {layer.name}") as update:
        _pack(tree, packed, layer.compressed, update)
    shutil.rmtree(tree)
    (folder / "sha256").write_text(content.sha256_of(packed))
    if layer.lock:
        took = wording.duration(time.monotonic() - began)
        events.say("Runtime", f"Built {layer.name}: {wording.size(packed.stat().st_size)} in {took}")


def _add_libraries(site: Path, still_lacking: Path) -> None:
    from tfherd._runtime import libraries  # here, so that commands that build nothing start sooner

    lacking = libraries.complete(site, lambda: conda_part(Lock.shipped("desktop")) / "lib")
    still_lacking.write_text(json.dumps(lacking))


def _point_to_the_shim(tree: Path) -> None:
    """For when this layer is a script's PYTHONUSERBASE."""
    for runtime in RUNTIMES:
        site = site_packages(Lock.shipped(runtime), tree)
        site.mkdir(parents=True, exist_ok=True)
        shutil.copy(COLLECTION / "launcher/shim/tfherd-shim.pth", site)


def _pack(tree: Path, packed: Path, compressed: bool, update: events.Progress) -> None:
    total = sum(path.lstat().st_size for path in tree.rglob("*"))
    done = 0

    def anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
        nonlocal done
        update(done, total, wording.size(done))
        done += member.size
        member.uid, member.gid, member.uname, member.gname, member.mtime = 0, 0, "", "", MTIME
        return member

    with packed.open("wb") as file:
        compressor = zstandard.ZstdCompressor(level=3, threads=-1)
        with (
            compressor.stream_writer(file) if compressed else nullcontext(file) as stream,
            tarfile.open(fileobj=stream, mode="w|", format=tarfile.GNU_FORMAT, bufsize=1 << 16) as tar,
        ):
            for path in sorted(tree.iterdir()):
                tar.add(path, path.name, filter=anonymous)
