"""The `@reboot` line of resume_after_reboot, and the shell commands that add and remove it.

They are in shell since a line must be able to remove itself when all else of ours has gone from the host.
"""

import hashlib
import shlex

SCRIPT = "come-back"  # in a host's frozen/ for as long as the launch may come back there
LONGEST_LINE = 990  # cron's limit for a command is 998

# One user has one crontab on a machine, whatever the tfherd_home. After 15 s, the lock's holder is dead.
_LOCK = (
    "l=/tmp/tfherd-crontab-$(id -u); n=0; "
    "until mkdir $l 2>/dev/null || [ $((n+=1)) -gt 150 ]; do sleep 0.1; done"
)
# The X keeps the last line break, or its lack. cron turns \% into %, and so does a shell.
_READ = "t=$(crontab -l && echo X)"
_WRITE = r"""if [ "$t" = X ]; then crontab -r; else printf \%s "$t" | sed '$s/X$//' | crontab -; fi"""


def line(runs: str, name: str, host: str, launch: str, mount: str) -> str:
    """`mount` is the part of /proc/mounts that shows the disk of `runs`, which may come after cron starts.

    It waits 30 s for `runs`, or a day while that disk is missing.
    """
    mark = f"tfherd-{_short(f'{runs}/{name}')}-{launch}-{_short(host)}"
    has_waited = f"[ $((n+=1)) -gt 17280 ] || {{ [ $n -gt 6 ] && grep -qF {_quoted(mount)} /proc/mounts; }}"
    return "; ".join(
        [
            "@reboot exec >/dev/null 2>&1",  # or cron would send mail
            f'r={_quoted(runs)}; s="$r"/{name}/hosts/{host}/frozen/{SCRIPT}',
            f'n=0; until [ -d "$r" ] || {has_waited}; do sleep 5; done',
            '[ ! -f "$s" ] || exec sh "$s" >"$s.log" 2>&1',
            "PATH=$PATH:/usr/local/bin",
            f"{_editing(f'/{mark}/d')} # {mark}",
        ]
    )


def adding(new: str) -> str:
    """It comes first, where no SHELL or other variable of the user's holds for it."""
    has_none = 'case $(crontab -l 2>&1 >/dev/null) in *"no crontab"* | *"No such file"*) ;; *) false ;; esac'
    read = f"{{ {_READ} || {{ {has_none} && t=X; }}; }}"
    others = _without(f"/{new.rpartition(' ')[2]}/d")
    return _locked(f"{read} && {others} && t={shlex.quote(new)}'\n'$t && {_WRITE}")


def removing(launch: str, host: str) -> str:
    return _removing(f"/# tfherd-[0-9a-f]*-{launch}-{_short(host)}$/d")


def removing_all(run: str, spared_launch: str | None = None) -> str:
    """Under whichever names the inventories had for this machine."""
    deletion = f"{{/-{spared_launch}-/!d;}}" if spared_launch else "d"
    return _removing(f"/# tfherd-{_short(run)}-[0-9a-f-]*$/{deletion}")


def _removing(sed: str) -> str:
    """It writes nothing unless there is such a line."""
    has_one = f'{{ {_READ}; }} 2>/dev/null && before=$t && {_without(sed)} && [ "$t" != "$before" ]'
    return f"if {has_one}; then {_editing(sed)}; fi"


def _editing(sed: str) -> str:
    return _locked(f"{_READ} && {_without(sed)} && {_WRITE}")


def _without(sed: str) -> str:
    return rf"""t=$(printf \%s "$t" | sed '{sed}')"""


def _locked(commands: str) -> str:
    return f"({_LOCK}; trap 'rmdir $l' EXIT; {commands})"


def _quoted(text: str) -> str:
    """For cron too, which takes a bare % for a line break, and two backslashes for one."""
    spelt = {"'": "'\"'\"'", "%": r"'\%'", "\\": "\\''"}
    return "'" + "".join(spelt.get(character, character) for character in text) + "'"


def _short(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:10]
