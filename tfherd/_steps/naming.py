"""What a run's name stands for, by its record: a job, and for a sweep its best trial."""

from dataclasses import replace

from _tfherd_shared.records import Document, RunRecord
from tfherd._base import events
from tfherd._base.errors import UserError
from tfherd._context.step import Step
from tfherd._context.store import Field, Store
from tfherd._job import job_file
from tfherd._job.schema import Job
from tfherd._planning import whereabouts
from tfherd._report import trials as report
from tfherd._results import recorded_job
from tfherd._results.checkpoint_choice import names_a_keras_file
from tfherd._results.history.placing import OF_THE_KEEPER

OF_THE_RUN = ("best", "latest")  # checkpoints


class Named(Store):
    sweep = Field[RunRecord]()  # if its best trial was taken for it
    # What the host has of the run stands in for what the laptop lacks.
    shipped = Field[dict[str, str]]()  # the folders of its code and data, in tfherd_home
    requirements = Field[str]()  # their layer


def resolve(step: Step) -> dict[str, object]:
    """The hosts are to be looked at `again` if the job is another than they were asked about."""
    record = whereabouts.latest(step.all_facts()) or step.results.record()
    if step.needs.is_one_off and "job" in record:
        job = _for_a_one_off(step, record)
    elif "sweep" in record and step.options.task not in OF_THE_KEEPER and record["sweep"]["best"]:
        job = Job.model_validate({"name": _take_the_best(step, record)[0]})
    else:
        job = step.job
    if job is step.job:
        return {"again": False}
    step.revise(replace(step.request, job=job, is_by_name=True))
    step.state.layers.forget()
    for host in step.batch:
        step.state.host(host).facts.forget()
    return {"again": True}


def refuse_a_script(job: Job, place: str, command: str, checkpoint: str = "") -> None:
    if not (job.built_in or names_a_keras_file(checkpoint)):
        raise UserError(
            f"{place}: {command} is for the built-in trainer, and this job has a command. "
            "Use your script's own way to test, or name a Keras .h5 file with --checkpoint."
        )


def _for_a_one_off(step: Step, record: RunRecord) -> Job:
    name, swept = step.job.name, record["trial"]["settings"] if "trial" in record else {}
    if "sweep" in record and record["sweep"]["best"]:
        name, swept = _take_the_best(step, record)
    elif "sweep" in record and step.options.checkpoint in ("", *OF_THE_RUN):
        raise UserError(
            f"{name} has no best trial, since none has a score yet. "
            "Let it train, or name a trial or a --checkpoint."
        )
    if step.request.is_by_name:
        job = _rebuilt(step, record, name, swept)
    elif "sweep" in record or "trial" in record:
        dumped = step.job.model_dump(mode="json")
        given = [each for each in step.options.set if each.startswith(("args.", "env."))]
        job = recorded_job.revised(dumped, step.request.job_file, name, swept, given)
    else:
        return step.job
    return job.for_export(names_a_keras_file(step.options.checkpoint)) if step.needs.exports else job


def _take_the_best(step: Step, record: RunRecord) -> tuple[str, Document]:
    sweep = record["sweep"]
    best = next(trial for trial in sweep["trials"] if trial["name"] == sweep["best"])
    events.say("Best", report.described(sweep, best))
    Named(step.state.folder).sweep.write(record)
    return best["name"], best["settings"]


def _rebuilt(step: Step, record: RunRecord, name: str, swept: Document) -> Job:
    rebuilt, named = recorded_job.of(record, name, swept, step.options.set), Named(step.state.folder)
    job, versions = rebuilt.job, record["versions"]
    if not step.needs.exports:
        refuse_a_script(job, record["name"], step.needs.name, step.options.checkpoint)
    if rebuilt.unknown_env and job.built_in:
        events.warn(
            f"{name}: its job file is not here, and no record has the values of env. The command runs "
            f"without {', '.join(rebuilt.unknown_env)}; give any that it needs as --set env.NAME=VALUE."
        )
    # Without the job file, nothing says that what is at these paths now has to do with the run.
    given = {each.partition("=")[0] for each in step.options.set}
    paths = {"code": job.code, "data": job.data_folder, "requirements": job.requirements}
    lacking = {
        key
        for key, path in paths.items()
        if versions.get(key) and key not in given and not (rebuilt.file and (path is None or path.exists()))
    }
    owner = record["trial"]["sweep"] if "trial" in record else record["name"]
    named.shipped.write(
        {kind: f"runs/{owner}/{kind}/{versions[kind]}" for kind in lacking - {"requirements"}}
    )
    if "requirements" in lacking and not (job.requirements and job.requirements.is_file()):
        if not step.needs.exports or (
            job.for_export().requirements and job.for_export().runtime == job.runtime
        ):
            named.requirements.write(versions["requirements"])
        job = job.model_copy(update={"requirements": None})
    if job.built_in and "code" not in lacking:
        job_file.check_folders(job, rebuilt.file or step.request.job_file, trains=False)
    return job
