"""A job's requirements file, resolved on the laptop into what its runtime lacks."""

import hashlib
import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from urllib.parse import unquote

from _tfherd_shared.content import sha256_of
from tfherd._base import events
from tfherd._base.cache import cached
from tfherd._base.errors import UserError
from tfherd._base.paths import shown
from tfherd._runtime import install, source_builds
from tfherd._runtime.catalog import RUNTIMES, Version, layer_name
from tfherd._runtime.install import PackagesRefused, Target
from tfherd._runtime.lock import PYPI_PLATFORM, Lock

# Wheels for the oldest hosts come first. Newer releases, as of PyTorch, have none.
_GLIBC = {PYPI_PLATFORM: (2, 17), "x86_64-manylinux_2_28": (2, 28)}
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
_NO_WHEEL = re.compile(r"Wheels are required for `([^`]+)`")
_MALFORMED = re.compile(r"^error: (Couldn't parse|Unexpected)", re.MULTILINE)


@dataclass(frozen=True)
class Resolved:
    """Exact versions with hashes, in pip's format."""

    text: str
    source: Path
    python: str
    runtime: str = "tf1.14"

    @property
    def platform(self) -> str:
        return next((each for each in _GLIBC if self.text.startswith(f"# {each}\n")), PYPI_PLATFORM)

    @property
    def glibc(self) -> Version:
        """The oldest that its wheels are made for."""
        return _GLIBC[self.platform]

    def install(self, prefix: Path) -> None:
        def into_prefix(target: Target) -> None:
            install.from_text(self.text, self.python, prefix, self.source.parent, target)

        target = Target(self.platform, source_builds.python_for(Lock.shipped(layer_name(self.runtime))))
        try:
            source_builds.with_either_setuptools(into_prefix, target, self.python)
        except PackagesRefused as refusal:
            raise _explained(refusal, self.source, self.python) from None
        for wheel in prefix.glob("lib/*/site-packages/*.dist-info/WHEEL"):
            is_compiled = re.search(r"\.so[.,]", wheel.with_name("RECORD").read_text())
            is_native = re.search(r"^Tag: .*-(linux|macosx)_", wheel.read_text(), re.MULTILINE)
            # By uv's notes, as PyTorch's wheels for any Linux bear that tag too.
            is_made_here = any(
                wheel.with_name(name).exists() for name in ("uv_build.json", "direct_url.json")
            )
            if is_compiled and is_native and is_made_here:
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
    lock = Lock.shipped(layer_name(runtime))
    if any(re.match(rb"pkg[-_]resources\b", line, re.IGNORECASE) for line in _contents(path, ())):
        note = "pkg-resources is passed over. It is no package; Ubuntu's pip freeze lists it by mistake."
        events.say("Runtime", f"{shown(path)}: {note}")

    def build(folder: Path) -> None:
        events.say("Runtime", f"Resolving {shown(path)} for Python {lock.wants.python}")
        compiled, platform = _compiled(path, runtime, lock)
        heading = "" if platform == PYPI_PLATFORM else f"# {platform}\n"
        (folder / "resolved.txt").write_text(heading + _additions(compiled, path, lock))

    folder = cached(f"requirements/{digest(path)}-{_packages_of(lock)}", build)
    return Resolved((folder / "resolved.txt").read_text(), path, lock.wants.python, runtime)


def _packages_of(lock: Lock) -> str:
    """How they are patched has no bearing on what is resolved."""
    return lock.model_copy(update={"wants": lock.wants.model_copy(update={"first_libm": []})}).digest()[:16]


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
            yield _package_digest(
                path, local[1], "Give the path of one, or put the package in the job's code."
            )
        elif url := _FILE_URL.match(line):
            cure = "If pip freeze wrote this line under conda, use `pip list --format=freeze` instead."
            yield _package_digest(path, unquote(url[1]), f"Give the path of one. {cure}")


def _package_digest(path: Path, name: str, cure: str) -> bytes:
    package = path.parent / os.path.expandvars(name)
    if not package.is_file():
        raise UserError(f"{shown(path)}: {name} is no wheel or source archive. {cure}")
    return bytes.fromhex(sha256_of(package))


