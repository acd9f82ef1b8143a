"""`ls` and `gpus`, which need no job: one call to each host."""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from tfherd._base import events
from tfherd._base.errors import UserError, last_lines
from tfherd._base.paths import shown
from tfherd._context import inventory_cache, last_seen
from tfherd._context.options import FACTS, ROLE_VARIABLES
from tfherd._context.step import HostStep, Step
from tfherd._context.store import Field, Store
from tfherd._hosts import inventory, overview
from tfherd._hosts.inventory import Cluster
from tfherd._planning import occupancy
from tfherd._planning.listing import Listing
from tfherd._report import overview as report
from tfherd._results.folder import Results
from tfherd._transport import first_contact
from tfherd._transport.become import Become
from tfherd._transport.link import CommandFailed, Unreachable, script

_T = TypeVar("_T")


class _Overview(Store):
    cluster = Field[Cluster]()
    sizes = Field[dict[str, int]]()  # that an earlier `ls` has measured
    answer = Field[str]()  # by host
    problem = Field[str]()  # by host


def read(step: Step) -> None:
    step.state.begin()
    given = step.options.inventory
    sources = ", ".join(shown(Path(source)) for source in given["inventory_sources"])
    known = [*ROLE_VARIABLES, *FACTS]
    cluster = inventory.read(sources, given["groups"], given["variables"], known, given["origins"])
    _Overview(step.state.folder).cluster.write(cluster)
    inventory_cache.note_inventory(given)


def ask_for_runs(step: HostStep) -> None:
    _ask(step, "show_runs", measured=" ".join(_known_sizes(step)))


def ask_for_gpus(step: HostStep) -> None:
    _ask(step, "show_cards")


def show_runs(step: Step) -> None:
    hosts, down = _answers(step, overview.runs)
    sizes = _known_sizes(step) | {name: size for on in hosts.values() for name, size in on.sizes.items()}
    listing = Listing(hosts, down, sizes)
    for warning in listing.warnings:
        events.warn(warning)
    for run in listing.runs:
        with suppress(OSError, ValueError):
            run.on_laptop = bool(run.id) and Results(Path("runs"), run.name).run_id() == run.id
    in_use = {name for on in hosts.values() for folder in on.folders.values() for name in folder.versions}
    names = [run.name for run in listing.runs]
    last_seen.note(last_seen.Seen(names, {name: sizes[name] for name in in_use & sizes.keys()}))
    if step.options.json:
        events.output(report.runs_as_json(listing.runs, down, time.time()))
    else:
        events.output(report.runs_as_text(listing.runs, listing.shared_bytes, time.time()))


def show_gpus(step: Step) -> None:
    hosts, down = _answers(step, overview.cards)
    for host in (host for host in hosts if hosts[host].error):
        events.warn(f"{host}: nvidia-smi says: {last_lines(hosts[host].error, 2)}")
    cluster = _Overview(step.state.folder).cluster.read()
    cards, slots = occupancy.cards(cluster, hosts), occupancy.slots(cluster, hosts)
    events.output(
        report.gpus_as_json(cards, slots, down) if step.options.json else report.gpus_as_text(cards, slots)
    )


def _known_sizes(step: Step) -> dict[str, int]:
    return _Overview(step.state.folder).sizes.once(lambda: last_seen.recall().sizes)


def _ask(step: HostStep, function: str, **variables: str) -> None:
    home = _Overview(step.state.folder).cluster.read().hosts[step.host].settings.home
    link, noted = step.link_with(home=home), _Overview(step.state.folder, step.host)

    def ask() -> None:
        if isinstance(step.connection, Become) and (problem := step.connection.problem(step.host)):
            noted.problem.write(str(problem))
        else:
            noted.answer.write(link.run(f"{script('overview.sh')}\n{function}", **variables))
            inventory_cache.note_pipe(step.host, step.connection.pipe)

    try:
        first_contact.watched(link, ask)
    except (Unreachable, CommandFailed) as error:
        noted.problem.write(str(error))


def _answers(step: Step, parse: Callable[[str], _T]) -> tuple[dict[str, _T], list[str]]:
    """And the hosts that gave none."""
    noted = {host: _Overview(step.state.folder, host) for host in step.batch}
    problems = {host: each.problem.read() for host, each in noted.items() if each.problem.exists}
    if len(problems) == len(noted):
        raise UserError("\n".join(problems.values()))
    for problem in problems.values():
        events.warn(problem)
    return {host: parse(noted[host].answer.read()) for host in noted if host not in problems}, [*problems]
