"""As if written for a shared disk: each way to save trains 20 steps, and then resumes for 20 more."""

import argparse
import sys

import tensorflow as tf
from tensorflow.contrib import slim

parser = argparse.ArgumentParser()
for name in ("ps_hosts", "worker_hosts", "job_name", "task_index", "out"):
    parser.add_argument(f"--{name}")
flags = parser.parse_args()
cluster = {"ps": flags.ps_hosts.split(","), "worker": flags.worker_hosts.split(",")}
server = tf.train.Server(cluster, flags.job_name, int(flags.task_index))
if flags.job_name == "ps":
    server.join()


def monitored(folder, loss, step, last):
    train = tf.train.GradientDescentOptimizer(0.1).minimize(loss, step)
    hooks = [tf.train.StopAtStepHook(last_step=last)]
    with tf.train.MonitoredTrainingSession(server.target, checkpoint_dir=folder, hooks=hooks) as session:
        while not session.should_stop():
            session.run(train)


def supervisor(folder, loss, step, last):
    train = tf.train.GradientDescentOptimizer(0.1).minimize(loss, step)
    manager = tf.train.Supervisor(logdir=folder, saver=tf.train.Saver(sharded=True))
    with manager.managed_session(server.target) as session:
        while session.run(step) < last:
            session.run(train)
        manager.saver.save(session, manager.save_path, step)


def plain(folder, loss, step, last):
    train = tf.train.GradientDescentOptimizer(0.1).minimize(loss, step)
    session = tf.Session(server.target)
    session.run(tf.global_variables_initializer())
    saver = tf.train.Saver()  # after the session has seen the graph
    if tf.train.latest_checkpoint(folder):
        saver.restore(session, tf.train.latest_checkpoint(folder))
    while session.run(step) < last:
        session.run(train)
    saver.save(session, f"{folder}/model", step)


def slimmed(folder, loss, step, last):
    train = slim.learning.create_train_op(loss, tf.train.GradientDescentOptimizer(0.1))
    slim.learning.train(train, folder, master=server.target, number_of_steps=last)


for way in (monitored, supervisor, plain, slimmed):
    for last in (20, 40):
        tf.Session.reset(server.target, [way.__name__])
        with tf.Graph().as_default() as graph, graph.container(way.__name__):  # noqa: SIM117
            with tf.device(tf.train.replica_device_setter(cluster=cluster)):
                step = tf.train.create_global_step()
                start = 0.0 if last == 20 else float("nan")  # so that only a restore can go on
                loss = sum(tf.square(tf.Variable(start, name=name) - 3) for name in "ab")
                tf.summary.scalar("loss", loss)
                way(f"{flags.out}/{way.__name__}", loss, step, last)
sys.stdout.write("done")
