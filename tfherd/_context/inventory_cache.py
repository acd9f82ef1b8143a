"""How Ansible last resolved an inventory, so that `status`, `ls` and their like need not start it.

Starting Ansible takes ten times as long as asking the hosts. Only an inventory of plain files, which gives
the same answer every time and holds no password, is remembered.
"""

import hashlib
import json
import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from tfherd._base.cache import write_whole
from tfherd._base.paths import COLLECTION, VERSION, cache_dir
from tfherd._transport import selection

VARIABLE = "TFHERD_SHORTCUT"  # tells the playbook's steps where to note what Ansible resolved

_FORMAT = 3  # the pipes of earlier ones become another user in other ways, or not at all
_LARGEST_FILE = 1_000_000
_MAY_VARY = re.compile(rb"\$ANSIBLE_VAULT|\{[{%]|plugin|pass|\A#!")
_OF_THE_INVENTORY = ("groups", "origins", "inventory_sources", "secret_files")
_OF_A_HOST = re.compile(r"ansible_.*|tfherd_(workers|gpus|address|port|home|python|share_gpus)")


def place(inventory: Path) -> Path | None:
    """Where this inventory is remembered, as it now stands; None if it cannot be."""
    settings = sorted((key, text) for key, text in os.environ.items() if key.startswith("ANSIBLE_"))
    digest = hashlib.sha256(
        repr([_FORMAT, VERSION, COLLECTION, Path.cwd(), inventory.absolute(), settings]).encode()
    )
    configs = [os.environ.get("ANSIBLE_CONFIG", "ansible.cfg"), "~/.ansible.cfg", "/etc/ansible/ansible.cfg"]
    for source in [*selection.inventory_files([inventory]), *(Path(each).expanduser() for each in configs)]:
        for file in sorted(filter(Path.is_file, [source, *source.glob("**/*")])):
            if not os.access(file, os.R_OK) or file.stat().st_size > _LARGEST_FILE:
                return None
            if _MAY_VARY.search(content := file.read_bytes()):
                return None
            digest.update(repr([file, content]).encode())
    return None if "PASS" in repr(settings) else cache_dir() / "inventories" / digest.hexdigest()[:16]


def note_inventory(given: Mapping[str, Any]) -> None:
    variables = {
        host: {name: value for name, value in own.items() if _OF_A_HOST.fullmatch(name)}
        for host, own in given["variables"].items()
    }
    _note("inventory", {**{key: given[key] for key in _OF_THE_INVENTORY}, "variables": variables})


def note_pipe(host: str, find: Callable[[], list[str] | None]) -> None:
    if VARIABLE in os.environ and (argv := find()):
        _note(f"host-{host}", argv)


def _note(name: str, value: object) -> None:
    if folder := os.environ.get(VARIABLE):
        with suppress(OSError):  # a cache that cannot be written only costs time
            write_whole(Path(folder, f"{name}.json"), json.dumps(value).encode())


def recall(folder: Path) -> tuple[dict[str, Any], dict[str, list[str]]] | None:
    """What Ansible made of the inventory, and each host's pipe."""
    try:
        resolved = json.loads((folder / "inventory.json").read_bytes())
        pipes = {
            host: json.loads((folder / f"host-{host}.json").read_bytes()) for host in resolved["variables"]
        }
    except (OSError, ValueError):
        return None
    return resolved, pipes
