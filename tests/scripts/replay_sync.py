"""Do a sync cluster's arithmetic in one thread of control, where nothing can race.

replay_sync.py WORKERS OUT.npz --FLAG=VALUE ... goes on with plain SGD from the checkpoint in
--model_dir: each worker's gradient in turn, then their mean. It writes the weights to OUT.npz.
"""

import json
import sys

import numpy as np
import tensorflow.compat.v1 as tf

from trainer import flags as command_line
from trainer._distributed.cluster import Member
from trainer._model.interface import Feed
from trainer._training import cpu_gradients
from trainer._vision.classifier import Classifier


def main():
    workers, out, flags = int(sys.argv[1]), sys.argv[2], command_line.parse(sys.argv[3:])
    checkpoint = tf.train.latest_checkpoint(flags.model_dir)
    first_step = int(tf.train.load_variable(checkpoint, "global_step"))
    start = tf.constant(first_step * workers * flags.batch_size, tf.int64)

    model = Classifier(flags, Member(flags))
    feeds = [Feed(start, n, workers, flags.batch_size, flags.seed) for n in range(workers)]
    inputs, batches = zip(*map(model.build_input, feeds))
    with tf.device("/device:CPU:0"):
        scores = [model.build_tower(feed, batch, slice(None)).scores for feed, batch in zip(feeds, batches)]
    weights = tf.trainable_variables()
    with cpu_gradients.chosen():  # the trainer's kernels, since others round differently
        gradients = [tf.gradients(score["loss"], weights) for score in scores]
    means = [tf.placeholder(tf.float32, weight.shape) for weight in weights]
    update = tf.train.GradientDescentOptimizer(flags.lr).apply_gradients(zip(means, weights))

    with tf.Session() as session:
        tf.train.Saver().restore(session, checkpoint)
        session.run(inputs)
        for _ in range(first_step, flags.max_steps):
            offers = [session.run(gradient) for gradient in gradients]
            session.run(update, {mean: sum(parts) / workers for mean, parts in zip(means, zip(*offers))})
        np.savez(out, **session.run({weight.op.name: weight for weight in weights}))
    print(json.dumps({"steps": flags.max_steps - first_step}))


if __name__ == "__main__":
    main()
