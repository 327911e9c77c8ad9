"""Trains a finished trial again on other rows, with no validation to say when to stop."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import nn

from data.dataset import EncodedField, Split
from reports.records import TrialRecord, best_point
from study.training.batches import Rows, logits_of
from study.training.building import build_learner
from study.training.trainer import Diverged
from study.training.worker import seed_numpy_and_python

_PROBE_ROWS = 256


def replay(
    record: TrialRecord,
    code: str | None,
    fields: Sequence[EncodedField],
    train: Rows,
    progress: Callable[[float], None],
) -> nn.Module:
    """Trains for as many epochs as led to the trial's best validation.

    The learner is told what each of the trial's validations found, so it lowers its learning rate
    at the same epochs. On the trial's own rows, this gives the trial's own weights.
    """
    assert record.best is not None
    curve = record.curve[: record.curve.index(record.best) + 1]
    probe = _first_rows(train)  # a learner expects validation rows, and learns nothing from them
    torch.manual_seed(record.seed)
    seed_numpy_and_python(record.seed, 0)
    learner = build_learner(
        record.architecture, code, fields, record.params, record.seed, train, probe
    )
    try:
        for count, point in enumerate(curve, 1):
            seed_numpy_and_python(record.seed, count)
            step = max(1, round(point.epoch * learner.epoch_steps))
            if step > learner.step and not math.isfinite(loss := learner.train_until(step)):
                raise Diverged(f"the training loss was {loss} by epoch {point.epoch:g}")
            best = best_point(curve[:count], record.objective) or point
            learner.validated(point.epoch, best.epoch)
            progress(point.epoch / record.best.epoch)
    finally:
        learner.stop()
    model = learner.best_model()
    if not np.isfinite(logits_of(model, probe.in_order())).all():
        raise Diverged("its scores were not finite")
    return model


def _first_rows(rows: Rows) -> Rows:
    split, first = rows.split, slice(_PROBE_ROWS)
    return Rows(
        Split(split.ids[first], split.values[first], split.labels[first], None), rows.device
    )
