from typing import Any

from ansible_collections.tfherd.cluster.plugins.plugin_utils.connection import AnsibleConnection
from ansible_collections.tfherd.cluster.plugins.plugin_utils.steps import StepAction, plain

from tfherd._context.step import HostStep


class ActionModule(StepAction):
    def make_step(self, common: dict[str, Any], task_vars: dict[str, Any]) -> HostStep:
        host = plain(self._task.delegate_to or task_vars["inventory_hostname"])
        at_once = task_vars["ansible_forks"] > 1 and not self._task.throttle
        connection = AnsibleConnection(self._connection)
        return HostStep(**common, host=host, connection=connection, hosts_work_at_once=at_once)
