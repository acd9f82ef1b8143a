"""Every name that a release offered, as its source in the git history has them."""

import ast
import json
import re
import subprocess
import sys

import pytest

from _tfherd_shared import old_imports
from _tfherd_shared.moved import MOVED
from tests import released
from tests.trainer.harness import ROOT, environment, interpreter
from tfherd._runtime import layers
from tfherd._steps import _registry as registry


@pytest.fixture(params=[released.FORMAT_1, released.FLAT_LAYOUT])
def release(request):
    if not released.is_there(request.param):
        pytest.skip("this copy has not that release in its git history")
    return released.checkout(request.param)


def names_in(body, path=()):
    for node in body:
        targets = getattr(node, "targets", [getattr(node, "target", None)])
        assigned = [each.id for top in targets if top for each in ast.walk(top) if isinstance(each, ast.Name)]
        for name in [node.name] if hasattr(node, "name") else assigned:
            if name.startswith("_") and name != "__init__":
                continue
            parameters = None
            if isinstance(node, ast.FunctionDef):
                given = node.args
                listed = [*given.posonlyargs, *given.args, given.vararg, *given.kwonlyargs, given.kwarg]
                parameters = [each.arg for each in listed if each]
            yield [*path, name], parameters
            if isinstance(node, ast.ClassDef):
                yield from names_in(node.body, (*path, name))


def offered(release, package):
    for file in sorted((release / package).rglob("*.py")):
        parts = file.relative_to(release).with_suffix("").parts
        parts = parts[:-1] if parts[-1] == "__init__" else parts
        if "shim" not in parts and not any(re.match("_[^_]", part) for part in parts):
            yield ".".join(parts), [], None
            yield from ((".".join(parts), *each) for each in names_in(ast.parse(file.read_bytes()).body))


@pytest.mark.parametrize("package", ["tfherd", "launcher", "trainer"])
def test_each_released_name_imports_and_takes_its_parameters(release, package, tmp_path):
    names = list(offered(release, package))
    assert len(names) > 100
    (tmp_path / "names.json").write_text(json.dumps(names))
    tools = next((layers.unpacked(layers.tools()) / "lib").glob("python*/site-packages"))  # for supervisor
    argv = [interpreter() if package == "trainer" else sys.executable, "tests/scripts/find_released_names.py"]
    env = environment(PYTHONPATH=f"{ROOT}:{tools}" if package == "launcher" else str(ROOT))
    done = subprocess.run([*argv, tmp_path / "names.json"], cwd=ROOT, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == {}


def test_each_released_step_is_found(release):
    files = [*release.glob("roles/**/*.yml"), *release.glob("playbooks/*.yml")]
    steps = {name for file in files for name in re.findall(r"step: (\S+)", file.read_text())}
    assert len(steps) > 30
    assert all(callable(registry.find(name)) for name in steps)


def test_an_old_path_gives_the_very_same_module():
    for old, new in MOVED.items():
        if re.fullmatch(r"tfherd[\w.]+", old):
            assert old_imports.resolve(old) is old_imports.resolve(new)


def test_a_renamed_parameter_is_taken_by_either_name():
    from tfherd import reach

    door = reach.Door("a", "a.example.org", 1, ("b",))
    said = {"b": "a.example.org 1 timed out"}
    (old,) = reach.problems(doors=[door], knocks=said, listening=())
    assert [old] == list(reach.problems(endpoints=[door], answers=said, listening=()))


def test_an_old_path_runs_as_a_program():
    asked = json.dumps({"logs": "/", "marks": {}, "lines": 1, "to_the_end": True})
    assert (
        subprocess.check_output([sys.executable, "-m", "launcher.tail"], input=asked, cwd=ROOT, text=True)
        == "{}\n"
    )


def test_a_users_own_trainer_is_not_taken_for_ours(tmp_path):
    (tmp_path / "trainer").mkdir()
    program = "import tfherd, importlib.util as util; print(util.find_spec('trainer.model'))"
    assert subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True) == "None\n"


def test_nothing_of_ours_uses_an_old_path_or_what_is_retired():
    program = (
        "import pkgutil, sys, tfherd\n"
        "for each in pkgutil.walk_packages(tfherd.__path__, 'tfherd.'):\n"
        "    each.name.startswith('tfherd._') and __import__(each.name)\n"
        "print([name for name in sys.modules if name.startswith('tfherd.') and name[7] != '_'])"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "['tfherd.legacy']\n"


@pytest.mark.parametrize("package", ["tfherd", "launcher", "trainer"])
def test_no_module_has_become_public_since(package):
    if not released.is_there(released.FLAT_LAYOUT):
        pytest.skip("this copy has not that release in its git history")
    now, then = (
        {each[0] for each in offered(root, package)}
        for root in (ROOT, released.checkout(released.FLAT_LAYOUT))
    )
    assert {name for name in now - then if not re.search(r"\.(legacy|nets)\.", name)} == set()
