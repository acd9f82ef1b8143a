"""Ansible's INI inventory reader, for files that an editor saved with a byte-order mark."""

from ansible.plugins.inventory import ini

DOCUMENTATION = """
name: ini
short_description: Read an INI inventory that may begin with a byte-order mark
description: The C(tfherd) command enables this in place of C(ansible.builtin.ini) when a file needs it.
author: The tfherd authors
"""


class InventoryModule(ini.InventoryModule):
    def _parse(self, lines: list[str]) -> None:
        super()._parse([line.removeprefix("\ufeff") for line in lines])
