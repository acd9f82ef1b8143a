"""Whether the progress file is touched while the chief only waits, and while it computes."""

import json
import os
import sys
import time
from pathlib import Path

from trainer._training.report import Report

progress = Path(os.environ["TFHERD_PROGRESS"])
report = Report(Path(sys.argv[1]), None, 0, 1, 1, {})
os.utime(progress, (0, 0))
time.sleep(1)  # until the event writers' threads are at rest
with report.busy():
    time.sleep(2.5)
    waiting = progress.stat().st_mtime > 0
    deadline = time.monotonic() + 60
    while not progress.stat().st_mtime and time.monotonic() < deadline:
        pass
print(json.dumps({"waiting": waiting, "computing": progress.stat().st_mtime > 0}))
