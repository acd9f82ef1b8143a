"""The user's own master connection to a host, which is the only way in where a login needs a second factor.

Ansible gives ssh a ControlPath of its own, and so hides the one in the user's SSH config.
"""

import re
import shlex
import subprocess
import sys
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from tfherd._transport import become_pipe, master_pipe
from tfherd._transport.link import _NOT_LET_IN, _SSH_FAILED, _CannotConnect, _ours
from tfherd._transport.piped import Piped

_WORDS_OF_A_WRAPPER = 4  # Python, its flags, become_pipe.py or master_pipe.py, and its first argument
_OF_ANSIBLE = re.compile(r'ControlPath="(.*)"')
_DENIED = re.compile(r"Permission denied \((.*)\)")
_TO_REACH_IT = re.compile(r"(?i)(port|user|proxyjump|proxycommand|controlpath|identityfile)[= ]")


class Master:
    def __init__(self, ssh: list[str]) -> None:
        """`ssh` is Ansible's command line, which ends with the host."""
        self._ssh = ssh
        found = [
            (place, match[1]) for place, word in enumerate(ssh) if (match := _OF_ANSIBLE.fullmatch(word))
        ]
        place, self._path_of_ansible = found[-1] if found else (0, "")
        self._as_the_user = [*ssh[: place - 1], *ssh[place + 1 :]] if found else ssh
        self.is_silent = False

    def pipe(self) -> list[str] | None:
        """None if there is no master that answers, or no need of one."""
        self.is_silent = False
        if master_pipe.is_open(self._path_of_ansible) or not master_pipe.is_open(self._path):
            return None
        if master_pipe.answers(self._path, self._ssh):
            return [sys.executable, "-IS", master_pipe.__file__, self._path, *self._ssh]
        self.is_silent = True
        if not self._path_of_ansible:  # so ssh would turn to that master again
            raise self._silence()
        return None

    def explain(self, said: str) -> None:
        """Raise, if ssh has failed for want of a master that answers."""
        denied = _DENIED.search(_ours(said))
        if master_pipe.SILENT in said or (denied and self.is_silent):
            raise self._silence()
        if not denied:
            return
        setting = (
            "" if self._path else "put `ControlPath ~/.ssh/master-%C` at the top of ~/.ssh/config, then "
        )
        how = f"{setting}open a master connection with `{self._command('-fNM')}`, and try again."
        if jump := self._config.get("proxyjump"):
            how += f" If it is the jump host {jump} that asks, open a master connection to that host."
        if "publickey" in denied[1]:
            raise _CannotConnect(denied[0], f"{_NOT_LET_IN} If its login needs a second factor, {how}")
        plain = "For a plain password, give the right one with `-- --ask-pass`."
        raise _CannotConnect(denied[0], f"Its login asks for a second factor, so {how} {plain}")

    def _silence(self) -> ConnectionError:
        closing, opening = self._command("-O", "exit"), self._command("-fNM")
        return _CannotConnect(master_pipe.SILENT, f"Close it with `{closing}`, then run `{opening}`.")

    def _command(self, *flags: str) -> str:
        """For the user to type. It has the inventory's options that choose the host and the socket."""
        options = [
            word
            for flag, value in pairwise(self._as_the_user)
            if flag in ("-F", "-J", "-S", "-l", "-p") or (flag == "-o" and _TO_REACH_IT.match(value))
            for word in (flag, re.sub(r'^(\w+)="(\S*)"$', r"\1=\2", value))
        ]
        return shlex.join([self._ssh[0], *flags, *options, self._ssh[-1]])

    @property
    def _path(self) -> str:
        return "" if (path := self._config.get("controlpath", "none")) == "none" else path

    @cached_property
    def _config(self) -> dict[str, str]:
        argv = [self._as_the_user[0], "-G", *self._as_the_user[1:]]
        try:
            done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, check=False)
        except OSError:  # the login that follows says so
            return {}
        lines = done.stdout.decode(errors="surrogateescape").splitlines()
        return {name: value for name, _, value in (line.partition(" ") for line in lines)}


@dataclass(frozen=True, kw_only=True)
class _Recalled(Piped):
    master: Master

    def execute(self, command: str, stdin: bytes | None) -> tuple[int, bytes, bytes]:
        code, out, err = super().execute(command, stdin)
        if code == _SSH_FAILED:
            self.master.explain(err.decode(errors="replace"))
        return code, out, err


def recalled(pipe: list[str]) -> Piped:
    """A pipe that an earlier command has noted. A master may have been opened or closed since."""
    become = pipe[:_WORDS_OF_A_WRAPPER] if become_pipe.__file__ in pipe else []
    ssh = pipe[len(become) + _WORDS_OF_A_WRAPPER * (master_pipe.__file__ in pipe) :]
    if "-T" not in ssh:  # this machine
        return Piped(pipe)
    master = Master(ssh)
    try:
        return _Recalled([*become, *(master.pipe() or ssh)], master=master)
    except ConnectionError:
        return _Recalled([*become, ssh[0], "-oControlPath=none", *ssh[1:]], master=master)
