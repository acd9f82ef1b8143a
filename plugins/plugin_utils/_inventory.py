"""The inventory as a task sees it: each host's variables by Ansible's whole precedence.

`hostvars` lacks those of the play, of roles and of tasks, and a host that --limit leaves out runs no task.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ansible import constants, context
from ansible._internal._datatag._tags import Origin
from ansible.errors import AnsibleError
from ansible_collections.tfherd.cluster.plugins.plugin_utils.steps import plain

from tfherd._base import events
from tfherd._base.errors import UserError
from tfherd._base.paths import shown
from tfherd._context.options import FACTS, ROLE_VARIABLES, ResolvedInventory
from tfherd._hosts.inventory import GROUPS, VARIABLES, is_near_a_variable, looks_like_ours

_KEY_FILES = ("ansible_private_key_file", "ansible_ssh_private_key_file")
_OF_THE_JOB = ("tfherd_job", "tfherd_set")
_READ = {"ansible_host", "ansible_connection", *_KEY_FILES, *_OF_THE_JOB, *VARIABLES}


def resolve(task: Any, templar: Any, task_vars: dict[str, Any], is_our_playbook: bool) -> ResolvedInventory:
    manager, batch = task.get_variable_manager(), plain(task_vars["ansible_play_batch"])
    groups = _groups(manager._inventory, plain(task_vars["groups"]))
    concerned = {*batch, *(host for group in GROUPS for host in groups.get(group, ()))}
    hosts = {"_hosts": batch, "_hosts_all": plain(task_vars["ansible_play_hosts_all"])}
    tagged, of_the_role = {}, {}
    for host in groups["all"]:
        scope = {"play": task.get_play(), "task": task, **hosts} if host in concerned else {}
        raw = manager.get_vars(host=manager._inventory.get_host(host), **scope)
        if scope and str(task.connection).endswith("local"):  # by the keyword
            raw.setdefault("ansible_connection", "local")
        tagged[host] = _ours(host, raw, templar.copy_with_new_env(available_variables=raw))
        if scope and not is_our_playbook and (given := [name for name in VARIABLES if name in raw]):
            outside = manager.get_vars(host=manager._inventory.get_host(host), **scope | {"task": None})
            of_the_role[host] = {name: tagged[host][name] for name in given if outside.get(name) != raw[name]}
    _refuse_several_jobs({host: tagged[host] for host in batch if host in tagged})
    _pass_over_the_users_own(tagged, task_vars["hostvars"])
    variables = {host: plain(given) for host, given in tagged.items()}
    keys = [given[name] for given in variables.values() for name in _KEY_FILES if name in given]
    sources = plain(task_vars["ansible_inventory_sources"])
    return {
        "groups": groups,
        "variables": variables,
        "role_variables": plain(of_the_role),
        "origins": {host: _origins(given) for host, given in tagged.items()},
        "inventory_sources": [each for each in sources if not _is_the_commands(each)],
        "secret_files": plain([file for file in [*keys, *_files_given_to_ansible()] if file]),
    }


def _groups(inventory: Any, groups: dict[str, list[str]]) -> dict[str, list[str]]:
    """group_by lists hosts as they happen to answer, which would change the chief from run to run."""
    grouped = {host.name for host, _ in inventory._cached_dynamic_grouping}
    place = {name: number for number, name in enumerate(inventory.hosts)}
    made = {name for _, result in inventory._cached_dynamic_grouping for name in _made_by(result)}
    return {
        group: sorted(hosts, key=place.__getitem__) if group in made and grouped >= {*hosts} else hosts
        for group, hosts in groups.items()
    }


def _made_by(group_by: Mapping[str, Any]) -> list[str]:
    return [group_by["add_group"], *group_by.get("parent_groups", ())]


def _ours(host: str, raw: dict[str, Any], templar: Any) -> dict[str, Any]:
    """Of a name that is not known, the value is not asked for."""
    names = (name for name in raw if name in _READ or looks_like_ours(name))
    try:
        return {
            name: templar.template(raw[name]) if name in _READ else None
            for name in names
            if name in _READ or name not in (*ROLE_VARIABLES, *FACTS)
        }
    except AnsibleError as error:
        raise UserError(f"{host}: one of its variables cannot be read: {error.message}") from None


def _refuse_several_jobs(tagged: Mapping[str, dict[str, Any]]) -> None:
    for name in _OF_THE_JOB:
        by_value = {repr(plain(given.get(name))): host for host, given in tagged.items()}
        if len(by_value) > 1:
            one, other, *_ = by_value.values()
            raise UserError(
                f"{name} differs between {one} and {other}, and a role acts on one job. "
                "Include the role once for each job."
            )


def _pass_over_the_users_own(tagged: Mapping[str, dict[str, Any]], hostvars: Any) -> None:
    """A play may have had a variable such as tfherd_my_notes since before we could see a play's."""
    passed_over = set()
    for host, given in tagged.items():
        for name in [name for name in given if name not in _READ]:
            if not is_near_a_variable(name, ROLE_VARIABLES) and name not in hostvars[host]:
                passed_over.add(plain(name))
                del given[name]
    for name in sorted(passed_over):
        events.warn(f"{name} is not one of tfherd's variables, and has no effect on it.")


def _origins(variables: dict[str, Any]) -> dict[str, str]:
    tags = {plain(name): Origin.get_tag(name) or Origin.get_tag(value) for name, value in variables.items()}
    return {name: shown(Path(plain(tag.path))) for name, tag in tags.items() if tag and tag.path}


def _is_the_commands(source: str) -> bool:
    """With --playbook, the command's options come as one more inventory, beside Ansible's temporary files."""
    return Path(source).resolve() == Path(constants.DEFAULT_LOCAL_TMP).resolve().with_name("options")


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
