"""Tell the `tfherd` command of the user's own tasks, which emit no events by themselves."""

from typing import Any

from ansible.plugins.callback import default
from ansible_collections.tfherd.cluster.plugins.plugin_utils.steps import _to_the_command, plain

from tfherd._base.events import Event

DOCUMENTATION = """
name: _progress
type: stdout
short_description: Ansible's usual output, and events for the tfherd command
description: C(tfherd deploy --playbook) enables this by itself.
author: The tfherd authors
extends_documentation_fragment: [default_callback, result_format_callback]
"""

_CAUSES = ("msg", "stderr", "module_stderr", "module_stdout", "censored")
_WITHOUT_PYTHON = "If the host has no Python, set gather_facts: false, and run the role runtime first."


class CallbackModule(default.CallbackModule):
    CALLBACK_NAME = "tfherd.cluster._progress"

    def __init__(self) -> None:
        super().__init__()
        self._name = ""  # of the user's task that is under way
        self._changed: list[str] = []

    def v2_playbook_on_task_start(self, task: Any, is_conditional: bool) -> None:
        super().v2_playbook_on_task_start(task, is_conditional)
        self._begin(task)

    def v2_playbook_on_handler_task_start(self, task: Any) -> None:
        super().v2_playbook_on_handler_task_start(task)
        self._begin(task)

    def v2_playbook_on_stats(self, stats: Any) -> None:
        super().v2_playbook_on_stats(stats)
        self._end()

    def v2_runner_on_ok(self, result: Any) -> None:
        said, host = dict(result.result), result.host.name
        super().v2_runner_on_ok(result)
        if self._name and said.get("changed"):
            self._changed.append(host)
        if self._name and _is(result.task, "debug"):
            variable = str(result.task.args.get("var", "msg"))
            for each in said.get("results", [said]):
                if variable in each:
                    _to_the_command(Event("line", "Task", f"{host}: {plain(each[variable])}"))

    def v2_runner_on_failed(self, result: Any, ignore_errors: bool = False) -> None:
        self._tell_failure(result, ignore_errors)
        super().v2_runner_on_failed(result, ignore_errors)

    def v2_runner_on_unreachable(self, result: Any) -> None:
        self._tell_failure(result, result.task.ignore_unreachable)
        super().v2_runner_on_unreachable(result)

    def _begin(self, task: Any) -> None:
        self._end()
        role = task._role.get_name() if task._role else ""
        if not any(name.startswith("tfherd.cluster.") for name in (role, task.action)):
            self._name = plain(task.name or task.action)
            if _is(task, "pause"):
                _to_the_command(Event("line", "Task", plain(task.args.get("prompt", self._name))))
            else:
                _to_the_command(Event("bar", self._name))

    def _end(self) -> None:
        if self._name:
            _to_the_command(Event("bar_end", self._name))
        if self._changed:
            _to_the_command(
                Event("line", "Task", f"{self._name}: changed on {', '.join(sorted(self._changed))}")
            )
        self._name, self._changed = "", []

    def _tell_failure(self, result: Any, is_ignored: bool) -> None:
        failed = next(
            (each for each in result.result.get("results", ()) if each.get("failed")), result.result
        )
        if "step" not in failed:  # ours has told already
            why = "\n".join(plain(failed[key]) for key in _CAUSES if failed.get(key))
            if _is(result.task, "gather_facts") and not failed.get("unreachable"):
                why = f"{why.strip()}\n{_WITHOUT_PYTHON}"
            name = plain(result.task.name or result.task.action)
            text = f"{result.host.name}: the task {name!r} failed. {why}"
            _to_the_command(Event("warning" if is_ignored else "error", text=text.strip()))


def _is(task: Any, action: str) -> bool:
    return bool(task.action.rpartition(".")[2] == action)
