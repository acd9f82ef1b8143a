from pathlib import Path
from typing import Any

from ansible import constants, context
from ansible._internal._datatag._tags import Origin
from ansible.errors import AnsibleError
from ansible_collections.tfherd.cluster.plugins.plugin_utils.steps import StepAction, plain

from tfherd._base.errors import UserError
from tfherd._base.paths import shown
from tfherd._context.step import Step
from tfherd._hosts.inventory import looks_like_ours

_KEY_FILES = ("ansible_private_key_file", "ansible_ssh_private_key_file")
_WANTED = ("ansible_host", "ansible_connection", *_KEY_FILES)


class ActionModule(StepAction):
    _requires_connection = False

    def make_step(self, common: dict[str, Any], task_vars: dict[str, Any]) -> Step:
        if common["arguments"].get("with_inventory"):
            common["arguments"] |= _inventory(task_vars)
        return Step(**common)


def _inventory(task_vars: dict[str, Any]) -> dict[str, Any]:
    tagged = {host: _variables(task_vars["hostvars"], host) for host in plain(task_vars["groups"]["all"])}
    variables = {host: plain(dict(given)) for host, given in tagged.items()}
    keys = [given[name] for given in variables.values() for name in _KEY_FILES if name in given]
    return {
        "groups": plain(task_vars["groups"]),
        "variables": variables,
        "origins": {host: _origins(given) for host, given in tagged.items()},
        "inventory_sources": plain(task_vars["ansible_inventory_sources"]),
        "secret_files": plain([file for file in [*keys, *_files_given_to_ansible()] if file]),
    }


def _variables(hostvars: Any, host: str) -> dict[str, Any]:
    given = hostvars[host]
    try:
        return {name: given[name] for name in given if name in _WANTED or looks_like_ours(name)}
    except AnsibleError as error:
        raise UserError(f"{host}: one of its variables cannot be read: {error.message}") from None


def _origins(variables: dict[str, Any]) -> dict[str, str]:
    tags = {plain(name): Origin.get_tag(name) or Origin.get_tag(value) for name, value in variables.items()}
    return {name: shown(Path(plain(tag.path))) for name, tag in tags.items() if tag and tag.path}


def _files_given_to_ansible() -> list[str | None]:
    options = context.CLIARGS
    vault_ids = [*options.get("vault_ids", ()), *constants.DEFAULT_VAULT_IDENTITY_LIST]
    return [
        constants.DEFAULT_VAULT_PASSWORD_FILE,
        options.get("private_key_file"),
        options.get("connection_password_file"),
        *options.get("vault_password_files", ()),
        *(vault_id.rpartition("@")[2] for vault_id in vault_ids),
        *(extra[1:] for extra in options.get("extra_vars", ()) if extra.startswith("@")),
    ]
