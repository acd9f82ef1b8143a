"""`tfherd prepare voc`."""

from pathlib import Path

from tfherd._data import box_set, splits, voc_sources
from tfherd._data.orientation import Exif


def prepare(
    source: Path,
    out: Path,
    size: int,
    shares: splits.Shares,
    xml_folder: Path | None = None,
    in_parallel: bool = True,
    _encoding: str = "",
    _exif: Exif = Exif.AUTO,
) -> None:
    found = voc_sources.find(source, xml_folder, out, _encoding)
    box_set.write(source, found, out, box_set.Settings(size, shares, _exif, in_parallel))
