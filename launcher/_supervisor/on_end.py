"""The job's `on_end` command. It runs after the keeper has exited, so it cannot change the run's result."""

import json
import os
import select
import signal
import subprocess
import time
from contextlib import suppress

from _tfherd_shared.records import FORMAT, RunRecord
from _tfherd_shared.standing import without_keeper
from launcher._store import history
from launcher._store.run_folder import RunFolder

TIME_LIMIT = 60.0


def run(run: RunFolder) -> None:
    record = json.dumps(without_keeper(_last_record(run)), indent=2) + "\n"
    try:
        code = _run_to_the_end(["/bin/sh", str(run.frozen / "on_end.command")], record.encode())
    except subprocess.TimeoutExpired:
        print(f"on_end had not finished after {TIME_LIMIT:g} s, and was killed. The run's result stands.")
        return
    if code:
        how = f"exited with code {code}" if code > 0 else f"was killed by signal {-code}"
        print(f"on_end {how}. The run's result stands.")


def _last_record(run: RunFolder) -> RunRecord:
    """There is none if the keeper died at once."""
    launch = run.launch()
    unwritten: RunRecord = {
        "format": FORMAT,
        "name": run.root.name,
        "id": launch["id"],
        "launch": launch["launch"],
        "state": "queued",
        "keeper": run.host,
        "chief": None,
        "tasks": [],
    }
    return history.own_record(run) or unwritten


def _run_to_the_end(argv: list[str], given: bytes) -> int:
    """Also waits for what the command leaves in the background, which is how `mail` sends."""
    deadline = time.monotonic() + TIME_LIMIT
    all_gone, inherited = os.pipe()
    with subprocess.Popen(argv, stdin=subprocess.PIPE, pass_fds=[inherited], process_group=0) as command:
        os.close(inherited)
        try:
            command.communicate(given, TIME_LIMIT)
            if not select.select([all_gone], [], [], max(0, deadline - time.monotonic()))[0]:
                raise subprocess.TimeoutExpired(argv, TIME_LIMIT)
        finally:
            os.close(all_gone)
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(command.pid, signal.SIGKILL)
    return command.returncode
