"""A job's requirements file, resolved on the laptop into what its runtime lacks."""

import hashlib
import os
import re
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from _tfherd_shared.content import sha256_of
from tfherd._base import events
from tfherd._base.cache import cached
from tfherd._base.errors import UserError
from tfherd._base.paths import shown
from tfherd._runtime import install
from tfherd._runtime.catalog import RUNTIMES
from tfherd._runtime.install import PackagesRefused
from tfherd._runtime.lock import Lock

_LARGEST_FILE = 1_000_000
_TENSORFLOWS = (
    "tensorflow",
    "tensorflow-gpu",
    "tensorflow-cpu",
    "intel-tensorflow",
    "tf-nightly",
    "tf-nightly-gpu",
)
_WITHOUT_WHEELS = ("gast",)  # in the version that 1.14 needs
_INCLUDE = re.compile(r"(?:-r|-c|--requirement|--constraint)[ =]*(.+)")
_SOURCE = re.compile(rb"-[if]|--(extra-)?index-url|--find-links")
_LOCAL = re.compile(r"(?:-e|--editable|[^-@:][^@:]*@)?[ =]*([./].*|[^-@:][^@:]*\.(?:whl|tar\.gz|zip))")
_FILE_URL = re.compile(r"(?:[^-@][^@]*@ *)?file:(?://(?:localhost)?)?([^#;\s]+)")
_MALFORMED = re.compile(r"^error: (Couldn't parse|Unexpected)", re.MULTILINE)


@dataclass(frozen=True)
class Resolved:
    """Exact versions with hashes, in pip's format."""

    text: str
    source: Path
    python: str

    def install(self, prefix: Path) -> None:
        try:
            install.from_text(self.text, self.python, prefix, self.source.parent)
        except PackagesRefused as refusal:
            raise _explained(refusal, self.source, self.python) from None
        for wheel in prefix.glob("lib/*/site-packages/*.dist-info/WHEEL"):
            if re.search(r"^Tag: .*-linux_", wheel.read_text(), re.MULTILINE):
                raise UserError(
                    f"{shown(self.source)}: {wheel.parent.stem} has no wheel for Python {self.python} on "
                    "Linux, and what this machine compiles may not load on the hosts. "
                    "Choose a version with one."
                )


def digest(path: Path) -> str:
    """Of what it asks for, with the files that it names. Comments and line ends do not count."""
    return hashlib.sha256(b"\n".join(_contents(path, ()))).hexdigest()[:16]


def resolve(path: Path, runtime: str) -> Resolved:
    """Once for each content, so that a later deploy needs no internet and gets the same versions."""
    lock = Lock.shipped(runtime)

    def build(folder: Path) -> None:
        events.say("Runtime", f"Resolving {shown(path)} for Python {lock.wants.python}")
        (folder / "resolved.txt").write_text(_additions(_compiled(path, runtime, lock), path, lock))

    folder = cached(f"requirements/{digest(path)}-{lock.digest()[:16]}", build)
    return Resolved((folder / "resolved.txt").read_text(), path, lock.wants.python)


def _contents(path: Path, including: tuple[Path, ...]) -> Iterator[bytes]:
    if not path.is_file() or path.stat().st_size > _LARGEST_FILE or path.resolve() in including:
        raise UserError(
            f"requirements: {shown(path)} is missing, over 1 MB, or includes itself. "
            "Name a pip requirements file, relative to the file that names it."
        )
    content = path.read_bytes()
    # PowerShell saves `pip freeze >` as UTF-16.
    text = content.decode("utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig", "replace")
    for line in filter(None, (re.sub(r"(^|\s)#.*", "", line).strip() for line in text.splitlines())):
        yield line.encode()
        if (included := _INCLUDE.fullmatch(line)) and "://" not in line:
            yield from _contents(path.parent / included[1], (*including, path.resolve()))
        elif local := _LOCAL.fullmatch(line):
            yield _package_digest(path, local[1], "Name one, or put the package in the job's code.")
        elif url := _FILE_URL.match(line):
            cure = "If pip freeze wrote this line under conda, use `pip list --format=freeze` instead."
            yield _package_digest(path, unquote(url[1]), f"Name one. {cure}")


