import itertools

import pytest
import yaml
from ansible.playbook.block import Block
from ansible.playbook.play import Play
from ansible.playbook.task import Task

from tests.tfherd.builders import refusal
from tfherd._base.paths import COLLECTION, ROLES
from tfherd._context import needs
from tfherd._context.options import Options


def test_each_role_and_playbook_has_its_needs():
    names = {*ROLES, *(path.stem for path in COLLECTION.glob("playbooks/*.yml"))} - {"role"}
    assert {needs.of(name).name for name in names} == names


@pytest.mark.parametrize(
    ("tags", "skipped", "inherited", "name", "starts"),
    [
        ("all", "", "", "deploy", True),
        ("all", "nfs collect", "", "deploy", True),
        ("train", "", "train", "deploy", True),
        ("nfs", "", "train", "nothing", False),
        ("nfs code", "", "", "code", False),
        ("preflight", "", "", "preflight", False),
        ("code data", "", "", "roles", False),
        ("all", "code", "", "roles", True),
        ("clean", "", "", "clean", False),
    ],
)
def test_tags_make_a_deploy_into_less(tags, skipped, inherited, name, starts):
    found = needs.of_a_deploy(tags.split(), skipped.split(), inherited.split())
    assert (found.name, found.starts) == (name, starts)


def test_the_roles_taken_for_selected_are_those_that_ansible_runs():
    tasks = yaml.safe_load((COLLECTION / "playbooks/deploy.yml").read_text())[0]["tasks"][1:]
    choices = [["all"], ["tagged"], ["untagged"], ["nfs"], ["train"], ["code", "stop"], ["all", "clean"]]
    for tags, skipped, inherited in itertools.product(
        choices, [[], ["nfs"], ["code"]], [[], ["train"], ["always"]]
    ):
        running = set()
        for given in tasks:
            task, own = (
                Task(Block(Play())),
                given["tags"] if isinstance(given["tags"], list) else [given["tags"]],
            )
            task.tags = [*own, *inherited]
            if task.evaluate_tags(tags, skipped, {}) and ("never" not in own or own[-1] in tags):
                running.add(own[-1])
        assert needs.selected_roles(tags, skipped, inherited) - {"preflight"} == running


def test_a_misspelt_role_is_refused_but_another_playbooks_tag_may_be_skipped():
    assert "Did you mean code?" in refusal(needs.refuse_misspelt, ["cod"], [])
    assert "Did you mean collect?" in refusal(needs.refuse_misspelt, ["all"], ["colect"])
    assert needs.refuse_misspelt(["all"], ["nfs"]) is None


def test_settings_may_be_lines_or_mappings():
    given = ["a=1", {"name": "b", "args": {"lr": 0.1, "widths": [3, 4]}, "data": None}]
    assert Options.of({"set": given}).set == ("a=1", "name=b", "args.lr=0.1", "args.widths=3,4", "data=")
