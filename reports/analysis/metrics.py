"""AUC and Logloss from logits. Tests check them against scikit-learn's, which are not used here
because they need probabilities and are slow for each worker to import.

A row with the weight 2 counts as two rows would.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]

CALIBRATION_BINS = 10


class Ranking:
    """Where the rows of one class stand among their rivals, the rows of the other class.

    Every AUC comes from here. Both classes' scores must be sorted. The weights are given later,
    since a resample changes only them.
    """

    def __init__(self, scores: NDArray[Any], rivals: NDArray[Any]) -> None:
        self._below = np.searchsorted(rivals, scores, side="left")
        self._not_above = np.searchsorted(rivals, scores, side="right")
        self._rivals = len(rivals)

    def beaten(self, rival_weights: Floats | None = None) -> Floats:
        """The weight of the rivals that each row outscores, a tie counting half."""
        if rival_weights is None:
            return (self._below + self._not_above) / 2
        up_to = np.empty(self._rivals + 1)
        up_to[0] = 0
        np.cumsum(rival_weights, out=up_to[1:])
        beaten = up_to.take(self._below)
        beaten += up_to.take(self._not_above)
        beaten /= 2
        return beaten

    def auc(self, weights: Floats | None = None, rival_weights: Floats | None = None) -> float:
        beaten = self.beaten(rival_weights)
        wins = beaten.sum() if weights is None else beaten @ weights
        own = len(beaten) if weights is None else weights.sum()
        pairs = own * (self._rivals if rival_weights is None else rival_weights.sum())
        return float(wins / pairs) if pairs else math.nan


def by_score(positive: NDArray[np.bool_], scores: NDArray[Any]) -> tuple[Indices, Indices]:
    """The positive rows and the negative rows, each from the lowest score to the highest."""
    order = np.argsort(scores)
    is_positive = positive[order]
    return order[is_positive], order[~is_positive]


def auc(labels: ArrayLike, scores: ArrayLike, weights: ArrayLike | None = None) -> float:
    """The chance that a positive outscores a negative, a tie counting half.

    NaN where that is undefined: with one class only, or with a NaN score.
    """
    positive, values = np.asarray(labels) > 0, np.asarray(scores)
    if np.isnan(values).any():
        return math.nan
    if weights is None:  # sorting the scores is several times faster than finding their order
        return Ranking(*(np.sort(values.compress(side)) for side in (positive, ~positive))).auc()
    (up, down), weight = by_score(positive, values), np.asarray(weights, np.float64)
    return Ranking(values[up], values[down]).auc(weight[up], weight[down])


def placements(positive: NDArray[np.bool_], scores: NDArray[Any], weights: Floats) -> Floats:
    """The share of the other class that each row is ranked correctly against.

    Their mean in either class is the AUC, and their spread gives its variance (DeLong's method).
    """
    (up, down), shares = by_score(positive, scores), np.empty(len(scores))
    shares[up] = Ranking(scores[up], scores[down]).beaten(weights[down]) / weights[down].sum()
    shares[down] = 1 - Ranking(scores[down], scores[up]).beaten(weights[up]) / weights[up].sum()
    return shares


def group_auc(
    labels: ArrayLike, scores: ArrayLike, groups: ArrayLike, weights: ArrayLike | None = None
) -> float:
    """The mean AUC within the groups that hold both classes, each weighted by its rows.

    NaN if there is no such group, or with a NaN score.
    """
    if np.isnan(np.asarray(scores)).any():
        return math.nan
    aucs, sizes = GroupedRanking(labels, scores, groups, weights).aucs()
    mixed = sizes > 0
    return float(np.average(aucs[mixed], weights=sizes[mixed])) if mixed.any() else math.nan


class GroupedRanking:
    """Rows in the order of their groups, which are 32-bit codes, and then of their scores."""

    def __init__(
        self, labels: ArrayLike, scores: ArrayLike, groups: ArrayLike, weights: ArrayLike | None
    ) -> None:
        # Two plain sorts are much faster than `np.lexsort`. The second has the code in the upper
        # bits.
        order = np.argsort(np.asarray(scores))
        keys = np.sort(np.asarray(groups)[order].astype(np.int64) << 32 | np.arange(len(order)))
        self.order = order = order[keys & 0xFFFFFFFF]
        values, codes = np.asarray(scores)[order], keys >> 32
        positive = np.asarray(labels)[order] > 0
        self.up, self._down = np.flatnonzero(positive), np.flatnonzero(~positive)
        self.weight = np.ones(len(order)) if weights is None else np.asarray(weights, float)[order]

        starts_group, self._starts_rank = np.ones((2, len(order)), bool)
        starts_group[1:] = codes[1:] != codes[:-1]
        self._starts_rank[1:] = starts_group[1:] | (values[1:] != values[:-1])
        self.starts = np.flatnonzero(starts_group)
        self.group, self._rank = np.cumsum(starts_group) - 1, np.cumsum(self._starts_rank) - 1

    def aucs(self) -> tuple[Floats, Floats]:
        """Each group's AUC and total weight. Both are 0 if it has one class."""
        up, down, group, weight = self.up, self._down, self.group, self.weight
        count = len(self.starts)
        positives, negatives = (np.bincount(group[s], weight[s], count) for s in (up, down))
        # One ranking holds the groups one after another, so a positive also beats earlier groups.
        earlier = np.cumsum(negatives) - negatives
        beaten = Ranking(self._rank[up], self._rank[down]).beaten(weight[down]) - earlier[group[up]]
        wins, pairs = np.bincount(group[up], weight[up] * beaten, count), positives * negatives
        aucs = np.divide(wins, pairs, out=np.zeros(len(pairs)), where=pairs > 0)
        return aucs, np.where(pairs > 0, positives + negatives, 0.0)

    def places(self) -> tuple[Indices, Indices]:
        """For each positive, the rows of its group with a higher score, and those with its own."""
        rank, rows = self._rank[self.up], len(self.order)
        rank_starts = np.r_[np.flatnonzero(self._starts_rank), rows]
        group_end = np.r_[self.starts, rows][self.group[self.up] + 1]
        return group_end - rank_starts[rank + 1], rank_starts[rank + 1] - rank_starts[rank]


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


def calibration_edges(scores: NDArray[Any], weights: Floats) -> NDArray[Any]:
    """Cuts the rows into bins of about equal weight. `np.searchsorted(edges, score)` is the bin.

    Equal scores share a bin, so the rows' order can't matter, and no bin is without weight.
    """
    order = np.argsort(scores)
    up_to = np.cumsum(weights[order])
    shares = np.arange(1, CALIBRATION_BINS + 1) / CALIBRATION_BINS
    return np.unique(scores[order[np.searchsorted(up_to, shares * up_to[-1])]])[:-1]
