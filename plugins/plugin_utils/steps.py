"""What both actions do: call a function of tfherd.steps, and turn its outcome into Ansible's."""

import os
from collections.abc import Callable, Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

from ansible import constants
from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from tfherd import events
from tfherd.errors import UserError, message_of
from tfherd.steps.notebook import Notebook


class StepAction(ActionBase):
    _supports_check_mode = True

    def make_step(self, common: dict[str, Any], task_vars: dict[str, Any]) -> Any:
        raise NotImplementedError

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        task_vars = task_vars or {}
        module, function = self._task.args["step"].split(".")
        common = {
            "notebook": Notebook(Path(constants.DEFAULT_LOCAL_TMP, "tfherd")),  # Ansible deletes it at exit
            "arguments": plain(self._task.args),
            "check_mode": bool(self._task.check_mode),
            "play_hosts": plain(task_vars["ansible_play_hosts_all"]),
        }
        ours = events.PIPE_VARIABLE in os.environ
        listener: Callable[[events.Event], None] = events.write_to_pipe if ours else _display
        with events.listening(listener):
            try:
                step = self.make_step(common, task_vars)
                return {"changed": getattr(import_module(f"tfherd.steps.{module}"), function)(step) is True}
            except (UserError, OSError) as error:
                message = message_of(error)
                events.emit(events.Event("error", text=message))
                return {"failed": True, "msg": message}


def plain(value: Any) -> Any:
    """Without Ansible's tags and lazy containers."""
    if isinstance(value, Mapping):
        return {plain(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if value is None or isinstance(value, bool):
        return value
    return int(value) if isinstance(value, int) else "".join(str(value))


def _display(event: events.Event) -> None:
    """Under plain ansible-playbook, which shows errors itself and has no bars."""
    if event.kind in ("line", "output"):
        Display().display(f"{event.label:10}{event.text}" if event.kind == "line" else event.text)
    elif event.kind == "warning":
        Display().warning(event.text)
