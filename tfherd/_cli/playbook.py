"""Run a playbook, and show its events in place of Ansible's own output."""

import codecs
import locale
import os
import re
import select
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from types import FrameType

import yaml

from tfherd._base import events
from tfherd._base.errors import UserError, last_lines
from tfherd._base.paths import COLLECTION
from tfherd._context import inventory_cache
from tfherd._hosts.inventory import MOST_TASKS

_FORKS = 32
_ENDING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_SECONDS_TO_END = 1
_SECONDS_FOR_WORKERS_TO_END = 5
_YAML = (".yml", ".yaml", ".json")
# Collecting garbage as often as Python does slows Ansible's start.
_WITH_LESS_SWEEPING = (
    "import gc, runpy, sys; gc.set_threshold(100_000); del sys.argv[0];"
    "runpy.run_path(sys.argv[0], run_name='__main__')"
)
_SETTINGS = {
    "ANSIBLE_DEPRECATION_WARNINGS": "false",
    "ANSIBLE_INVENTORY_UNPARSED_FAILED": "true",
    "ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED": "true",
    "ANSIBLE_RETRY_FILES_ENABLED": "false",
    "OBJC_DISABLE_INITIALIZE_FORK_SAFETY": "YES",  # or macOS aborts Ansible's forked workers
}


@dataclass
class Outcome:
    code: int = 0
    signal: int = 0  # that interrupted it
    heard: set[str] = field(default_factory=set)  # kinds of events


class _Interrupted(BaseException):
    pass


class _Literal(str):
    """Text that Ansible must not take for a template."""


class _Dumper(yaml.SafeDumper):
    pass


_Dumper.add_representer(
    _Literal, lambda dumper, text: dumper.represent_scalar("!unsafe", str(text), style='"')
)


def run(
    name: str,
    inventory: Path,
    variables: Mapping[str, object],
    options: Sequence[str],
    verbosity: int,
    remembered: Path | None = None,
    own: Path | None = None,
) -> Outcome:
    """`own` is the user's playbook, in place of ours of that `name`."""
    if own and not own.is_file():
        raise UserError(f"--playbook: there is no file {own}. Name one, such as examples/playbooks/best.yml.")
    if not inventory.exists():
        raise UserError(f"{inventory}: there is no such inventory. Name one with -i (make: INVENTORY=).")
    if options and not options[0].startswith("-"):
        raise UserError(
            f"{options[0]} is an unexpected argument. "
            "Put -i before an inventory, and --set before each setting."
        )
    # To follow a host takes a worker for good.
    forks = MOST_TASKS if name in ("logs", "fetch", "tensorboard") else _FORKS
    with tempfile.TemporaryDirectory(prefix="tfherd-") as scratch, tempfile.TemporaryFile() as transcript:
        # In a file, since --set may carry a secret.
        variables_file = Path(scratch, "options/group_vars/all.yml")
        variables_file.parent.mkdir(parents=True)
        variables_file.write_text(yaml.dump({k: _literal(v) for k, v in variables.items()}, Dumper=_Dumper))
        program = str(Path(sys.executable).with_name("ansible-playbook"))
        argv = [
            *(sys.executable, "-Pc", _WITH_LESS_SWEEPING, program),
            str(own.absolute() if own else COLLECTION / "playbooks" / f"{name}.yml"),
            f"--inventory={inventory.absolute()}",
            _as_defaults(variables_file) if own else f"--extra-vars=@{variables_file}",
            *(f"--forks={forks}", *["-v"] * (verbosity - 1), *options),
        ]
        # Ansible's temporary files hold the job too, and it does not remove them if it is killed.
        environment = _environment(inventory) | {"ANSIBLE_LOCAL_TEMP": scratch}
        environment |= {inventory_cache.VARIABLE: str(remembered)} if remembered else {}
        environment |= (
            {"ANSIBLE_STDOUT_CALLBACK": "tfherd.cluster._progress"} if own and not verbosity else {}
        )
        outcome = _relay(argv, environment, None if verbosity else transcript.fileno())
        transcript.seek(0)
        said = transcript.read().decode(errors="replace")
    if outcome.signal or "error" in outcome.heard or verbosity:
        return outcome
    if outcome.code:
        raise UserError(_ansible_error(said, inventory))
    if "no hosts matched" in said and not outcome.heard:
        if own:
            raise UserError(f"{own}: no host of {inventory} is in any of its plays. Check their `hosts`.")
        raise UserError(f"{inventory}: it lists no hosts. Add some, in the groups ps and workers.")
    if not outcome.heard and "PLAY RECAP" not in said:
        events.output(said.strip())  # such as --list-tasks
    if unmatched := re.findall(r"Could not match supplied host pattern, ignoring: (.*)", said):
        cure = "Check --limit, and the plays' hosts." if own else "Check --limit."
        events.warn(f"{inventory} has no host or group {', '.join(unmatched)}. {cure}")
    return outcome


