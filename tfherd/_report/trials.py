"""A sweep's trials, in words for the terminal."""

from _tfherd_shared.records import SweepRecord, Trial
from tfherd._base import wording


def described(sweep: SweepRecord, trial: Trial) -> str:
    """As in `lr-trial-003, with val_accuracy 0.971: args.lr=0.01`."""
    score = "" if trial["score"] is None else f", with {sweep['metric']} {trial['score']:.6g}"
    settings = " ".join(
        f"{key}={f'{value:.6g}' if isinstance(value, float) else value}"
        for key, value in trial["settings"].items()
    )
    return wording.printable(f"{trial['name']}{score}: {settings}")
