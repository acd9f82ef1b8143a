"""Freeze the staged plan and bring up this host's supervisord; on the chief's host, the keeper too."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from launcher import claims, knock, work_folder
from launcher.run_folder import Document, RunFolder, write_json, write_whole

_SECONDS_TO_COME_UP = 60
_RESULTS = ("model", "logs", "work", "run.json", "progress.json", "inputs.json", "collected")


class CannotStart(Exception):
    pass


def bring_up(run: RunFolder, launch: Document) -> list[str]:
    """Does nothing if ports or GPUs of the plan have been taken since it was made, and returns those."""
    with (run.own / "lock").open("w") as lock, (run.root.parents[1] / "claims.lock").open("w") as turn:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)  # supervisord inherits and keeps it
        except BlockingIOError:
            raise CannotStart("Another deploy has just started this run. Deploy again to attach.") from None
        fcntl.flock(turn, fcntl.LOCK_EX)  # also among hosts that share this home
        if taken := claims.taken_since_planning(run):
            return taken
        freeze(run, launch)
        if taken := _spawn_supervisord(run, launch, lock.fileno()):
            return taken
        _wait_for(run.live.exists, f"supervisord did not come up. See {run.own / 'supervisord.log'}.")
    return []


def freeze(run: RunFolder, launch: Document) -> None:
    shutil.rmtree(run.frozen, ignore_errors=True)
    shutil.copytree(run.staged, run.frozen)
    write_json(run.frozen / "launch.json", launch)
    run.live.unlink(missing_ok=True)
    plan = run.plan()
    (run.frozen / "peers").write_text("".join(f"{each}\n" for each in knock.resolved(plan.get("peers", ()))))
    seed = launch.get("seed") and run.root / "weights" / launch["seed"]
    _move_other_results_aside(run, launch["id"], own_too=bool(seed) and any(run.root.glob("model/*")))
    if seed:
        _plant(seed, run.root / "model")
    _drop_unused_versions(run, plan["to_repeat"]["versions"])
    run.stop_request.unlink(missing_ok=True)
    (run.root / "collected").unlink(missing_ok=True)
    if progress := run.read_progress():
        progress.pop("max_steps", None)  # it may have changed; the step and metrics still hold
        progress.pop("finetune", None)  # that was the first start's news
        progress.pop("warnings", None)
        write_json(run.progress, progress)
    for folder in ("model", "logs", "work"):
        (run.root / folder).mkdir(exist_ok=True)
    code = plan["inputs"]["code"]
    work_folder.fill(run.root / "work", run.root / "code" / code if code else None)
    if writes_to := plan["to_repeat"]["job"].get("writes_to"):
        work_folder.lead_to_model(run.root, writes_to)


def start_keeper(run: RunFolder) -> None:
    """Returns once run.json speaks of this launch."""
    from launcher.remote import NoAnswer, Supervisor  # here, since the other hosts need no HTTP

    launch = run.launch()
    try:
        Supervisor(run.plan()["supervisors"][run.host], launch["secret"]).call("start", "keeper", 0)
    except NoAnswer as error:
        raise CannotStart(f"supervisord did not answer ({error}). Deploy again.") from None
    _wait_for(
        lambda: run.record.exists() and launch["launch"].encode() in run.record.read_bytes(),
        f"The keeper did not come up. See {run.root / 'logs/keeper.log'}.",
    )


def _plant(seed: Path, model: Path) -> None:
    arriving = model.with_name("model.tempstate")
    shutil.rmtree(arriving, ignore_errors=True)
    shutil.copytree(seed, arriving)
    arriving.replace(model)


def _move_other_results_aside(run: RunFolder, run_id: str, own_too: bool) -> None:
    id_file = run.root / "id"
    earlier_id = id_file.read_text() if id_file.exists() else run_id
    if earlier_id != run_id or own_too:
        aside = run.root / "earlier" / earlier_id
        while any((aside / name).exists() and (run.root / name).exists() for name in _RESULTS):
            aside = aside.with_name(aside.name + "+")
        aside.mkdir(parents=True, exist_ok=True)
        for name in _RESULTS:
            if (run.root / name).exists():
                (run.root / name).rename(aside / name)
    write_whole(id_file, run_id)


def _drop_unused_versions(run: RunFolder, versions: Document) -> None:
    for kind in ("code", "data", "weights"):
        for version in (run.root / kind).glob("*"):
            if version.name != (versions.get(kind) or "").partition("/")[0]:
                shutil.rmtree(version, ignore_errors=True)


def _spawn_supervisord(run: RunFolder, launch: Document, lock: int) -> list[str]:
    """Returns its port, if another program has taken that this very moment."""
    guarding = run.plan()["supervisors"][run.host]["guarding"]
    environment = {
        **{key: ":".join(filter(None, [first, os.environ.get(key)])) for key, first in guarding.items()},
        "TFHERD_PEERS": str(run.frozen / "peers"),
        "TFHERD_LAUNCH": launch["launch"],
        "TFHERD_HOST": run.host,
        "TFHERD_PASSWORD": "{SHA}" + hashlib.sha1(launch["secret"].encode()).hexdigest(),
    }
    done = subprocess.run(
        [sys.executable, "-sPm", "supervisor.supervisord", "-c", run.frozen / "supervisord.conf"],
        cwd=run.root,
        env=os.environ | environment,
        pass_fds=[lock],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=False,
    )
    port = run.plan()["supervisors"][run.host]["port"]
    if done.returncode and "already listening" not in done.stderr:
        raise CannotStart(f"supervisord could not start on port {port}. Deploy again.\n{done.stderr.strip()}")
    return [f"port={port}"] if done.returncode else []


def _wait_for(condition: Callable[[], bool], otherwise: str) -> None:
    deadline = time.monotonic() + _SECONDS_TO_COME_UP
    while not condition():
        if time.monotonic() > deadline:
            raise CannotStart(otherwise)
        time.sleep(0.02)
