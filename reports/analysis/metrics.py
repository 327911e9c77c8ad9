"""AUC and Logloss from logits. Tests check them against scikit-learn's, which are not used here
because they need probabilities and are slow for each worker to import.

A row with the weight 2 counts as two rows would.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]


def auc(labels: ArrayLike, scores: ArrayLike, weights: ArrayLike | None = None) -> float:
    """The chance that a positive outscores a negative, a tie counting half.

    NaN where that is undefined: with one class only, or with a NaN score.
    """
    positive, values = np.asarray(labels) > 0, np.asarray(scores)
    if weights is not None:
        return group_auc(positive, values, np.zeros(len(values), np.intp), weights)
    positives, negatives = np.sort(values[positive]), np.sort(values[~positive])
    if not len(positives) or not len(negatives) or np.isnan(values).any():
        return float("nan")
    below = int(np.searchsorted(negatives, positives, side="left").sum())
    not_above = int(np.searchsorted(negatives, positives, side="right").sum())
    return (below + not_above) / (2 * len(positives) * len(negatives))


def group_auc(
    labels: ArrayLike, scores: ArrayLike, groups: ArrayLike, weights: ArrayLike | None = None
) -> float:
    """The mean AUC within the groups that hold both classes, each weighted by its rows.

    NaN if there is no such group, or with a NaN score.
    """
    if np.isnan(np.asarray(scores)).any():
        return float("nan")
    aucs, sizes = auc_of_each_group(labels, scores, groups, weights)
    mixed = sizes > 0
    return float(np.average(aucs[mixed], weights=sizes[mixed])) if mixed.any() else float("nan")


def auc_of_each_group(
    labels: ArrayLike, scores: ArrayLike, groups: ArrayLike, weights: ArrayLike | None = None
) -> tuple[Floats, Floats]:
    """Each group's AUC and total weight, in the groups' order. Both are 0 if it has one class."""
    order = np.lexsort((np.asarray(scores), np.asarray(groups)))
    positive, values, group = (np.asarray(each)[order] for each in (labels, scores, groups))
    weight = np.ones(len(order)) if weights is None else np.asarray(weights, np.float64)[order]

    # A tie is a run of rows with the same group and score.
    starts_group, starts_tie = np.ones((2, len(order)), bool)
    starts_group[1:] = group[1:] != group[:-1]
    starts_tie[1:] = starts_group[1:] | (values[1:] != values[:-1])
    tie, is_first = np.cumsum(starts_tie) - 1, starts_group[starts_tie]
    owner = np.cumsum(is_first) - 1
    up, down = (np.bincount(tie, weight * side) for side in (positive > 0, positive <= 0))

    before = np.cumsum(down) - down
    wins = np.bincount(owner, up * (before - before[is_first][owner] + down / 2))
    positives, negatives = np.bincount(owner, up), np.bincount(owner, down)
    pairs = positives * negatives
    aucs = np.divide(wins, pairs, out=np.zeros(len(pairs)), where=pairs > 0)
    return aucs, np.where(pairs > 0, positives + negatives, 0.0)


def logloss(labels: ArrayLike, logits: ArrayLike, weights: ArrayLike | None = None) -> float:
    weight = None if weights is None else np.asarray(weights, np.float64)
    return float(np.average(row_losses(labels, logits), weights=weight))


def row_losses(labels: ArrayLike, logits: ArrayLike) -> Floats:
    """Each row's cross entropy. Logits need no clipping, however sure the model is."""
    values = np.asarray(logits, dtype=np.float64)
    with np.errstate(invalid="ignore"):  # a diverged model's NaN is passed on, not warned of
        losses: Floats = np.logaddexp(0.0, np.where(np.asarray(labels) > 0, -values, values))
    return losses


def probabilities(logits: ArrayLike) -> Floats:
    result: Floats = np.exp(-np.logaddexp(0.0, -np.asarray(logits, dtype=np.float64)))
    return result
