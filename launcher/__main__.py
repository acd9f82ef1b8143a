"""python -m launcher COMMAND RUN_FOLDER HOST"""

import argparse
import gc
import json
import logging
import sys
from pathlib import Path

from _tfherd_shared.records import Document
from launcher._store import history
from launcher._store.run_folder import RunFolder
from launcher._supervisor import start


def main() -> None:
    parser = argparse.ArgumentParser("python -m launcher")
    parser.add_argument("command", choices=["bring-up", "start-keeper", "come-back", "keep", "on-end"])
    parser.add_argument("run_folder", type=Path)
    parser.add_argument("host")
    arguments = parser.parse_args()
    run = RunFolder(arguments.run_folder.absolute(), arguments.host)
    try:
        if arguments.command == "bring-up":
            launch = json.load(sys.stdin)  # not an argument, since it holds the secret
            gc.disable()  # it would sweep a long manifest again and again
            notes: list[Document] = []
            print(*start.bring_up(run, launch, notes))
            print(json.dumps(notes))
        elif arguments.command == "start-keeper":
            start.start_keeper(run)
        elif arguments.command == "come-back":
            start.come_back(run)
        elif arguments.command == "on-end":
            from launcher._supervisor import on_end

            on_end.run(run)
        else:
            _keep(run)
    except (start.CannotStart, OSError) as error:
        sys.exit(str(error))


def _keep(run: RunFolder) -> None:
    """Each kind is imported only when it is needed, so that a run starts sooner."""
    from launcher._keeper import saved_state

    if history.has_ended(run):  # an earlier keeper was killed at the last moment
        return
    saved_state.note_start(run)
    queue = run.plan().get("queue")
    words = "%(name)s: %(message)s" if queue and queue["sweep"] else "%(message)s"
    logging.basicConfig(level=logging.INFO, format=f"%(asctime)s {words}")
    if not queue:
        from launcher._keeper.loop import Keeper

        Keeper(run).keep()
    elif queue["sweep"]:
        from launcher._queue.sweep import SweepKeeper

        SweepKeeper(run).keep()
    else:
        from launcher._queue.queued import SingleRun

        SingleRun(run).keep()


if __name__ == "__main__":
    main()
