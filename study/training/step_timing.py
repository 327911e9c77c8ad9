"""Estimates the time of an epoch from a few timed steps, before any trial has run."""

import itertools
import math
import time
from statistics import fmean

from study.spec.space import ModelSpace, Params
from study.spec.study import StudySpec
from study.training.batches import SCORING_ROWS, logits_of
from study.training.building import build_model, training_options
from study.training.trainer import Trainer, steps_per_epoch
from study.training.worker import Worker

CONFIGURATIONS = 8  # how many are timed in all; each model gets at least one
WARM_STEPS = 2
TIMED_SECONDS = 0.3


def epoch_seconds(spec: StudySpec, space: ModelSpace, worker: Worker) -> float:
    """The mean over a spread of configurations, validation included."""
    searched = sum(bool(each.searched) for each in spec.spaces.values())
    count = math.ceil(CONFIGURATIONS / max(searched, 1))
    return fmean(_epoch_seconds(space, params, worker) for params in space.spread(count))


def _epoch_seconds(space: ModelSpace, params: Params, worker: Worker) -> float:
    options, train, validation = (
        training_options(params),
        *map(worker.rows, ("train", "validation")),
    )
    model = build_model(space.architecture, space.code, worker.fields, params)
    if fit := getattr(model, "fit", None):
        fit(train.split.ids[:SCORING_ROWS])
    trainer = Trainer(model.to(worker.device), options, "auc", 0, train, space.code is None)
    trainer.train_until(WARM_STEPS)
    started, steps = time.perf_counter(), 0
    while time.perf_counter() - started < TIMED_SECONDS:
        steps += 1 + steps // 4  # a GPU is waited for after each call, which training avoids
        trainer.train_until(WARM_STEPS + steps)
    per_step = (time.perf_counter() - started) / steps

    started = time.perf_counter()
    scored = logits_of(model.eval(), itertools.islice(validation.in_order(), 1))
    per_validation = (time.perf_counter() - started) * len(validation) / len(scored)
    epoch_steps = steps_per_epoch(len(train), options.batch_size)
    return per_step * epoch_steps + per_validation / options.validate_every
