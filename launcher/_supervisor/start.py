"""Freeze the staged plan and bring up this host's supervisord; on the chief's host, the keeper too."""

import hashlib
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress

from _tfherd_shared import locks
from _tfherd_shared.files import write_json
from _tfherd_shared.records import Document, Launch
from launcher._links import files as link_files
from launcher._store import claims, history
from launcher._store import lock as run_lock
from launcher._store import start as store
from launcher._store.run_folder import RunFolder
from launcher._supervisor import crontab

_SECONDS_TO_COME_UP = 60
_ENVIRONMENT = "environment.json"
_STARTED_ALREADY = "Another deploy has just started this run. Deploy again to follow its progress."


class CannotStart(Exception):
    pass


def bring_up(run: RunFolder, launch: Launch, notes: list[Document] | None = None) -> list[str]:
    """Starts nothing if ports or GPUs of the plan have been taken since it was made, and returns those.

    `notes` gets what was moved aside or repaired.
    """
    with ExitStack() as stack:
        try:
            lock = stack.enter_context(locks.held(run.own / "lock", at_once=True))  # supervisord inherits it
        except BlockingIOError:
            raise CannotStart(_STARTED_ALREADY) from None
        if claims._words_if_alive(run.live):  # on a disk without flock, it had nothing to inherit
            raise CannotStart(_STARTED_ALREADY)
        if taken := claims.taken_since_planning(run):
            return taken
        ([] if notes is None else notes).extend(
            _prepare(run, launch)
        )  # which can be long, so not under claims.lock
        stack.enter_context(locks.held(run.root.parents[1] / "claims.lock"))
        if taken := claims.taken_since_planning(run):
            return taken
        freeze(run, launch)
        environment = _environment(run, launch)
        queue = run.plan().get("queue")
        if queue and (queue["resumes_after_reboot"] or queue["demand"]["min_workers"]):
            write_json(run.frozen / _ENVIRONMENT, environment)  # cron's is not the login's
        return _spawn_supervisord(run, environment, lock)


def come_back(run: RunFolder) -> None:
    """Start the launch's supervisord again after a reboot, unless that runs, or the run has ended."""
    os.umask(0o077)
    with suppress(BlockingIOError), locks.held(run.own / "lock", at_once=True) as lock:
        environment = history.document(run.frozen / _ENVIRONMENT)
        if claims._words_if_alive(run.live):
            return
        if not environment or history.has_ended(run):
            crontab.forget(run, run.launch().get("launch", ""))
            return
        if taken := _spawn_supervisord(
            run, environment | {"TFHERD_RESTARTED": f"{run.host} was rebooted"}, lock
        ):
            raise CannotStart(
                f"The run cannot resume after the reboot, since its {taken[0].replace('=', ' ')} is taken."
            )


def freeze(run: RunFolder, launch: Launch) -> None:
    _prepare(run, launch)
    shutil.rmtree(run.frozen, ignore_errors=True)
    shutil.copytree(run.staged, run.frozen)
    link_files.freeze(run.frozen, run.plan(), run.host, launch.get("tunnel_key", ""))
    write_json(
        run.frozen / "launch.json", {key: value for key, value in launch.items() if key != "tunnel_key"}
    )
    run.live.unlink(missing_ok=True)
    run.stop_request.unlink(missing_ok=True)
    if progress := run.read_progress():
        progress.pop("max_steps", None)  # it may have changed; the step and metrics still hold
        progress.pop("finetune", None)  # that was the first start's news
        progress.pop("warnings", None)
        progress.pop("time_shares", None)
        progress.pop("advice", None)
        progress.pop("stopped_early", None)
        write_json(run.progress, progress)


def start_keeper(run: RunFolder) -> None:
    """Returns once run.json speaks of this launch."""
    from launcher._keeper.remote import NoAnswer, Supervisor, seen_from  # here: other hosts need no HTTP

    launch, endpoint = run.launch(), seen_from(run.host, run.host, run.plan()["supervisors"][run.host])
    try:
        Supervisor(endpoint, launch["secret"]).call("start", "keeper", 0)
    except NoAnswer as error:
        raise CannotStart(f"supervisord did not answer ({error}). Deploy again.") from None
    _wait_for(
        lambda: bool(history.own_record(run)),
        f"The keeper, which supervises the run, did not come up. See {run.root / 'logs/keeper.log'}.",
    )


def _prepare(run: RunFolder, launch: Launch) -> list[Document]:
    if history.read(run.root)["launch"] == launch["launch"]:  # by a host that shares this home, or earlier
        return []
    with run_lock.exclusive(run.root):
        return store.prepare(run.root, run.plan(run.staged), launch)


def _environment(run: RunFolder, launch: Launch) -> dict[str, str]:
    guarding = run.plan()["supervisors"][run.host]["guarding"]
    return {
        **os.environ,
        **{key: ":".join(filter(None, [first, os.environ.get(key)])) for key, first in guarding.items()},
        "TFHERD_PEERS": str(run.frozen / "peers"),
        "TFHERD_LAUNCH": launch["launch"],
        "TFHERD_HOST": run.host,
        "TFHERD_PASSWORD": "{SHA}" + hashlib.sha1(launch["secret"].encode()).hexdigest(),
    }


def _spawn_supervisord(run: RunFolder, environment: dict[str, str], lock: int) -> list[str]:
    """Returns once it is up; or its port, if another program has taken that this very moment."""
    errors = run.frozen / "supervisord.errors"
    with errors.open("wb") as stderr:
        parent = subprocess.Popen(
            [sys.executable, "-sPm", "launcher._supervisor.parent", run.root],
            cwd=run.root,
            env=environment,
            pass_fds=[lock],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=stderr,
            start_new_session=True,
            umask=0o077,
        )
    _wait_for(
        lambda: bool(claims._words_if_alive(run.live)) or parent.poll() is not None,
        f"supervisord did not come up. See {run.own / 'supervisord.log'}.",
    )
    if not parent.returncode:
        return []
    port, said = run.plan()["supervisors"][run.host]["port"], errors.read_text(errors="replace").strip()
    if "already listening" not in said:
        raise CannotStart(f"supervisord could not start on port {port}. Deploy again.\n{said}")
    return [f"port={port}"]


def _wait_for(condition: Callable[[], bool], otherwise: str) -> None:
    deadline = time.monotonic() + _SECONDS_TO_COME_UP
    while not condition():
        if time.monotonic() > deadline:
            raise CannotStart(otherwise)
        time.sleep(0.02)
