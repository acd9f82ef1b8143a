from dataclasses import replace
from typing import Any

from ansible_collections.tfherd.cluster.plugins.plugin_utils import _inventory
from ansible_collections.tfherd.cluster.plugins.plugin_utils.steps import StepAction, _is_our_playbook, plain

from _tfherd_shared import old_imports
from tfherd._context.options import Options
from tfherd._context.step import Step


class ActionModule(StepAction):
    _requires_connection = False

    def make_step(self, common: dict[str, Any], task_vars: dict[str, Any]) -> Step:
        step = Step(**common)
        if self._reads_the_job:
            step.options = self._in_this_play(step.options, task_vars)
            if step.options.needed().job:
                resolved = _inventory.resolve(
                    self._task, self._templar, task_vars, step.options.is_our_playbook
                )
                step.options = replace(step.options, inventory=resolved)
        return step

    def _in_this_play(self, options: Options, task_vars: dict[str, Any]) -> Options:
        for old in old_imports.of_program("play")[1]:
            if options.needs == "preflight" and old in task_vars:  # in a copy of an earlier playbook of ours
                options = replace(options, needs=plain(self._templar.template(task_vars[old])))
        # Our defaults stand for "not given", and must not hide those of a role that includes ours.
        for role in reversed(self._task.get_dep_chain() or []):
            theirs = {name: role._default_vars.get(f"tfherd_{name}") for name in ("job", "set")}
            if theirs["job"] and not options.job:
                options = replace(options, job=plain(self._templar.template(theirs["job"])))
            if theirs["set"] and not options.set:
                settings = plain(self._templar.template(theirs["set"]))
                given = Options.of({"set": settings if isinstance(settings, list) else [settings]})
                options = replace(options, set=given.set)
        inherited = plain(self._task.get_play().tags)
        return replace(options, inherited_tags=inherited, is_our_playbook=_is_our_playbook())
