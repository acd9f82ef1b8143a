"""find_released_names.py NAMES.json: print those that do not import, or no longer take their parameters."""

import importlib
import inspect
import json
import sys


def lack(module, path, parameters):
    found = importlib.import_module(module)
    for name in path:
        if any(name in getattr(each, "__annotations__", ()) for each in getattr(found, "__mro__", ())):
            return None
        found = inspect.getattr_static(found, name)
    if parameters is None or not inspect.isfunction(getattr(found, "__func__", found)):
        return None
    function = getattr(found, "__func__", found)
    now = inspect.signature(function).parameters
    renamed = getattr(function, "renamed_parameters", {})
    wanted = [renamed.get(name, name) for name in parameters]
    added = [name for name in now if name not in wanted and now[name].default is inspect.Parameter.empty]
    return None if list(now)[: len(wanted)] == wanted and not added else f"takes {list(now)}"


lacking = {}
with open(sys.argv[1]) as file:
    for module, path, parameters in json.load(file):
        try:
            problem = lack(module, path, parameters)
        except (ImportError, AttributeError) as error:
            problem = repr(error)
        if problem:
            lacking[f"{module}:{'.'.join(path)}"] = problem
print(json.dumps(lacking))
