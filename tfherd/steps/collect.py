"""Bring home the chief's model folder, every task's log and run.json."""

import textwrap

from tfherd import describe, events, wording
from tfherd.errors import UserError
from tfherd.facts import Document
from tfherd.paths import shown
from tfherd.steps import watch
from tfherd.steps.context import HostStep, Step
from tfherd.transport import folders

# What TensorFlow writes before it renames. The list of checkpoints travels apart: see `fetch`.
_UNFINISHED = ["*.tempstate*", "checkpoint.tmp*", "*.meta.tmp*", "*_temp_" + "?" * 32, "/model/checkpoint"]
_LAST_LINES = 15


def prepare(step: Step) -> bool:
    if step.check_mode:
        events.say("Collect", f"Would bring the results to {shown(step.results.folder)}/")
        return False
    if aside := step.results.claim(watch.record(step)["id"]):
        events.say("Collect", f"Moved the results of an earlier run to {shown(aside)}/")
    return aside is not None


def fetch(step: HostStep) -> bool:
    if step.check_mode:
        return False
    tasks = [task["name"] for task in watch.record(step)["tasks"] if task["host"] == step.host]
    names = [f"logs/{name}.log{older}" for name in tasks for older in ("", ".1")]
    if step.is_chief:
        names += ["model", "logs/keeper.log"]
    if not names or not step.reached(step.host):
        return False
    before = step.results.fingerprint(names)
    try:
        # Read before the copy and written after it, the list never names a checkpoint that is half here.
        checkpoints = step.is_chief and step.link.run('cat "$run/model/checkpoint" 2>/dev/null || true')
        with events.bar(f"results from {step.host}") as update:
            source, target = f"runs/{step.job.name}", step.results.folder
            folders.pull(step.link, source, names, _UNFINISHED, target, lambda share: update(share, 1, ""))
    except UserError as error:
        if step.is_chief:
            raise
        events.warn(f"The logs of {', '.join(tasks)} were not collected. {error}")
        return False
    if checkpoints:
        step.results.write_checkpoint_list(checkpoints)
    return step.results.fingerprint(names) != before


def conclude(step: Step) -> None:
    if step.check_mode:
        return
    record, results = watch.record(step), step.results
    results.write_record(record)
    folder = shown(results.folder)
    sizes = [size for size, _ in results.fingerprint(["."]).values()]
    events.say("Collect", f"{wording.counted(len(sizes), 'file')}, {wording.size(sum(sizes))}")
    deploying = step.notebook.has("decision")
    if deploying and record["state"] != "succeeded":
        events.say("Results", f"{folder}/: what there is so far")
        raise UserError(_failure(step, record))
    events.say("Done" if deploying else "Run", describe.headline(record))
    events.say("Results", f"{folder}/model/    checkpoints and TensorBoard events")
    events.say("", f"{folder}/logs/     each task's output")
    events.say("", f"{folder}/run.json  metrics, and how to repeat the run")


def _failure(step: Step, record: Document) -> str:
    fault, lines = record["fault"], [f"{describe.headline(record)}."]
    if not fault:
        return f"{lines[0]} Deploy again to resume."
    lines.append(f"{fault['cause']}.")
    if task := fault["task"]:
        last_words = step.results.last_words(task, _LAST_LINES) or "(it printed nothing)"
        lines += [f"The last lines of {shown(step.results.log(task))}:", textwrap.indent(last_words, "  | ")]
    return "\n".join(lines)
