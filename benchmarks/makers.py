"""Run the chip makers' tools on an export, by the very commands of its README.md."""

import os
import re
import shlex
import subprocess
import sys
from collections import Counter
from functools import cache
from pathlib import Path

from tfherd._base.paths import cache_dir

TOOLS = ("OpenVINO", "Vela", "TFLite Micro", "RKNN", "ONNX Runtime")

_SECTION = re.compile(
    r"^### ([^(:\n]+?)(?: \(.*?\))?: `pip install (.*?)`\n\n(?:```sh\n(.*?)```)?", re.M | re.S
)
_ERROR = re.compile(r"the largest error is (\S+) ")
_ON_THE_CPU = re.compile(
    r"operator: (\w+), ofm|\] \d+ +(?!\w+Operator)(\w+) +[A-Z\d]+ +CPU "
)  # Vela's, RKNN's
_ARENA = re.compile(r"Arena allocation total (\d+)")
_NO_NETWORK = ["unshare", "--map-root-user", "--net"]  # some of the tools send telemetry
_SECONDS = 900


def results(folder: Path) -> dict[str, str]:
    """In a few words for each tool. Its whole output is left in the folder."""
    found = {}
    for tool, packages, commands in _SECTION.findall((folder / "README.md").read_text()):
        programs = _installed(tool, packages)
        if not (programs and commands):
            found[tool] = "no file for it" if programs else "not to be had"
            continue
        done = subprocess.run(
            [*_NO_NETWORK, "timeout", str(_SECONDS), "sh", "-ec", commands],
            cwd=folder,
            env=os.environ | {"PATH": f"{programs}:{os.defpath}"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
        )
        (folder / f"{tool}.log").write_text(done.stdout)
        found[tool] = summary(done.returncode, done.stdout)
    return found


def summary(code: int, output: str) -> str:
    error = _ERROR.search(output)
    if code and not error:
        return "FAILS"
    words = [f"{'DIFFERS' if code else 'matches'} ({error[1]})" if error else "converts"]
    if on_the_cpu := Counter(map("".join, _ON_THE_CPU.findall(output))):
        words.append(f"CPU: {', '.join(f'{count} {name}' for name, count in on_the_cpu.items())}")
    if arena := _ARENA.search(output):
        words.append(f"{int(arena[1]) / 1000:,.0f} kB")
    return "; ".join(words)


@cache
def _installed(tool: str, packages: str) -> Path | None:
    """Each in an environment of its own, since their requirements conflict."""
    uv, folder = Path(sys.executable).with_name("uv"), cache_dir() / "makers" / tool.replace(" ", "-")
    wanted = [
        word for word in shlex.split(packages) if word != "--pre"
    ]  # uv takes one where there is no other
    for words in (
        ["venv", "--allow-existing", "--python=3.11", str(folder)],
        ["pip", "install", f"--python={folder}", "numpy", "pillow", *wanted],
    ):
        if subprocess.run([uv, "--quiet", *words]).returncode:
            return None
    return folder / "bin"
