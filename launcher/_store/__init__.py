"""What a host holds of a run: shipped files, their manifests, its history and its results.

The laptop sends these modules as text too (tfherd/transport/_calls.py), so that a host needs only the
tools layer. Those that it calls import the standard library, each other, claims.py and run_folder.py.
"""

from pathlib import Path

FORMAT = 2
OWN = ".tfherd"  # in a run's folder: manifests, locks, the history and receipts


def own_file(run: Path, name: str) -> Path:
    return run / OWN / name
