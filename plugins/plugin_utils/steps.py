"""What both actions do: call a function of tfherd.steps, and turn its outcome into Ansible's."""

import gc
import os
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

from ansible import constants
from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from tfherd._base import events
from tfherd._base.errors import UserError, message_of
from tfherd._context.state import Notebook
from tfherd._steps import _registry as registry

if events.PIPE_VARIABLE in os.environ:
    # Ansible forks a worker for each task and host. What is loaded here, each need not load or sweep again.
    for _name in ("_fetching", "collect", "configure", "doctor", "folders", "lock"):
        import_module(f"tfherd._steps.{_name}")
    gc.freeze()
    constants.DEFAULT_INTERNAL_POLL_INTERVAL = 0.004  # or waiting for a run keeps the laptop busy


class StepAction(ActionBase):
    _supports_check_mode = True

    def make_step(self, common: dict[str, Any], task_vars: dict[str, Any]) -> Any:
        raise NotImplementedError

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        task_vars = task_vars or {}
        notebook = Notebook(Path(constants.DEFAULT_LOCAL_TMP, "tfherd"))  # Ansible deletes it at exit
        common = {
            "notebook": notebook,
            "arguments": plain(self._task.args),
            "check_mode": bool(self._task.check_mode),
            "diff_mode": bool(self._task.diff),
            "play_hosts": plain(task_vars["ansible_play_hosts_all"]),
        }
        result: dict[str, Any] = {}
        if events.PIPE_VARIABLE in os.environ:
            events.end_with_listener()

        def listener(event: events.Event) -> None:
            if events.PIPE_VARIABLE in os.environ:
                with notebook.lock("pipe"):  # or long events of several hosts would mix
                    events.write_to_pipe(event)
            elif event.kind == "diff":
                result["diff"] = {"prepared": event.text}
            else:
                _display(event)

        with events.listening(listener):
            try:
                step = self.make_step(common, task_vars)
                returned = registry.find(self._task.args["step"])(step)
                return result | (returned if isinstance(returned, dict) else {"changed": returned is True})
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
