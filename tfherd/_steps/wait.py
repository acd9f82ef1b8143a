"""`wait`: the command's exit code is the run's result."""

from tfherd._base.errors import UserError
from tfherd._context.step import Step
from tfherd._steps import watch


def conclude(step: Step) -> None:
    record = watch.record(step)
    if record["state"] != "succeeded" and not step.check_mode:
        cause = f"{record['fault']['cause']}. " if record["state"] == "failed" and record["fault"] else ""
        raise UserError(f"{step.job.name} did not succeed. {cause}`tfherd logs` shows its output.")
