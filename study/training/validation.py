"""The figures of a split at one validation."""

import math

from numpy.typing import ArrayLike

from data.dataset import Split
from reports.analysis import metrics
from reports.analysis.bootstrap import objective_replicates
from reports.records import Objective, Validation
from study.training.calibration import Logits, corrected, sampling_correction


def validation_point(
    split: Split, logits: ArrayLike, objective: Objective, epoch: float = 0, train_loss: float = 0
) -> Validation:
    labels, weights, gauc = split.labels, split.figure_weights, None
    if objective == "gauc" and split.groups is not None:
        gauc = metrics.group_auc(labels, logits, split.groups, weights)
    auc, logloss = metrics.auc(labels, logits, weights), metrics.logloss(labels, logits, weights)
    return Validation(epoch=epoch, train_loss=train_loss, auc=auc, logloss=logloss, gauc=gauc)


def validation_replicates(split: Split, logits: Logits, objective: Objective) -> list[float]:
    """Of a model's own logits, which are corrected as for its learning curve."""
    logits = corrected(logits, sampling_correction(split))
    return objective_replicates(split.labels, logits, split.groups, split.figure_weights, objective)


def has_mixed_group(split: Split) -> bool:
    """Whether per-user AUC is defined, because some user has both classes."""
    if split.groups is None:
        return False
    return not math.isnan(
        metrics.group_auc(split.labels, split.labels, split.groups, split.weights)
    )