def _as_defaults(variables_file: Path) -> str:
    """As an inventory's variables. Extra variables would win over the job that a play gives a role."""
    folder = variables_file.parents[1]
    (folder / "hosts.yml").write_text("all: {}\n")
    return f"--inventory={folder}"


def _literal(value: object) -> object:
    if isinstance(value, list):
        return [_literal(item) for item in value]
    return _Literal(value) if isinstance(value, str) else value


def _environment(inventory: Path) -> dict[str, str]:
    environment = os.environ | _SETTINGS
    if not _has_utf8_locale():  # without one, Ansible does not start
        environment["LC_ALL"] = "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8"
    if inventory.suffix.lower() in _YAML and inventory.suffix not in _YAML:
        environment["ANSIBLE_INVENTORY_PLUGIN_EXTS"] = inventory.suffix
    for path in [inventory, *inventory.glob("*")]:
        if path.is_file():
            with path.open("rb") as file:
                if file.read(3) == codecs.BOM_UTF8:  # only then, since this hides the user's own setting
                    environment["ANSIBLE_INVENTORY_ENABLED"] = "script,auto,yaml,tfherd.cluster.ini,toml"
    return environment


def _has_utf8_locale() -> bool:
    try:
        locale.setlocale(locale.LC_ALL, "")
    except locale.Error:
        return False
    return locale.getencoding() == "UTF-8"


def _relay(argv: list[str], environment: dict[str, str], transcript: int | None) -> Outcome:
    outcome = Outcome()
    reading, writing = os.pipe()
    all_ended, inherited = os.pipe()  # readable once Ansible and every worker that it forked are gone
    process = subprocess.Popen(
        argv,
        env=environment | {events.PIPE_VARIABLE: str(writing)},
        pass_fds=[writing, inherited],
        stdout=transcript,
        stderr=transcript,
    )
    os.close(writing)
    os.close(inherited)

    def interrupt(number: int, frame: FrameType | None) -> None:
        if not outcome.signal:
            outcome.signal = number
            if not pipe.closed:
                raise _Interrupted

    before = {number: signal.getsignal(number) for number in _ENDING}
    try:
        # Closing the pipe ends Ansible's workers, which no signal from the terminal reaches.
        with suppress(_Interrupted), open(reading, encoding="ascii") as pipe:
            for number in _ENDING:
                if before[number] != signal.SIG_IGN or number != signal.SIGHUP:  # as under nohup
                    signal.signal(number, interrupt)
            for line in pipe:
                event = events.parse(line)
                outcome.heard.add(event.kind)
                events.emit(event)
            process.wait()
    finally:
        for harsher in (process.terminate, process.kill):
            with suppress(subprocess.TimeoutExpired):
                process.wait(_SECONDS_TO_END)
            harsher()
        outcome.code = process.wait()
        # Workers can outlive it, and would write its temporary files again while we remove them.
        select.select([all_ended], [], [], _SECONDS_FOR_WORKERS_TO_END)
        os.close(all_ended)
        for number, handler in before.items():
            signal.signal(number, handler)
    return outcome


def _ansible_error(said: str, inventory: Path) -> str:
    if re.search("no vault secrets|Decryption failed", said):
        return (
            f"{inventory}: its vault needs the right password. "
            "Add `-- --ask-vault-pass` or `-- --vault-password-file=FILE` (make: in ARGS=)."
        )
    # Ansible tries each of its inventory readers in turn; only the one for this kind of file has a point.
    reader = "yaml" if inventory.suffix.lower() in _YAML else "ini"
    unparsed = re.search(rf"Failed to parse inventory with '[\w.]*{reader}' plugin: (.*)", said)
    if unparsed and "Completely failed to parse" in said:
        line = re.search(rf"Origin: {re.escape(str(inventory.absolute()))}:(\d+)", said)
        place = f"{inventory}, line {line[1]}" if line else inventory
        cause = "A [ is never closed." if "values to unpack" in unparsed[1] else unparsed[1]
        if "Expected key=value" in cause:
            cause += '. A value with a space needs quotes, as in tfherd_gpus="0, 1".'
        if inventory.is_file() and "\N{NO-BREAK SPACE}".encode() in inventory.read_bytes():
            cause = "It holds a no-break space, as text copied from a web page may. Type plain spaces."
        return f"{place}: Ansible cannot read it. {cause}\nSee the examples in inventory/."
    errors = re.findall(r"^(?:\[ERROR\]|ansible-playbook: error): (.*)", said, flags=re.MULTILINE)
    where = "".join(f" ({each})" for each in re.findall(r"^\[ERROR\]: .*\nOrigin: (.*:\d+):", said, re.M)[:1])
    cause = errors[0] if errors else last_lines(said, 10)
    return f"Ansible stopped{where}: {cause}\nAdd -v to see all its output."
