"""`evaluate`: score a checkpoint on the chief's host."""

import tempfile
from pathlib import Path

from tfherd import describe_results, events, trainer_flags
from tfherd.cache import write_whole
from tfherd.errors import UserError
from tfherd.paths import shown
from tfherd.steps import trained
from tfherd.steps.context import HostStep
from tfherd.steps.errand import Errand


def evaluate(step: HostStep) -> bool:
    choice = trained.choose(step)
    try:
        split = step.arguments["split"] or trainer_flags.value(step.job.args, "split")
        flags = trainer_flags.checked({"mode": "testing", "split": split})
    except ValueError as error:
        raise UserError(str(error).replace("args.", "--", 1)) from None
    ships_data = trained.select_data(step, choice, [flags["split"]])
    if trained.only_checks(step):
        return False
    errand = Errand(step)
    if ships_data:
        flags["dataset_dir"] = errand.send("data")
    with tempfile.TemporaryDirectory() as scratch:
        out = errand.run(flags | trained.checkpoint_flag(step, errand, choice), Path(scratch))
        results = trained.results(step, choice, out / "evaluation.json")
        folder = step.results.folder / "evaluation"
        (folder / "confusion.png").unlink(missing_ok=True)  # not every evaluation draws one
        for picture in out.glob("*.png"):
            write_whole(folder / picture.name, picture.read_bytes())
    trained.deliver(step, results, folder / "evaluation.json", describe_results.evaluation(results))
    if (folder / "confusion.png").exists():
        events.say("", shown(folder / "confusion.png"))
    return True
