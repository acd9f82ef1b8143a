import sys

from tfherd._base import events
from tfherd._cli import playbook

# As after a hang-up: Ansible is gone and no event is read, but a worker has yet to write a file.
ENDS_BEFORE_ITS_WORKER = """
import os, sys, time
os.close(int(os.environ[sys.argv[1]]))
if not os.fork():
    os.setsid()
    time.sleep(0.3)
    open(sys.argv[2], "w").close()
"""


def test_the_command_outlasts_ansibles_workers_so_that_none_writes_to_a_folder_it_removes(tmp_path):
    argv = [sys.executable, "-c", ENDS_BEFORE_ITS_WORKER, events.PIPE_VARIABLE, str(tmp_path / "late")]
    assert playbook._relay(argv, {}, None).code == 0
    assert (tmp_path / "late").exists()
