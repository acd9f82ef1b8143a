"""Start a lab of bare SSH hosts, run a command as their laptop, then end the lab.

The laptop has no internet inside the lab, so run `make build` first.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from tests.lab import HostSpec, Lab, LabError
from tfherd._base.errors import UserError
from tfherd._base.paths import cache_dir


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m tests.lab", description=__doc__)
    parser.add_argument("--hosts", type=int, default=3, metavar="N", help="node1 to nodeN (default: 3)")
    parser.add_argument(
        "--folder",
        type=Path,
        metavar="DIR",
        help="where to keep inventory.ini and the hosts' disks (default: a folder removed at the end)",
    )
    parser.add_argument("command", nargs="*", metavar="COMMAND", help="write it after -- (default: $SHELL)")
    options = parser.parse_args()
    if options.hosts < 1:
        parser.error("--hosts must be 1 or more")
    return options


def _write_inventory(lab: Lab) -> Path:
    names = [host.name for host in lab.hosts]
    inventory = lab.folder / "inventory.ini"
    inventory.write_text("\n".join(["[ps]", names[0], "", "[workers]", *names, ""]))
    return inventory


def main() -> int:
    options = _parse()
    with ExitStack() as stack:
        if not (folder := options.folder):
            # In the cache, because /tmp may be in memory and each host unpacks 1.6 GB.
            cache_dir().mkdir(parents=True, exist_ok=True)
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="lab-", dir=cache_dir())))
        specs = (HostSpec(f"node{number}") for number in range(1, options.hosts + 1))
        lab = stack.enter_context(Lab(folder, specs))
        print(_write_inventory(lab), flush=True)
        # Ctrl-C is the command's to handle, with the hosts still up. It would inherit SIG_IGN.
        signal.signal(signal.SIGINT, lambda *_: None)
        argv = lab.command(options.command or [os.environ.get("SHELL", "/bin/sh")])
        status = subprocess.run(argv, env=os.environ | lab.environment).returncode
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (LabError, UserError) as error:
        sys.exit(str(error))
