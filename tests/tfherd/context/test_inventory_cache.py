import pytest

from tests.tfherd.builders import write
from tfherd._context import inventory_cache


def test_any_edit_of_the_inventory_or_its_variables_is_another_inventory(tmp_path):
    places = set()
    for files in (
        {"hosts.ini": "[workers]\na"},
        {"hosts.ini": "[workers]\nb"},
        {"host_vars/b/x.yml": "a: 1"},
    ):
        places.add(inventory_cache.place(write(tmp_path, files) / "hosts.ini"))
    assert len(places - {None}) == 3


@pytest.mark.parametrize(
    "text",
    ["#!/bin/sh\n", "a ansible_password=x", "$ANSIBLE_VAULT;1.1", "a ansible_host={{ b }}", "plugin: x"],
)
def test_an_inventory_that_may_vary_or_holds_a_secret_is_not_remembered(tmp_path, text):
    assert inventory_cache.place(write(tmp_path, {"hosts": text}) / "hosts") is None
