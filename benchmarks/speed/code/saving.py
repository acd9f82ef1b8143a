"""A worker that keeps its link to the ps and the cores busy, and saves a large file now and then."""

import argparse
import os
import tempfile
import time

import tensorflow.compat.v1 as tf

parser = argparse.ArgumentParser()
for name in ("seconds", "megabytes", "every", "task_index"):
    parser.add_argument(f"--{name}", type=int)
for name in ("ps_hosts", "worker_hosts", "job_name", "folder"):
    parser.add_argument(f"--{name}")
given = parser.parse_args()
cluster = tf.train.ClusterSpec({"ps": given.ps_hosts.split(","), "worker": given.worker_hosts.split(",")})
server = tf.train.Server(cluster, given.job_name, given.task_index)
if given.job_name == "ps":
    server.join()

with tf.device(tf.train.replica_device_setter(cluster=cluster, worker_device="/job:worker/task:0")):
    weights = tf.Variable(tf.random.normal([500, 500]))
    loss = tf.reduce_mean(tf.square(tf.matmul(tf.random.normal([500, 500]), weights)))
    train = tf.train.GradientDescentOptimizer(0.01).minimize(loss)

path = os.path.join(given.folder or tempfile.gettempdir(), "weights.bin")
content = os.urandom(given.megabytes * 10**6)
with tf.Session(server.target) as session:
    session.run(weights.initializer)
    session.run(train)
    began, saved_at, steps = time.monotonic(), -float("inf"), 0
    while time.monotonic() - began < given.seconds:
        if time.monotonic() - saved_at > given.every:
            with open(f"{path}.tmp", "wb") as file:
                file.write(content)
            os.replace(f"{path}.tmp", path)
            saved_at = time.monotonic()
            print(f"saved at {time.time()}", flush=True)
        session.run(train)
        steps += 1
print(f"{steps / (time.monotonic() - began):.3f} steps/s")
os.remove(path)  # or the run's end would wait for the last copy
