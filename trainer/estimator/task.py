"""One task of an Estimator's run: alone, or the chief, a worker, a ps or the evaluator."""

from __future__ import annotations

import argparse
import logging
import shutil
import tempfile
import threading
import traceback
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import tensorflow.compat.v1 as tf

from _tfherd_shared.flag_rules import Criterion
from trainer._base import faults
from trainer._base.errors import START_AFRESH, CannotTrain, Diverged, leave, users_code
from trainer._base.files import make_folder
from trainer._checkpoint import damage, saving
from trainer._distributed import cluster, devices, parts
from trainer._distributed.cluster import GO, STOP
from trainer._model import weights
from trainer._training.pace import Pace
from trainer.estimator import _vectors, hooks, program
from trainer.estimator._share import Share
from trainer.estimator._timing import Timing
from trainer.estimator.place import Gate, Place
from trainer.estimator.program import Program
from trainer.estimator.text import VOCABULARY
from trainer.estimator.validation import Validating

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_LOOKS = 1  # of the evaluator, for a new checkpoint


def train(flags: argparse.Namespace) -> int:
    if flags.ps_hosts or flags.worker_hosts:
        raise CannotTrain(
            "An Estimator finds its cluster in TF_CONFIG. Leave out --ps_hosts and --worker_hosts."
        )
    place, config = Place(), devices.session_config(1)
    if place.job == "ps":  # train_and_evaluate would serve for ever
        config.device_filters.append(place.device)
        server = cluster.start_server(place.jobs, "ps", place.index, config)
        cluster.serve(tf.Session(server.target, config=config), place.index)
        return 0
    devices.gpus(config)
    config.log_device_placement = flags.log_device_placement
    if place.job != "evaluator" and not place.alone:
        config.device_filters.extend([place.device, "/job:ps"])
    task = _Task(flags, place, config)
    try:
        with faults.explained(flags.dataset_dir):
            return {"chief": task.lead, "worker": task.follow, "evaluator": task.evaluate}[place.job]()
    except tf.train.NanLossDuringTrainingError:
        raise Diverged("The loss is NaN.") from None


