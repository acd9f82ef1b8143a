"""`make lock`: resolve what each lock file wants into exact packages with hashes."""

import asyncio
import re
import sys
from pathlib import Path

import rattler
import yaml

from tfherd._runtime.install import run_uv
from tfherd._runtime.lock import CONDA_CHANNEL, CONDA_PLATFORM, Lock, Wants

# What the solver may assume of a host. An old glibc keeps the tools usable wherever TensorFlow is.
_HOST = {"__unix": "0", "__linux": "3.10", "__glibc": "2.17"}
_HEADER = "# Edit `wants`, then run `make lock`.\n"


def resolve_conda(wants: Wants) -> dict[str, str]:
    host = [
        rattler.GenericVirtualPackage(rattler.PackageName(name), rattler.Version(v), rattler.BuildString("0"))
        for name, v in _HOST.items()
    ]
    records = asyncio.run(
        rattler.solve(
            [CONDA_CHANNEL], wants.conda, platforms=[CONDA_PLATFORM, "noarch"], virtual_packages=host
        )
    )
    return dict(sorted((f"{r.subdir}/{r.file_name}", (r.sha256 or b"").hex()) for r in records))


def resolve_pypi(wants: Wants) -> dict[str, list[str]]:
    flags = ["--generate-hashes", "--no-annotate", "--no-header"]
    if not wants.pypi_dependencies:
        flags.append("--no-deps")
    if wants.wheels_only:
        flags.append("--only-binary=:all:")
    compiled = run_uv(["compile", "-", *flags], wants.python, "\n".join(wants.pypi))
    requirements = compiled.replace("\\\n", " ").splitlines()
    return {line.split()[0]: re.findall(r"sha256:(\w+)", line) for line in requirements}


def relock(path: Path) -> None:
    wants = Lock.read(path).wants
    lock = Lock(
        format=1,
        wants=wants,
        conda=resolve_conda(wants) if wants.conda else {},
        pypi=resolve_pypi(wants) if wants.pypi else {},
    )
    path.write_text(_HEADER + yaml.safe_dump(lock.model_dump(exclude_unset=True), sort_keys=False))


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        relock(Path(argument))
