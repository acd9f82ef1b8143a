"""An earlier release of tfherd, from this repository's history, run with the packages that are installed."""

import io
import subprocess
import sys
import tarfile
from pathlib import Path

from tfherd._base.cache import cached

FORMAT_1 = "cc6ffb7"
FLAT_LAYOUT = "ee33ba3"  # the last with most modules at the top of their packages
_ROOT = Path(__file__).parents[1]


def is_there(commit: str) -> bool:
    asking = ["git", "cat-file", "-e", f"{commit}^{{commit}}"]
    return subprocess.run(asking, cwd=_ROOT, capture_output=True).returncode == 0


def program(commit: str) -> list[str]:
    return ["env", f"PYTHONPATH={checkout(commit)}/.editable", sys.executable, "-Pm", "tfherd"]


def checkout(commit: str) -> Path:
    def unpack(folder: Path) -> None:
        archive = subprocess.run(["git", "archive", commit], cwd=_ROOT, capture_output=True, check=True)
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as tar:
            tar.extraction_filter = getattr(tarfile, "tar_filter", None)
            tar.extractall(folder)

    return cached(f"releases/{commit}", unpack)
