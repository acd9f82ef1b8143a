"""What import-linter cannot say: that some files need nothing but the standard library."""

import ast
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def imported(path):
    names = set()
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and not node.level:
            names.add(node.module)
    return {name.partition(".")[0] for name in names}


@pytest.mark.parametrize(
    ("folder", "allowed"),
    [
        ("launcher/_standalone", set()),
        ("launcher/_store", {"launcher", "_tfherd_shared"}),
        ("_tfherd_shared", {"_tfherd_shared", "tensorflow"}),  # only within a function that tasks call
    ],
)
def test_what_is_sent_as_text_needs_only_the_standard_library(folder, allowed):
    files = list((ROOT / folder).glob("*.py"))
    assert files
    assert {name for file in files for name in imported(file)} - sys.stdlib_module_names == allowed


@pytest.mark.parametrize(
    ("folder", "forbidden"),
    [
        ("plugins", {"tensorflow", "trainer", "launcher"}),
        ("launcher/shim", {"launcher", "_tfherd_shared", "trainer"}),
    ],
)
def test_folders_that_are_no_packages_keep_to_their_side(folder, forbidden):
    files = list((ROOT / folder).rglob("*.py"))
    assert files
    assert [(file, name) for file in files for name in imported(file) & forbidden] == []