def _package_digest(path: Path, name: str, cure: str) -> bytes:
    package = path.parent / os.path.expandvars(name)
    if not package.is_file():
        raise UserError(f"{shown(path)}: {name} is no wheel or source archive. {cure}")
    return bytes.fromhex(sha256_of(package))


def _compiled(path: Path, runtime: str, lock: Lock) -> str:
    """With the runtime's own versions if that can be done, and with wheels alone if that can."""
    version = RUNTIMES[runtime].tensorflow
    fixed = [*(f"{name}=={version}" for name in _TENSORFLOWS), *RUNTIMES[runtime].must_hold]
    tensorflow = next(pin for pin in lock.pypi if _name(pin) in _TENSORFLOWS)
    wheels = ["--only-binary=:all:", *(f"--no-binary={name}" for name in _WITHOUT_WHEELS)]
    tries = [([*fixed, *lock.pypi], wheels), (fixed, wheels), ([*fixed, *lock.pypi], []), (fixed, [])]
    names_sources = any(_SOURCE.match(line) for line in _contents(path, ()))
    sources = ["--emit-index-url", "--emit-find-links"] if names_sources else []
    with tempfile.TemporaryDirectory() as scratch:
        limits, result = Path(scratch, "limits.txt"), Path(scratch, "result.txt")
        for constraints, flags in tries:
            limits.write_text("\n".join(constraints))
            result.write_text("\n".join(lock.pypi))  # uv prefers the versions that it finds there
            arguments = [
                *("compile", path.name, "-", f"--constraints={limits.as_uri()}", f"--output-file={result}"),
                *(
                    "--generate-hashes",
                    "--no-annotate",
                    "--no-header",
                ),
            ]
            try:
                return install.run_uv(
                    [*arguments, *flags, *sources], lock.wants.python, tensorflow, path.parent
                )
            except PackagesRefused as refusal:
                last = refusal
                if not re.search("No solution|Failed to build", refusal.said):
                    break
    raise _explained(last, path, lock.wants.python, runtime)


def _additions(compiled: str, path: Path, lock: Lock) -> str:
    ours = {_name(pin): pin for pin in lock.pypi}
    kept = []
    for line in compiled.replace("\\\n", " ").splitlines():
        name = _name(line)
        if name in _TENSORFLOWS and re.match(r"\S+ @", line):
            raise UserError(f"{shown(path)}: {name} would replace the runtime's TensorFlow. Remove it.")
        if line.strip() and name not in _TENSORFLOWS and line.split()[0] not in lock.pypi:
            kept.append(line)
            if name in ours:
                events.warn(
                    f"{shown(path)}: {line.split()[0]} takes the place of the runtime's {ours[name]}."
                )
    return "\n".join(kept)


def _name(requirement: str) -> str:
    return re.split(r"[=\s\[]", requirement)[0]


def _explained(refusal: PackagesRefused, path: Path, python: str, runtime: str | None = None) -> UserError:
    if _MALFORMED.search(refusal.said):
        return UserError(
            f"{shown(path)}: it is not in pip's format.\n{refusal.said.strip()}\n"
            "Write one requirement on each line, such as Keras==2.2.4."
        )
    said = " ".join(refusal.said.split())
    if runtime and "No solution" in said and re.search(rf"\b({'|'.join(_TENSORFLOWS)})[=<>~!]", said):
        cure = (
            f"The runtime {runtime} has TensorFlow {RUNTIMES[runtime].tensorflow}, which cannot be replaced. "
            "Remove or loosen what conflicts with it, or choose another runtime."
        )
    elif re.search("No solution|Failed to build|not compatible|parse", said):
        cure = f"Correct it, or choose a version that has a wheel for Python {python} on Linux."
    else:
        return UserError(f"{shown(path)}: {refusal}")
    cause = re.sub(r"^.*?(?=Because|Failed to)", "", said).partition(" [stdout]")[0]
    cause = re.split(r" \[stderr\]| hint:", cause)[0][-600:]
    return UserError(f"{shown(path)}: it cannot be had for the hosts' Python {python}. {cause}\n{cure}")