def _compiled(path: Path, runtime: str, lock: Lock) -> tuple[str, str]:
    """With the runtime's own versions if that can be done, and with wheels alone if that can.

    Also returns the platform of the wheels.
    """
    fixed = []
    if known := RUNTIMES.get(runtime):
        fixed = [*(f"{name}=={known.tensorflow}" for name in _TENSORFLOWS), *known.must_hold]
    all_limits = [[*fixed, *lock.pypi], fixed] if lock.pypi else [fixed]
    for wheels_only, platform in [*((True, each) for each in _GLIBC), (False, PYPI_PLATFORM)]:
        builder = None if wheels_only else source_builds.python_for(lock)
        if not (wheels_only or builder):
            _refuse_source_only(path, lock, fixed)
            break
        for limits in all_limits:
            attempt = partial(_compile, path, lock, limits, wheels_only, ())
            target = Target(platform, builder)
            try:
                return source_builds.with_either_setuptools(attempt, target, lock.wants.python), platform
            except PackagesRefused as refusal:
                last = refusal
                if not re.search("No solution|Failed to build|is disabled", refusal.said):
                    raise _explained(last, path, lock.wants.python, runtime) from None
    raise _explained(last, path, lock.wants.python, runtime)


def _compile(
    path: Path, lock: Lock, limits: list[str], wheels_only: bool, without: Sequence[str], target: Target
) -> str:
    flags = ["--generate-hashes", "--no-annotate", "--no-header"]
    if wheels_only:
        flags += ["--only-binary=:all:", *(f"--no-binary={name}" for name in _WITHOUT_WHEELS)]
    if any(_SOURCE.match(line) for line in _contents(path, ())):
        flags += ["--emit-index-url", "--emit-find-links"]
    with tempfile.TemporaryDirectory() as scratch:
        for flag, lines in {"constraints": limits, "excludes": ["pkg-resources", *without]}.items():
            Path(scratch, flag).write_text("\n".join(lines))
            flags.append(f"--{flag}={Path(scratch, flag).as_uri()}")
        result = Path(scratch, "result.txt")
        result.write_text("\n".join(lock.pypi))  # uv prefers the versions that it finds there
        tensorflow = next((pin for pin in lock.pypi if _name(pin) in _TENSORFLOWS), "")
        arguments = ["compile", path.name, "-", f"--output-file={result}", *flags]
        return install.run_uv(arguments, lock.wants.python, tensorflow, path.parent, target)


def _refuse_source_only(path: Path, lock: Lock, limits: list[str]) -> None:
    """uv names one at a time. Returns if the trouble is another."""
    names: list[str] = []
    while True:
        try:
            _compile(path, lock, limits, True, names, Target())
            break
        except PackagesRefused as refusal:
            if not (new := set(_NO_WHEEL.findall(refusal.said)) - set(names)):
                break
            names += sorted(new)
    if names:
        raise UserError(
            f"{shown(path)}: there is no wheel of {', '.join(names)} as pinned, and only the hosts' Python "
            f"{lock.wants.python} can build one, which this machine cannot run. Remove the pin, choose a "
            "version that has a wheel, or deploy from an x86-64 Linux machine."
        )


def _additions(compiled: str, path: Path, lock: Lock) -> str:
    ours = {_name(pin): pin for pin in lock.pypi}
    supplied = _TENSORFLOWS if ours.keys() & _TENSORFLOWS else ()
    kept, replacing = [], []
    for line in compiled.replace("\\\n", " ").splitlines():
        name = _name(line)
        if name in supplied and re.match(r"\S+ @", line):
            raise UserError(f"{shown(path)}: {name} would replace the runtime's TensorFlow. Remove it.")
        if line.strip() and name not in supplied and line.split()[0] not in lock.pypi:
            kept.append(line)
            replacing += [line.split()[0]] * (name in ours)
    if replacing:
        replaced = ", ".join(ours[_name(pin)] for pin in replacing)
        take = "take" if replacing[1:] else "takes"
        events.warn(f"{shown(path)}: {', '.join(replacing)} {take} the place of the runtime's {replaced}.")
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
    if (
        runtime in RUNTIMES
        and "No solution" in said
        and re.search(rf"\b({'|'.join(_TENSORFLOWS)})[=<>~!]", said)
    ):
        cure = (
            f"The runtime {runtime} has TensorFlow {RUNTIMES[runtime].tensorflow}, which cannot be replaced. "
            "Remove or loosen what conflicts with it, or choose another runtime."
        )
    elif "Failed to build" in said:
        cure = (
            f"Choose a version that has a wheel for Python {python} on Linux. "
            "A source package is built only if it needs no compiler."
        )
    elif re.search("No solution|not compatible|parse", said):
        cure = f"Correct that requirement, or choose a version that has a wheel for Python {python} on Linux."
    else:
        return UserError(f"{shown(path)}: {refusal}")
    cause = re.sub(r"^.*?(?=Because|Failed to)", "", said).partition(" [stdout]")[0]
    cause = re.split(r" \[stderr\]| hint:", cause)[0][-600:]
    return UserError(
        f"{shown(path)}: these requirements cannot be installed for the hosts' Python {python}. {cause}\n"
        f"{cure}"
    )
