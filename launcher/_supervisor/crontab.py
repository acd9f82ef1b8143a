"""What a host does so that a run which has ended does not come back."""

import os
import subprocess
from contextlib import suppress

from _tfherd_shared import crontab
from launcher._store.run_folder import RunFolder

_SECONDS_TO_EDIT = 30


def forget(run: RunFolder, launch: str) -> None:
    """A line that cannot be removed now finds no script at the next boot, and removes itself."""
    with suppress(OSError):
        (run.frozen / crontab.SCRIPT).unlink()
    with suppress(OSError, ValueError):
        if (plan := run.plan()) and not ("queue" in plan and plan["queue"]["resumes_after_reboot"]):
            return
    with suppress(OSError, subprocess.TimeoutExpired):
        subprocess.run(
            ["/bin/sh", "-c", crontab.removing(launch, run.host)],
            env={key: text for key, text in os.environ.items() if key != "LD_PRELOAD"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_SECONDS_TO_EDIT,
            check=False,
        )
