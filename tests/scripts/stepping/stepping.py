"""A user's script without TensorFlow. At each step the chief calls every other task at its planned port.

It notes what the fault campaign must know in /tmp, which outlasts a lost home.
"""

import fcntl
import hashlib
import json
import os
import socket
import sys
import time
from pathlib import Path

SECONDS_A_STEP, STEPS_A_SAVE, FEWEST_STEPS = 0.25, 8, 16


def weights(step):
    return hashlib.sha256(str(step).encode()).digest() * 1024


def saves(model):
    """The whole ones, by step."""
    found = {int(path.stem[5:]): path for path in model.glob("ckpt-*.bin")}
    return {step: path for step, path in found.items() if path.read_bytes() == weights(step)}


def note(event, **more):
    entry = {"event": event, "at": time.time(), "run": Path(os.environ["MODEL"]).parent.name, **more}
    with open(os.path.join(os.environ["NOTES"], "journal"), "a") as journal:
        print(json.dumps(entry), file=journal)


def take_gpus():
    """Until this process ends, however it does."""
    for gpu in filter(str.isdigit, os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")):
        lock = os.open(os.path.join(os.environ["NOTES"], f"gpu-{gpu}"), os.O_CREAT | os.O_RDWR)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            note("took", gpu=gpu)
        except BlockingIOError:
            note("shared", gpu=gpu)


def may_end():
    return Path(os.environ["NOTES"], f"may-end-{os.environ['RUN']}-{os.environ['TRIAL']}").exists()


def connect(address):
    host, port = address.split(":")
    while True:
        try:
            return socket.create_connection((host, int(port))).makefile("rw")
        except OSError:  # it has not started yet
            time.sleep(0.2)


def lead(others, model):
    note("started")
    step = max(saves(model), default=0)
    peers = [connect(address) for address in others]
    while step < FEWEST_STEPS or not may_end():
        step += 1
        for peer in peers:
            print(step, file=peer, flush=True)
            if peer.readline() != f"{step}\n":
                sys.exit("A task has hung up.")
        print(f"step {step}: loss {1 / step:.4f}")
        if step % STEPS_A_SAVE == 0:
            save(model, step)
        time.sleep(SECONDS_A_STEP)
    save(model, step)
    for peer in peers:
        print("end", file=peer, flush=True)


def save(model, step):
    (model / ".saving").write_bytes(weights(step))
    (model / ".saving").rename(model / f"ckpt-{step}.bin")
    for _, path in sorted(saves(model).items())[:-3]:
        path.unlink()
    with (model / "metrics.jsonl").open("a") as metrics:
        print(json.dumps({"step": step, "score": int(os.environ["TRIAL"])}), file=metrics)


def follow(address):
    listener = socket.socket()
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    listener.bind(("", int(address.split(":")[1])))
    listener.listen()
    chief = listener.accept()[0].makefile("rw")
    while True:
        line = chief.readline().strip()
        if line == "end":
            return
        if not line:
            sys.exit("The chief has hung up.")
        print(f"batch {line}")
        print(line, file=chief, flush=True)


def main():
    addresses = {
        f"{job}-{index}": address
        for job, variable in (("ps", "PS"), ("worker", "WORKERS"))
        for index, address in enumerate(filter(None, os.environ[variable].split(",")))
    }
    take_gpus()
    own = addresses.pop(os.environ["TASK"])
    if os.environ["TASK"] == "worker-0":
        lead(addresses.values(), Path(os.environ["MODEL"]))
    else:
        follow(own)


if __name__ == "__main__":
    main()
