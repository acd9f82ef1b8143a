"""`evaluate`: score a checkpoint on the chief's host."""

import tempfile
from pathlib import Path

from tfherd._base import events
from tfherd._base.cache import write_whole
from tfherd._base.errors import InvalidKey, UserError
from tfherd._base.paths import shown
from tfherd._context.step import HostStep
from tfherd._job import trainer_flags
from tfherd._report import model_results
from tfherd._steps import _trained
from tfherd._steps._one_off import OneOff

_PICTURES = ("confusion.png", "mistakes.png")


def evaluate(step: HostStep) -> bool:
    choice = _trained.choose(step)
    try:
        split = step.options.split or trainer_flags.value(step.job.args, "split")
        flags = trainer_flags.checked({"mode": "testing", "split": split})
    except InvalidKey as error:
        raise UserError(f"--split: {error.problem}") from None
    examples = _trained.examples(step, choice)
    ships_data = _trained.select_data(step, choice, [flags["split"]])
    if _trained.only_checks(step):
        return False
    one_off = OneOff(step)
    flags |= _trained.examples_flag(one_off, examples)
    if ships_data:
        flags["dataset_dir"] = one_off.send("data")
    with tempfile.TemporaryDirectory() as scratch:
        out = one_off.run(flags | _trained.checkpoint_flag(step, one_off, choice), Path(scratch))
        results = _trained.results(step, choice, out / "evaluation.json")
        folder = step.results.folder / "evaluation"
        for name in _PICTURES:
            (folder / name).unlink(missing_ok=True)  # not every evaluation draws them
        for picture in out.glob("*.png"):
            write_whole(folder / picture.name, picture.read_bytes())
    _trained.deliver(step, results, folder / "evaluation.json", model_results.evaluation(results))
    for picture in filter(Path.exists, (folder / name for name in _PICTURES)):
        events.say("", shown(picture))
    return True
