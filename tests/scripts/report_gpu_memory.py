"""Start TensorFlow in many ways, as users' scripts do. Print as JSON the memory settings that reach it."""

import json
import tempfile

import tensorflow as tf
from tensorflow.python import pywrap_tensorflow as native
from tensorflow.python.eager import context

seen = []


def note(config):
    gpu = (config or tf.ConfigProto()).gpu_options
    seen.append((gpu.allow_growth, gpu.per_process_gpu_memory_fraction))


def watch(name, config_of):
    """Look at the last step before TensorFlow's C++, below anything that is patched."""
    call = getattr(native, name)

    def watched(*args, **kwargs):
        note(config_of(*args, **kwargs))
        return call(*args, **kwargs)

    setattr(native, name, watched)


def own(**gpu_options):
    return tf.ConfigProto(gpu_options=tf.GPUOptions(**gpu_options))


def server(config=None):
    return tf.train.Server({"worker": ["127.0.0.1:0"]}, "worker", 0, None, config, start=False)


def server_from_definition(config):
    cluster = tf.train.ClusterSpec({"worker": ["127.0.0.1:0"]}).as_cluster_def()
    definition = tf.train.ServerDef(
        cluster=cluster, job_name="worker", protocol="grpc", default_session_config=config
    )
    tf.train.Server(definition, start=False)


def estimator():
    def model(features, mode):
        step = tf.assign_add(tf.train.get_global_step(), 1)
        return tf.estimator.EstimatorSpec(mode, loss=features, train_op=step)

    with tempfile.TemporaryDirectory() as folder:
        tf.estimator.Estimator(model, folder).train(lambda: tf.constant(1.0), steps=1)


def session_with_the_contexts_config():
    context.context()._config = own(per_process_gpu_memory_fraction=0.5)
    tf.Session()


def main():
    watch("TF_NewServer", lambda text: tf.train.ServerDef.FromString(text).default_session_config)
    watch("TF_NewSessionOptions", lambda target=None, config=None: config)
    watch("TFE_ContextOptionsSetConfig", lambda options, text: tf.ConfigProto.FromString(text))
    watch("list_devices", lambda session_config=None: session_config)
    scripts_config = tf.ConfigProto(intra_op_parallelism_threads=1)
    ways = {
        "listing": tf.test.is_gpu_available,
        "eager": context.num_gpus,
        "server": server,
        "server with config": lambda: server(scripts_config),
        "server from definition": lambda: server_from_definition(scripts_config),
        "session": tf.Session,
        "session with config": lambda: tf.Session("", None, scripts_config),
        "interactive": lambda: tf.InteractiveSession().close(),
        "monitored": tf.train.MonitoredTrainingSession,
        "estimator": estimator,
        "keras": tf.keras.backend.get_session,
        "own growth": lambda: tf.Session(config=own(allow_growth=True)),
        "own fraction": lambda: server(own(per_process_gpu_memory_fraction=0.5)),
        "own definition": lambda: server_from_definition(own(per_process_gpu_memory_fraction=0.5)),
        "own default": session_with_the_contexts_config,
    }
    settings = {}
    for name, way in ways.items():
        seen.clear()
        with tf.Graph().as_default():
            way()
        settings[name] = sorted(set(seen))
    threads = server(scripts_config).server_def.default_session_config.intra_op_parallelism_threads
    mutated = scripts_config != tf.ConfigProto(intra_op_parallelism_threads=1)
    print(json.dumps({"settings": settings, "threads": threads, "mutated": mutated}))


if __name__ == "__main__":
    main()
