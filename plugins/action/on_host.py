from typing import Any

from ansible import constants
from ansible_collections.tfherd.cluster.plugins.plugin_utils.connection import AnsibleConnection
from ansible_collections.tfherd.cluster.plugins.plugin_utils.steps import StepAction, plain

from tfherd._base.errors import UserError
from tfherd._context.step import HostStep
from tfherd._transport.become import Become
from tfherd._transport.link import Connection, Link


class ActionModule(StepAction):
    def make_step(self, common: dict[str, Any], task_vars: dict[str, Any]) -> HostStep:
        host = plain(self._task.delegate_to or task_vars["inventory_hostname"])
        return HostStep(
            **common,
            host=host,
            connection=self._as_the_task_says(host),
            hosts_work_at_once=task_vars["ansible_forks"] > 1 and not self._task.throttle,
            environment=self._environment(),
            publishes_facts=self._publishes_facts,
        )

    def _as_the_task_says(self, host: str) -> Connection:
        login: Connection = AnsibleConnection(self._connection)
        become = self._connection.become
        user = become and self.get_become_option("become_user")
        if not become or (user and user == self._get_remote_user() and not constants.BECOME_ALLOW_SAME_USER):
            return login
        return Become.over(
            login,
            Link(host, login).pipe(),
            plain(user or "another user"),
            plain(self.get_become_option("become_pass") or ""),
            lambda command: plain(become.build_become_command(command, self._connection._shell)),
        )

    def _environment(self) -> dict[str, str]:
        given: dict[str, Any] = {}
        self._compute_environment_string(given)
        for name in map(str, given):
            if not (name.isidentifier() and name.isascii()):
                raise UserError(f"environment: {name!r} cannot name a variable. Use letters, digits and '_'.")
        return {plain(name): str(plain(value)) for name, value in given.items()}
