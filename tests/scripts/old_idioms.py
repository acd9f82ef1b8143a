"""Save a checkpoint in some old idioms, with inputs in x.npy and the script's own answers in y.npy."""

import os
import sys

import numpy as np
import tensorflow as tf

chance = np.random.RandomState(0)
PICTURES = chance.rand(6, 8, 8, 3).astype(np.float32)


def updated_in_place():
    """BatchNorm as people wrote it themselves, and as slim does with no collection for its updates."""
    x, training = tf.placeholder(tf.float32, [None, 8, 8, 3], "x"), tf.placeholder(tf.bool, name="training")
    moments, averages = tf.nn.moments(x, [0, 1, 2]), tf.train.ExponentialMovingAverage(0.5)

    def updated():
        with tf.control_dependencies([averages.apply(moments)]):
            return [tf.identity(each) for each in moments]

    mean, variance = tf.cond(training, updated, lambda: [averages.average(each) for each in moments])
    maps = tf.layers.conv2d(tf.nn.batch_normalization(x, mean, variance, 0.0, 1.0, 1e-3), 4, 3)
    maps = tf.contrib.layers.batch_norm(maps, 0.5, is_training=training, updates_collections=None)
    return x, PICTURES, tf.layers.dense(tf.layers.flatten(maps), 3)


def any_size():
    x = tf.placeholder(tf.float32, [None, None, None, 3], "x")
    with tf.control_dependencies([tf.assert_non_negative(x)]):
        maps = tf.nn.swish(tf.layers.conv2d(tf.Print(x, [], first_n=0), 3, 3))
    return x, PICTURES, tf.reduce_mean(tf.nn.l2_normalize(maps, 3) * [1.0, 2.0, 3.0], [1, 2])  # as in SSD300


def any_rank():
    x = tf.placeholder(tf.float32, name="x")
    return x, PICTURES, tf.layers.dense(tf.reshape(x, [-1, 192]), 3)


def static_table():
    x, pairs = tf.placeholder(tf.int64, [None, 2], "x"), (np.array([30, 10, 20]), np.array([1, 2, 3]))
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(*pairs), 0)
    rows = tf.gather(tf.get_variable("rows", [4, 3]), table.lookup(x))
    return x, chance.choice([10, 20, 30, 99], (6, 2)), tf.reduce_sum(rows, 1)


def learnt_table():
    x, table = (
        tf.placeholder(tf.int64, [None], "x"),
        tf.contrib.lookup.MutableHashTable(tf.int64, tf.float32, [0.0] * 3),
    )
    tf.add_to_collection("steps", table.insert(np.array([5, 7]), chance.rand(2, 3).astype(np.float32)))
    return x, np.array([7, 5, 6, 7, 5, 5]), table.lookup(x) * tf.get_variable("scale", [3])


def vocabulary():
    with open("words.txt", "w") as file:  # beside the checkpoint, by a path that holds only here
        file.write("good\nbad\n")
    x, table = tf.placeholder(tf.string, [None], "x"), tf.contrib.lookup.index_table_from_file("words.txt", 2)
    return (
        x,
        np.array(["bad", "good", "né", "a", "b", "c"]),
        tf.gather(tf.get_variable("rows", [4, 3]), table.lookup(x)),
    )


def contrib_operation():
    x = tf.placeholder(tf.float32, [None, 8, 8, 3], "x")
    return x, PICTURES, tf.layers.dense(tf.reshape(tf.contrib.image.translate(x, [1, 1]), [-1, 192]), 3)


def recurrent():
    x = tf.placeholder(tf.float32, [None, None, 24], "x")
    _, state = tf.nn.dynamic_rnn(tf.nn.rnn_cell.GRUCell(3), x, dtype=tf.float32)
    return x, PICTURES.reshape(6, 8, 24), state


def bytes_and_other_dropout():
    x, keep = tf.placeholder(tf.uint8, [None, 4], "x"), tf.placeholder_with_default(1.0, [], "keep")
    hidden = tf.layers.dense(tf.cast(x, tf.float32) / 255, 3)
    mask = tf.floor(keep + tf.random_uniform(tf.shape(hidden)))
    return x, chance.randint(256, size=(6, 4)).astype(np.uint8), hidden * mask / keep


def python_code():
    x = tf.placeholder(tf.float32, [None, 8, 8, 3], "x")
    return (
        x,
        PICTURES,
        tf.layers.dense(tf.reshape(tf.py_func(lambda x: x * x, [x], tf.float32), [-1, 192]), 3),
    )


for name in sys.argv[2:]:
    os.makedirs(f"{sys.argv[1]}/{name}")
    os.chdir(f"{sys.argv[1]}/{name}")
    with tf.Graph().as_default() as graph, tf.Session() as session:
        tf.set_random_seed(0)
        x, examples, logits = globals()[name]()
        y, switches = (
            tf.nn.softmax(logits, name="y"),
            [op.outputs[0] for op in graph.get_operations() if op.name == "training"],
        )
        steps = [tf.train.AdamOptimizer(0.01).minimize(-tf.reduce_mean(y[:, 0])), tf.get_collection("steps")]
        saver = tf.train.Saver(
            {f"renamed/{each.op.name}": each for each in tf.global_variables()}
            if name == "any_rank"
            else None
        )
        session.run([tf.global_variables_initializer(), tf.tables_initializer()])
        for step in range(3):
            session.run(steps, {x: examples, **dict.fromkeys(switches, True)})
            saver.save(session, os.path.abspath("model.ckpt"), step, write_meta_graph=not step)
        np.save("x.npy", examples)
        np.save("y.npy", session.run(y, {x: examples, **dict.fromkeys(switches, False)}))
print("null")
