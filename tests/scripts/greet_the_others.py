"""A task that calls all the others again and again, until the file ~/release-RUN is there.

It greets whoever connects, and prints all that it hears. It does not listen while ~/hold-RUN-TASK is there.
"""

import argparse
import os
import socket
import threading
import time
from contextlib import suppress
from pathlib import Path

parser = argparse.ArgumentParser()
for flag in ("ps_hosts", "worker_hosts", "job_name", "task_index"):
    parser.add_argument(f"--{flag}", default="")
flags = vars(parser.parse_known_args()[0])
tasks = {
    f"{job}-{index}": (task.split(":")[0], int(task.split(":")[1]))
    for job in ("ps", "worker")
    for index, task in enumerate(filter(None, flags[f"{job}_hosts"].split(",")))
}
own, run = f"{flags['job_name']}-{flags['task_index']}", os.environ.get("RUN")
greeting = f"a greeting from {own}".encode()


def say(line):
    os.write(1, f"{line}\n".encode())


def listen():
    while Path.home().joinpath(f"hold-{run}-{own}").exists():
        time.sleep(0.05)
    with socket.socket() as server:
        server.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        server.bind(("", tasks[own][1]))
        server.listen()
        say("listening")
        while True:
            with suppress(OSError), server.accept()[0] as caller:
                say(f"heard {caller.recv(4096)}")
                caller.sendall(greeting)


threading.Thread(target=listen, daemon=True).start()
while not Path.home().joinpath(f"release-{run}").exists():
    for name in tasks.keys() - {own}:
        try:
            with socket.create_connection(tasks[name], 10) as link:
                link.sendall(greeting)
                say(f"was answered {link.recv(4096)}")
        except OSError as error:
            say(f"{name}: {type(error).__name__}")
    time.sleep(0.2)
