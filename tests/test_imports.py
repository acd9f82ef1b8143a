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
    ("package", "forbidden"),
    [
        ("trainer", {"tfherd", "ansible", "ansible_collections", "plugins"}),
        ("launcher", {"tfherd", "ansible", "ansible_collections", "plugins", "trainer"}),
        ("tfherd", {"tensorflow", "trainer", "launcher", "plugins"}),
        ("plugins", {"tensorflow", "trainer", "launcher"}),
    ],
)
def test_imports_point_one_way(package, forbidden):
    files = list((ROOT / package).rglob("*.py"))
    assert files
    assert [(file, name) for file in files for name in imported(file) & forbidden] == []


@pytest.mark.parametrize("program", ["port_check.py", "parcel.py", "unpack.py"])
def test_a_program_that_is_sent_as_text_needs_only_the_standard_library(program):
    assert imported(ROOT / "launcher/_standalone" / program) <= sys.stdlib_module_names
