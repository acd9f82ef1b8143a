"""The folders that flags name."""

from __future__ import annotations

from pathlib import Path

from trainer._base.errors import CannotTrain


def make_folder(given: str, flag: str) -> Path:
    folder = Path(given).absolute()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise CannotTrain(f"Cannot make the folder {folder} (--{flag}): {error.strerror}.") from None
    return folder
