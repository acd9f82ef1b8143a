"""Whether systemd-logind kills a user's processes at logout, by the rules of logind.conf(5)."""

import posixpath

_TRUE = ("1", "yes", "y", "true", "t", "on")


def kills_at_logout(said: str) -> bool:
    """`said` is the probe's: the user, logind's own word or an empty line, and then each file's Kill lines.

    Lingering does not count. It keeps the user's services, but not what a login has started.
    """
    user, running, *lines = [*said.split("\n"), ""]
    kills, lists = running == "b true", dict[str, list[str]]()
    for key, value in _settings(lines):
        if key == "KillUserProcesses":
            kills = value.lower() in _TRUE
        else:
            lists[key] = [*lists.get(key, ()), *value.split()] if value else []
    if user in lists.get("KillExcludeUsers", ["root"]):
        return False
    return user in lists["KillOnlyUsers"] if lists.get("KillOnlyUsers") else kills


def _settings(lines: list[str]) -> list[tuple[str, str]]:
    """In the order in which they count. Of files with one name, the first hides the others."""
    files: dict[tuple[bool, str], list[tuple[str, str]]] = {}
    settings: list[tuple[str, str]] = []
    for line in lines:
        if line.startswith("/"):
            settings = []
            files.setdefault((".conf.d/" in line, posixpath.basename(line)), settings)
        else:
            key, _, value = line.partition("=")
            settings.append((key.strip(), value.strip()))
    return [setting for name in sorted(files) for setting in files[name]]
