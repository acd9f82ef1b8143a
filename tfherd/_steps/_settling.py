"""Settle which hosts take part, and which has the run, for a job that may use any of them."""

from collections.abc import Collection
from dataclasses import replace

from _tfherd_shared.records import is_live
from tfherd._base.errors import UserError
from tfherd._context.step import Step
from tfherd._hosts.inventory import Cluster
from tfherd._hosts.problems import Problem, raise_blocking
from tfherd._planning import candidates, redeploy, whereabouts


def locate(step: Step) -> None:
    """The keeper's host knows best how the run stands, so the chief's facts get its record."""
    cluster = whereabouts.located(step.cluster, step.all_facts(), step.may_be_anywhere)
    if not step.reached(cluster.chief) and _waits_for_reboots(step, cluster.keeper):
        cluster = _without_the_chief(step, cluster)
    step.revise(replace(step.request, cluster=cluster))
    if cluster.keeper != cluster.chief and step.reached(cluster.keeper) and step.reached(cluster.chief):
        kept, chief = redeploy.standing(step.facts(cluster.keeper).run), step.facts(cluster.chief)
        if (
            is_live(chief.run.record)
            and kept.get("launch") == chief.run.record["launch"]
            and not is_live(kept)
        ):
            step.state.host(cluster.chief).facts.write(replace(chief, run=replace(chief.run, record=kept)))


def _waits_for_reboots(step: Step, keeper: str) -> bool:
    return step.reached(keeper) and redeploy.outlasts_reboots(redeploy.standing(step.facts(keeper).run))


def _without_the_chief(step: Step, cluster: Cluster) -> Cluster:
    """The keeper's record will do for all who need no results."""
    needs, options = step.needs, step.start_options
    if needs.decides_first and not (options.restart or options.fresh):
        raise UserError(
            f"{step.job.name} waits for {cluster.chief}, which has its results and was not reached.\n"
            "`tfherd wait` follows the run. To go on without that host, deploy with --restart."
        )
    needs_results = not needs.only_looks_in or needs.all_histories or needs.cleans
    return cluster if needs_results else replace(cluster, found_chief=cluster.keeper)


def leave_out(step: Step, problems: Collection[Problem]) -> list[Problem]:
    """Go on without the hosts of those that block, and without any that --limit leaves out.

    Returns the problems, which then block no more.
    """
    cluster, record = step.cluster, whereabouts.latest(step.all_facts())
    unfit = {problem.host for problem in problems if problem.blocks}
    fit = [host for host in step.play_hosts if step.reached(host) and host not in unfit]
    workers, ps = ([host for host in group if host in fit] for group in (cluster.workers, cluster.ps))
    if not workers or not (step.job._takes_any_hosts or cluster.chief in workers):
        raise_blocking(problems)
    if not workers:
        raise UserError("This play has none of the inventory's workers. Check its `hosts:`, and any --limit.")
    chief = step.bound_chief()
    if chief and chief not in workers:
        why = "".join(f"{problem}\n" for problem in problems if problem.host == chief and problem.blocks)
        raise UserError(
            f"{why}The results of {step.job.name} are on {chief}, which is not among its "
            f"workers now.\n{_ways_on(step)}"
        )
    unseen = [host for host in cluster.workers if not step.reached(host)]
    is_unknown = unseen and not record and any(found.has_results for found in step.all_facts().values())
    if (
        is_unknown
        and step.job._takes_any_hosts
        and not (step.start_options.fresh or step.request.resume_from)
    ):
        raise UserError(
            f"{step.job.name} has been deployed before, and its results may be on {unseen[0]}, "
            f"which was not reached.\n{_ways_on(step)}"
        )
    chief = chief or (cluster.chief if cluster.chief in workers else workers[0])
    keeper = cluster.keeper if cluster.keeper in workers and not step.job.sweep else chief
    lost_ps = cluster.has_lost_its_ps or bool(cluster.ps and not ps)
    cluster = replace(
        cluster, workers=workers, ps=ps, found_chief=chief, found_keeper=keeper, has_lost_its_ps=lost_ps
    )
    cluster = replace(cluster, as_listed=step.cluster.as_listed or step.cluster)
    step.revise(replace(step.request, cluster=cluster))
    step.state.left_out.write([host for host in cluster.hosts if host not in cluster.task_hosts])
    return [
        replace(problem, cause=f"left out, as {problem.cause}", blocks=False) if problem.blocks else problem
        for problem in problems
    ]


def choose_where_to_resume(step: Step) -> None:
    """The checkpoint of --resume-from goes to the chief's host alone, so that must be one with room."""
    cluster = step.cluster
    if not (step.job._takes_any_hosts and step.resume_point()):
        return
    if free := candidates.chief_now(step.demand(), step.all_facts(), cluster.chief):
        step.revise(replace(step.request, cluster=replace(cluster, found_chief=free)))


def _ways_on(step: Step) -> str:
    resume = (
        ""
        if step.job.sweep
        else f", or with --resume-from runs/{step.job.name} to go on from what was fetched"
    )
    return f"Deploy again when that host is back; or with --fresh to start anew{resume}."
