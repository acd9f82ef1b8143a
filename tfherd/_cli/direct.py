"""Run a playbook's steps in this process, without Ansible, for an inventory that is remembered.

Tasks with a condition or a loop are left out. `status`, `ls`, `gpus` and a plain `fetch` need none of those.
"""

import tempfile
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import yaml

from tfherd._base.paths import COLLECTION
from tfherd._context.options import Options
from tfherd._context.state import State
from tfherd._context.step import HostStep, Step
from tfherd._steps import _registry as registry
from tfherd._transport import master

_THREADS = 32
_ON_HOST, _ON_LAPTOP = "tfherd.cluster.on_host", "tfherd.cluster.on_laptop"


def run(purpose: str, given: Mapping[str, Any], pipes: Mapping[str, list[str]]) -> None:
    """`purpose` names the playbook."""
    with tempfile.TemporaryDirectory(prefix="tfherd-") as scratch, ThreadPoolExecutor(_THREADS) as pool:
        common = (
            State(Path(scratch, "state")),
            Options.of({**given, "needs": purpose}),
            False,
            False,
            [*pipes],
        )
        connections = dict(zip(pipes, pool.map(master.recalled, pipes.values()), strict=True))
        for action, name in steps_of(purpose):
            if action == _ON_HOST:
                steps = [HostStep(*common, host, connection) for host, connection in connections.items()]
                list(pool.map(registry.find(name), steps))
            else:
                registry.find(name)(Step(*common))


def steps_of(playbook: str) -> Iterator[tuple[str, str]]:
    """Each one's action and name, in order."""
    return _steps(_load(COLLECTION / "playbooks" / f"{playbook}.yml")[0]["tasks"])


def _steps(tasks: list[dict[str, Any]]) -> Iterator[tuple[str, str]]:
    for task in (task for task in tasks if not task.keys() & {"when", "loop"}):
        if role := task.get("ansible.builtin.import_role"):
            path = COLLECTION / "roles" / role["name"].rpartition(".")[2] / "tasks"
            yield from _steps(_load(path / f"{role.get('tasks_from', 'main')}.yml"))
        elif "block" in task:
            yield from _steps(task["block"])
        else:
            (action,) = task.keys() & {_ON_HOST, _ON_LAPTOP}
            yield action, task[action]["step"]


def _load(path: Path) -> list[dict[str, Any]]:
    return list(yaml.load(path.read_bytes(), getattr(yaml, "CBaseLoader", yaml.BaseLoader)))
