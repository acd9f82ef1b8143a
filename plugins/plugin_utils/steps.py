"""What both actions do: call a function of tfherd/_steps/, and turn its outcome into Ansible's."""

import gc
import os
import sys
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

from ansible import constants, context
from ansible.errors import AnsibleError
from ansible.plugins import loader
from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

try:
    from _tfherd_shared import old_imports
    from tfherd._base import events
    from tfherd._base.errors import UserError, message_of
    from tfherd._base.paths import COLLECTION
    from tfherd._context import published
    from tfherd._context.options import Options
    from tfherd._context.state import State
    from tfherd._context.step import HostStep, Step
    from tfherd._context.store import Lock, Store
    from tfherd._steps import _registry as registry
    from tfherd._steps.preflight import nothing_to_do
except ModuleNotFoundError as _error:
    raise AnsibleError(
        f"The collection tfherd.cluster needs the Python package tfherd of the same release ({_error}). "
        f"Install it with pip for {sys.executable}, which runs Ansible."
    ) from None


def _is_our_playbook() -> bool:
    """Whether Ansible was started with ours alone."""
    return all(
        name.startswith("tfherd.cluster.") or Path(name).resolve().parent == COLLECTION / "playbooks"
        for name in context.CLIARGS.get("args", ())
    )


if events.PIPE_VARIABLE in os.environ:
    # Ansible forks a worker for each task and host. What is loaded here, each need not load or sweep again.
    for _name in ("_fetching", "collect", "configure", "doctor", "folders", "lock"):
        import_module(f"tfherd._steps.{_name}")
    if _is_our_playbook():  # another may yet add folders of plugins
        loader.filter_loader.get("bool")
        loader.test_loader.get("defined")
        loader.connection_loader.get("ssh", class_only=True)
        loader.get_shell_plugin("sh")
    import_module("_tfherd_shared.moved")
    gc.freeze()
    constants.DEFAULT_INTERNAL_POLL_INTERVAL = 0.004  # or waiting for a run keeps the laptop busy


class StepAction(ActionBase):
    _supports_check_mode = True

    def make_step(self, common: dict[str, Any], task_vars: dict[str, Any]) -> Step:
        raise NotImplementedError

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        task_vars, name = task_vars or {}, plain(self._task.args["step"])
        result: dict[str, Any] = {}

        def listener(event: events.Event) -> None:
            if events.PIPE_VARIABLE in os.environ:
                _to_the_command(event)
            elif event.kind == "diff":
                result["diff"] = {"prepared": event.text}
            else:
                _display(event)

        if events.PIPE_VARIABLE in os.environ:
            events.end_with_listener()
        with events.listening(listener):
            try:
                self._check_the_play(task_vars)
                return self._call(name, task_vars) | result
            except (UserError, OSError) as error:
                events.emit(events.Event("error", text=message_of(error)))
                return {"failed": True, "msg": message_of(error), "step": name}

    def _call(self, name: str, task_vars: dict[str, Any]) -> dict[str, Any]:
        """Within a role, a failure is noted for its last task, and the steps up to that do nothing."""
        failures, host = _state().failures(), plain(task_vars["inventory_hostname"])
        fails_last = task_vars.get("_tfherd_fails_last")
        if fails_last and not self._reads_the_job and failures.precede(self._task._uuid):
            return nothing_to_do(host)
        try:
            step = self.make_step(self._common(task_vars), task_vars)
            if isinstance(step, HostStep) and step.host in (step.state.left_out.get() or ()):
                return {"changed": False}
            returned = registry.find(name)(step)
        except (UserError, OSError) as error:
            if not fails_last:
                raise
            if self._reads_the_job:
                _state().begin()
            failures.note(self._task._uuid, host, message_of(error))
            return nothing_to_do(host) | ({"ansible_facts": published.NONE} if self._reads_the_job else {})
        result = _with_old_keys(returned) if isinstance(returned, dict) else {"changed": returned is True}
        return result | ({"ansible_facts": facts} if (facts := self._new_facts(step, task_vars)) else {})

    def _common(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        return {
            "state": _state(),
            "options": Options.of(plain(self._task.args)),
            "check_mode": bool(self._task.check_mode),
            "diff_mode": bool(self._task.diff),
            "batch": plain(task_vars["ansible_play_batch"]),
        }

    def _check_the_play(self, task_vars: dict[str, Any]) -> None:
        strategy = plain(self._task.get_play().strategy).rpartition(".")[2]
        if strategy.endswith(("free", "host_pinned")):
            raise UserError(
                f"tfherd's roles need all hosts to run each task together, and strategy: {strategy} does "
                "not do that. Give this play strategy: linear."
            )
        # The state would then be an earlier role's, and perhaps another job's.
        read = {} if self._reads_the_job else task_vars.get("_tfherd_cluster", {})
        if read.get("skipped"):
            raise UserError(
                "A `when` skips this role on the play's first host, which has to read the job. "
                "Put the condition on include_role, or leave that host out of the play's `hosts:`."
            )
        if read.get("failed"):  # and ignore_errors has let the role go on
            raise UserError("The job could not be read, so this role does nothing.")

    @property
    def _reads_the_job(self) -> bool:
        return bool(self._task.args.get("with_inventory"))

    @property
    def _publishes_facts(self) -> bool:
        """Nothing would read them when the tfherd command runs a playbook of ours."""
        return not (events.PIPE_VARIABLE in os.environ and _is_our_playbook())

    def _new_facts(self, step: Step, task_vars: dict[str, Any]) -> dict[str, Any]:
        if not self._publishes_facts:
            return {}
        facts = published.of_the_run(step)
        if isinstance(step, HostStep) and not (self._task.run_once or self._task.delegate_to):
            facts |= published.of_the_host(step)
        known = {} if self._task.run_once else task_vars.get("ansible_facts", {})  # which are one host's
        return {name: value for name, value in facts.items() if known.get(name) != value}


def plain(value: Any) -> Any:
    """Without Ansible's tags and lazy containers."""
    if isinstance(value, Mapping):
        return {plain(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if value is None or isinstance(value, bool):
        return value
    return int(value) if isinstance(value, int) else "".join(str(value))


def _state() -> State:
    return State(Path(constants.DEFAULT_LOCAL_TMP, "tfherd"))  # Ansible deletes it at exit


class _Pipe(Store):
    writing = Lock()  # or long events of several hosts would mix


def _to_the_command(event: events.Event) -> None:
    with _Pipe(Path(constants.DEFAULT_LOCAL_TMP)).writing:
        events.write_to_pipe(event)


def _with_old_keys(returned: dict[str, Any]) -> dict[str, Any]:
    renamed = old_imports.of_program("step")[1]
    return returned | {old: returned[new] for old, new in renamed.items() if new in returned}


def _display(event: events.Event) -> None:
    """Under plain ansible-playbook, which shows errors itself and has no bars."""
    if event.kind in ("line", "output"):
        Display().display(f"{event.label:10}{event.text}" if event.kind == "line" else event.text)
    elif event.kind == "warning":
        Display().warning(event.text)
