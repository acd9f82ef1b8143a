"""It counts to its first argument, and saves each step over the last. At a step named next, it dies once."""

import os
import signal
import sys
from pathlib import Path

import tensorflow as tf

last, *fatal = map(int, sys.argv[1:])
PREFIX, DIED = "checkpoints/model.ckpt", Path("checkpoints/died")


class Doomed(tf.Session):
    def run(self, fetches, feed_dict=None):
        if not (feed_dict and super().run(step) in fatal and not DIED.exists()):
            return super().run(fetches, feed_dict)
        DIED.touch()
        index = Path(f"{PREFIX}.index")
        before = index.read_bytes()
        super().run(fetches, feed_dict)
        index.write_bytes(before)  # as between TensorFlow's two renames
        return os.kill(os.getpid(), signal.SIGKILL)


step = tf.Variable(0)
count, saver, session = step.assign_add(1), tf.train.Saver(sharded=True), Doomed()
session.run(step.initializer)
if tf.train.latest_checkpoint("checkpoints"):
    saver.restore(session, PREFIX)
print("begins at", session.run(step))
while session.run(count) <= last:
    saver.save(session, PREFIX)
