"""What a host holds of a run: shipped files, their manifests, its history and its results.

The laptop sends these modules as text too (tfherd/_transport/calls.py), so that a host needs only the
tools layer. Those that it calls import only the standard library, _tfherd_shared and each other.
"""

from pathlib import Path

OWN = ".tfherd"  # in a run's folder: manifests, locks, the history and receipts


def own_file(run: Path, name: str) -> Path:
    return run / OWN / name
