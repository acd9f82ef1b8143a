"""The manual builds, and its tables agree with the code."""

import re
import subprocess
import sys

import pytest
import typer

from tests.docs.generate import PAGES, ROOT, leaves
from tfherd._cli.main import app
from tfherd._hosts.inventory import Settings
from tfherd._job.schema import Job
from tfherd._steps.export import FORMATS


def first_column(page, header):
    (rows,) = re.findall(rf"^\| {header} \|.*?\n\n", (ROOT / "docs" / page).read_text(), re.M | re.S)
    return set(re.findall(r"\n\| `([^`]+)`", rows))


def test_it_builds_strictly_and_has_every_heading_that_the_readme_links_to(tmp_path):
    argv = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path]
    done = subprocess.run(argv, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    links = re.findall(r"\]\((?!https:)([^)#]+)#?([^)]*)\)", (ROOT / "README.md").read_text())
    assert len(links) > 20
    for path, anchor in links:
        assert (ROOT / path).is_file()
        built = tmp_path / path.removeprefix("docs/").replace(".md", ".html")
        assert not anchor or f'id="{anchor}"' in built.read_text(), f"{path}#{anchor}"


@pytest.mark.parametrize("name", PAGES)
def test_a_generated_page_is_up_to_date(name):
    assert (ROOT / "docs" / name).read_text() == PAGES[name](), "run `make docs`"


def test_every_job_key_host_variable_command_and_format_has_its_row():
    assert first_column("reference.md", "Key") == set(Job.model_fields)
    assert first_column("reference.md", "Host variable") == {x.alias for x in Settings.model_fields.values()}
    commands = {path.split()[1] for path, _ in leaves(typer.main.get_command(app), "tfherd")}
    assert {row.split()[1] for row in first_column("reference.md", r"Command \| What it does")} == commands
    assert first_column("export.md", "`--format`") == set(FORMATS)
