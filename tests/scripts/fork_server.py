"""Import TensorFlow once, and fork a process for each program that a line of JSON asks for."""

import gc
import json
import os
import runpy
import signal
import sys
import traceback

import numpy as np
import tensorflow.compat.v1
import tensorflow.python.debug  # noqa: F401


def become(argv, cwd, env, out, err):
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for number, path in enumerate((out, err), 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND), number)
    np.random.seed()
    sys.path[1:1] = filter(None, [env.get("PYTHONPATH")])
    if argv[0] == "-m":
        sys.path[0], sys.argv = cwd, argv[1:]
        runpy.run_module(argv[1], run_name="__main__", alter_sys=True)
    else:
        sys.argv = argv
        runpy.run_path(argv[0], run_name="__main__")


def start(**program):
    pid = os.fork()
    if pid:
        running.add(pid)
        return pid
    code = 1
    try:
        become(**program)
        code = 0
    except SystemExit as leaving:
        code = leaving.code or 0
    except BaseException:
        traceback.print_exc()
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(code if isinstance(code, int) else 1)


def poll(pid):
    ended, status = os.waitpid(pid, os.WNOHANG)
    if not ended:
        return None
    running.remove(pid)
    return -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)


running = set()
gc.freeze()
try:
    for line in sys.stdin:
        request = json.loads(line)
        print(json.dumps(poll(**request) if "pid" in request else start(**request)), flush=True)
finally:
    for left in running:
        os.kill(left, signal.SIGKILL)
