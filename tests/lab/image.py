"""The programs and libraries of a bare host, copied from this machine."""

import re
import shutil
import subprocess
from pathlib import Path

_LOADER = "/lib64/ld-linux-x86-64.so.2"

# No Python, rsync or compressor: tfherd has to bring its own.
_PROGRAMS = """
    sh bash awk cmp diff find grep sed tar xargs
    [ base64 basename cat chmod cksum comm cp cut date dd df dirname du echo env expr false head hostname id
    kill ln ls mkdir mkfifo mktemp mv nice nohup nproc od printenv printf pwd readlink realpath rm rmdir seq
    sha256sum sleep sort stat stty sync tail tee test timeout touch tr true truncate tty uname uniq wc whoami
"""

# Every Linux has these, though none of the programs above may link to them.
_LIBRARIES = """
    libanl.so.1 libdl.so.2 libgcc_s.so.1 libm.so.6 libnsl.so.1 libnss_files.so.2 libpthread.so.0
    libresolv.so.2 librt.so.1 libstdc++.so.6 libutil.so.1
"""


def build(image: Path) -> None:
    shutil.rmtree(image, ignore_errors=True)
    (image / "usr/local/bin").mkdir(parents=True)
    libraries = {Path(_LOADER)}
    for name in _PROGRAMS.split():
        if program := shutil.which(name, path="/usr/bin:/bin"):
            _copy(Path(program), image / "usr/bin" / name)
            libraries |= _linked_by(program)
    system = next(library.parent for library in libraries if library.name == "libc.so.6")
    libraries |= {system / name for name in _LIBRARIES.split() if (system / name).exists()}
    for library in libraries:
        _copy(library, image / library.relative_to("/"))


def add(image: Path, program: str) -> None:
    """At the path that it has on this machine, with its libraries."""
    for file in {Path(program), *_linked_by(program)}:
        if not (target := image / file.relative_to("/")).exists():
            _copy(file, target)


def _linked_by(program: str) -> set[Path]:
    listing = subprocess.run([_LOADER, "--list", program], capture_output=True, text=True).stdout
    return {Path(path) for path in re.findall(r"=> (/\S+)", listing)}


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, target)
