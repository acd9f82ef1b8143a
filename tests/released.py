"""An earlier release of tfherd, from this repository's history, run with the packages that are installed."""

import io
import subprocess
import sys
import tarfile
from pathlib import Path

from tfherd._base.cache import cached

FORMAT_1 = "cc6ffb7"
_ROOT = Path(__file__).parents[1]


def is_there(commit: str) -> bool:
    asking = ["git", "cat-file", "-e", f"{commit}^{{commit}}"]
    return subprocess.run(asking, cwd=_ROOT, capture_output=True).returncode == 0


def program(commit: str) -> list[str]:
    def check_out(folder: Path) -> None:
        archive = subprocess.run(["git", "archive", commit], cwd=_ROOT, capture_output=True, check=True)
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as tar:
            tar.extraction_filter = getattr(tarfile, "tar_filter", None)
            tar.extractall(folder)

    folder = cached(f"releases/{commit}", check_out)
    return ["env", f"PYTHONPATH={folder}/.editable", sys.executable, "-Pm", "tfherd"]
