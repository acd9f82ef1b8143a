"""A net and a script whose steps take a set time and little of the CPU, for a fault to fall among."""

import argparse
import itertools
import os
import time

import tensorflow.compat.v1 as tf

_steps = itertools.count()


def pace():
    """Not at the first step, which tells that training is under way; nor once all faults are dealt."""
    step = next(_steps)
    print(f"batch {step}")  # the built-in trainer's other workers log only now and then
    if step and not os.path.exists("{NOTES}/may-end-{RUN}-{TRIAL}".format(**os.environ)):
        time.sleep(float(os.environ["PACE"]))


def logits(images, classes, training):
    if training:
        with tf.control_dependencies([tf.py_func(pace, [], [])]):
            images = tf.identity(images)
    return tf.layers.dense(tf.layers.dense(tf.layers.flatten(images), 256, tf.nn.relu), classes)


def main():
    parser = argparse.ArgumentParser()
    for name in ("ps_hosts", "worker_hosts", "job_name", "task_index", "out", "max_steps"):
        parser.add_argument(f"--{name}")
    flags = parser.parse_args()
    cluster = {"ps": flags.ps_hosts.split(","), "worker": flags.worker_hosts.split(",")}
    server = tf.train.Server(cluster, flags.job_name, int(flags.task_index))
    if flags.job_name == "ps":
        server.join()
    with tf.device(tf.train.replica_device_setter(cluster=cluster)):
        step = tf.train.create_global_step()
        loss = tf.reduce_mean(tf.square(tf.Variable(tf.zeros([400_000])) - 1))
        train = tf.train.GradientDescentOptimizer(0.1).minimize(loss, step)
    hooks = [tf.train.StopAtStepHook(last_step=int(flags.max_steps))]
    with tf.train.MonitoredTrainingSession(
        server.target, flags.task_index == "0", flags.out, hooks=hooks, save_checkpoint_steps=10
    ) as session:
        while not session.should_stop():
            pace()
            print("step {}: loss {}".format(*session.run([step, loss, train])))


if __name__ == "__main__":
    main()