class _Task:
    def __init__(self, flags: argparse.Namespace, place: Place, session_config: Any) -> None:
        self._flags, self._place, self._gate = flags, place, Gate(place)
        self._notes: dict[str, list[str]] = {}
        about = {"format": saving.FORMAT, **program.describe(flags)}
        self._program = Program(about, flags, Path(flags.dataset_dir))
        self._share = Share(place, flags.batch_size)
        self._timing = Timing(self._gate._timesheet)
        self._copies = _vectors.FrozenCopies()
        self._program.params.update(worker=place.worker, workers=place.workers)
        if not flags.input_fn:
            self._program._for_our_input["_share"] = self._share
        # A worker on the chief's host would take a finished checkpoint there as a reason not to join.
        folder = tempfile.mkdtemp() if place.job == "worker" else make_folder(flags.model_dir, "model_dir")
        config = tf.estimator.RunConfig(
            str(folder),
            tf_random_seed=flags.seed + place.worker,
            save_summary_steps=None,
            save_checkpoints_steps=flags.save_steps,
            session_config=session_config,
            log_step_count_steps=None,
            experimental_max_worker_delay_secs=0,
        )
        vocabulary = self._program.vocabulary if self._program.has_vocabulary else None
        self._estimator = Validating(self._model_fn, config, about, vocabulary)
        self._estimator._criterion = Criterion.parse(flags.best_by)
        self._estimator._timed = self._gate._timesheet.saving

    def lead(self) -> int:
        estimator, place = self._estimator, self._place
        log.info("TensorFlow %s; ps: %d, workers: %d", tf.__version__, place.ps_count, place.workers)
        self._notes.update(damage.fall_back(estimator.folder))
        damage.remove_unfinished(estimator.folder)
        self._check_vocabulary()
        validates = not (place.alone or place.has_evaluator)
        hook = hooks.Leading(
            estimator, self._gate, self._flags, self._validate if validates else None, self._notes
        )
        estimator._is_stopped = lambda: bool(hook.stop.signal) and hook.step < self._flags.max_steps
        self._train_and_evaluate([self._share, self._timing, self._copies, hook])
        hook.halt()
        step = int(estimator.get_variable_value("global_step"))
        stopped = hook.stop.signal and step < self._flags.max_steps
        if step < self._flags.max_steps and not (stopped or hook._has_stopped_early):
            log.warning("the input_fn ran out at step %d, before max_steps; let it repeat to train on", step)
        self._gate.dismiss_evaluator(STOP if stopped else GO)
        if not stopped:
            self._validate()
            self._export()
        hook.close(step)
        self._gate.dismiss_ps()
        return hook.stop.exit_code(step, self._flags.max_steps)

    def follow(self) -> int:
        pace = Pace(self._flags.batch_size)
        with suppress(hooks.Dismissed):
            following = hooks.Following(self._place, self._gate, pace)
            self._train_and_evaluate([self._share, self._timing, self._copies, following])
        pace.close()
        shutil.rmtree(self._estimator.folder)
        log.info("worker %d is done, after %d batches", self._place.worker, pace.batches)
        self._gate.leave()
        return 0

    def evaluate(self) -> int:
        """train_and_evaluate ends only at max_steps, so a thread waits for the chief's last word."""

        def end_when_told() -> None:
            try:
                word = self._gate.await_word()
                self._estimator._is_stopped = lambda: word == STOP
                with self._estimator.busy:
                    if word == GO:
                        self._validate()
                    log.info("the evaluator is done")
                    self._gate.leave()
                    leave(0)
            except Exception:
                traceback.print_exc()
                leave(1)

        damage.fall_back(self._estimator.folder)  # it may be quicker than the chief
        ending = threading.Thread(target=end_when_told, daemon=True)
        ending.start()
        self._train_and_evaluate([])
        ending.join()
        return 0

    def _train_and_evaluate(self, own_hooks: list[Any]) -> None:
        training = partial(self._program.input_fn, tf.estimator.ModeKeys.TRAIN, "train")
        try:
            tf.estimator.train_and_evaluate(
                self._estimator,
                tf.estimator.TrainSpec(training, self._flags.max_steps, own_hooks),
                tf.estimator.EvalSpec(
                    self._validation_input,
                    self._flags.val_batches or None,
                    start_delay_secs=0,
                    throttle_secs=0 if self._place.alone else _SECONDS_BETWEEN_LOOKS,
                ),
            )
        except tf.errors.UnknownError as error:
            if "gRPC server" not in error.message:
                raise
            raise cluster.cannot_listen(self._place.jobs[self._place.job][self._place.index]) from None

    def _validation_input(self) -> Any:
        return self._program.input_fn(tf.estimator.ModeKeys.EVAL, "val")

    def _validate(self) -> None:
        self._estimator.evaluate(self._validation_input, self._flags.val_batches or None)

    def _model_fn(self, features: Any, labels: Any, mode: str, config: Any) -> Any:
        spec = self._program.model_fn(features, labels, mode, config)
        if mode != tf.estimator.ModeKeys.TRAIN:
            return spec
        advance = self._share.build()
        variables = tf.global_variables()
        if not self._place.alone:
            parts.check_sizes(variables)
        cpu = f"{self._place.device}/device:CPU:0"
        saver = saving.pinned_saver(cpu, saving.KEPT)
        saver.save = self._gate._timesheet.saving()(saver.save)
        newest = self._estimator.latest_checkpoint()
        if newest:
            saver.restore = saving._restorer(newest, saver, cpu, variables, self._share.variables)
        if self._place.job == "chief":
            self._estimator.write_description(self._estimator.folder)
        trained = {each.op.name for each in tf.trainable_variables()}
        # An optimizer's state is named after its weight.
        kept = [
            each
            for each in variables
            if each.dtype.is_floating and each.op.name.rpartition("/")[0] not in trained
        ]

        def finetune(scaffold: Any, session: Any) -> None:
            rows = [self._program.params["token_count"]] if self._source_has_other_tokens() else None
            of_tokens = [each for each in kept if each.shape.as_list()[:1] == rows]
            left_out = {each: f"{each.op.name} is for another vocabulary" for each in of_tokens}
            self._notes["finetune"] = weights.finetune(session, kept, self._flags.finetune, left_out)

        def load_vectors(scaffold: Any, session: Any) -> None:
            given = self._flags.pretrained, self._program.vocabulary, self._program.about["conventions"]
            self._notes["finetune"] = _vectors.load(session, *given, self._flags.seed)

        begin = finetune if self._flags.finetune else load_vectors if self._flags.pretrained else None
        own_init = spec.scaffold.init_op  # which knows nothing of our variables
        init = (
            None if own_init is None else tf.group(own_init, tf.variables_initializer(self._share.variables))
        )
        self._copies.build(cpu)
        self._timing.build(cpu, spec)
        return spec._replace(
            train_op=tf.group(spec.train_op, advance),
            scaffold=tf.train.Scaffold(init, init_fn=begin, saver=saver, copy_from_scaffold=spec.scaffold),
        )

    def _source_has_other_tokens(self) -> bool:
        return self._differs(Path(weights.locate(self._flags.finetune)).with_name(VOCABULARY))

    def _differs(self, vocabulary: Path) -> bool:
        both_exist = self._program.has_vocabulary and vocabulary.exists()
        return both_exist and vocabulary.read_bytes() != self._program.vocabulary.read_bytes()

    def _check_vocabulary(self) -> None:
        if self._estimator.latest_checkpoint() and self._differs(self._estimator.folder / VOCABULARY):
            raise CannotTrain(f"The checkpoint was trained with another {VOCABULARY}. {START_AFRESH}")

    def _export(self) -> None:
        """The best checkpoint, as model/saved_model/."""

        def receiver() -> Any:
            features, by_name = self._program.placeholders()
            export = tf.estimator.export
            kind = (
                export.ServingInputReceiver
                if isinstance(features, dict)
                else export.TensorServingInputReceiver
            )
            return kind(features, by_name)

        folder = self._estimator.folder
        with tempfile.TemporaryDirectory(".tempstate", "exporting", folder) as scratch:
            try:
                with users_code("the model_fn cannot be exported"):
                    made = self._estimator.export_saved_model(
                        scratch, receiver, checkpoint_path=weights.locate(str(folder))
                    )
            except CannotTrain as problem:
                log.warning("there is no SavedModel: %s", problem)
                return
            shutil.rmtree(folder / "saved_model", ignore_errors=True)
            Path(made.decode()).rename(folder / "saved_model")
        log.info("exported the best checkpoint to saved_model/")
