"""How long a study will take, judged by a few timed steps before it has started."""

import itertools
import math
import time
from statistics import fmean

from study.spec.space import ModelSpace, Params
from study.spec.study import StudySpec
from study.stages.standings import Standings
from study.training.batches import SCORING_ROWS, logits_of
from study.training.building import build_model, training_options
from study.training.footprint import sampled
from study.training.trainer import Trainer, steps_per_epoch
from study.training.worker import Worker

CONFIGURATIONS = 8  # timed in all, and at least one per model
WARM_STEPS = 2
TIMED_SECONDS = 0.3


def epoch_seconds(spec: StudySpec, space: ModelSpace, worker: Worker) -> float:
    """The mean over a spread of configurations, validation included."""
    searched = sum(bool(each.searched) for each in spec.spaces.values())
    count = math.ceil(CONFIGURATIONS / max(searched, 1))
    return fmean(_epoch_seconds(space, params, worker) for params in sampled(space, count))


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


def epochs_left(standings: Standings, space: ModelSpace) -> tuple[float, float]:
    """The likely number for a model's remaining trials, and the most."""
    spec = standings.spec
    most = space.largest("max_epochs")
    ended = [
        r.epochs for r in standings.records if r.model == space.label and r.state == "complete"
    ]
    # Before any trial has shown where early stopping falls, halfway errs least as a ratio.
    whole = fmean(ended) if ended else min(most, most / 2 + space.largest("patience"))

    searching, survivors, previous = 0.0, 1.0, 0.0
    for end in [*(rung for rung in spec.rungs(space) if rung < whole), whole]:
        searching += survivors * (end - previous)
        survivors /= spec.settings.search.asha.reduction_factor if spec.settings.search.asha else 1
        previous = end

    done, planned = standings.counts([space])
    searches = planned["search"] - done["search"]
    later = sum(planned.values()) - sum(done.values()) - searches
    return searches * searching + later * whole, (searches + later) * most
