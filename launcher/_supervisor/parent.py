"""supervisord's parent starts it again if it is killed: python -m launcher._supervisor.parent RUN_FOLDER

It ends on SIGTERM, which supervisord itself sends when the run is over.
"""

import os
import signal
import subprocess
import sys
from pathlib import Path

from launcher._keeper.exits import Deaths, ending_in_words
from launcher._supervisor import processes

_SECONDS_TO_END = 25


class _Parent:
    def __init__(self, run: str) -> None:
        self._host = os.environ["TFHERD_HOST"]
        self._own = f"{run}/hosts/{self._host}"
        config = f"{self._own}/frozen/supervisord.conf"
        self._argv = [
            sys.executable,
            "-sPm",
            "supervisor.supervisord",
            "--nodaemon",
            "--silent",
            "-c",
            config,
        ]
        self._environment = os.environ | {"TFHERD_PARENT": str(os.getpid())}
        self._child: subprocess.Popen[bytes] | None = None
        self._is_ending = False

    def keep(self) -> int:
        signal.signal(signal.SIGTERM, self._end)
        signal.signal(signal.SIGALRM, lambda *_: self._child.kill() if self._child else None)
        deaths, code = Deaths(), 0
        while not self._is_ending:
            errors = subprocess.DEVNULL if self._child else None  # only the first start's are read
            # It inherits the lock.
            self._child = subprocess.Popen(self._argv, env=self._environment, stderr=errors, close_fds=False)
            if self._is_ending:
                self._child.terminate()
            code = self._child.wait()
            processes.kill(processes.mark(os.environ["TFHERD_LAUNCH"], "").rstrip(b"\0"))
            could_not_start = code > 0 and "TFHERD_RESTARTED" not in self._environment and not self._was_up()
            if could_not_start:
                break
            if not (deaths.note() or self._is_ending):
                self._give_up()
                break
            how = ending_in_words(code) if code else "was told to end"
            self._environment["TFHERD_RESTARTED"] = f"The supervisord on {self._host} {how}"
        return abs(code)

    def _give_up(self) -> None:
        from launcher._store.run_folder import RunFolder  # here, so that runs start sooner
        from launcher._supervisor import crontab

        crontab.forget(RunFolder(Path.cwd(), self._host), os.environ["TFHERD_LAUNCH"])

    def _was_up(self) -> bool:
        return os.path.exists(f"{self._own}/live")

    def _end(self, *_: object) -> None:
        if not self._is_ending and self._child:
            self._child.terminate()
            signal.alarm(_SECONDS_TO_END)
        self._is_ending = True


if __name__ == "__main__":
    sys.exit(_Parent(sys.argv[1]).keep())
