"""A split's figures from its logits, with the bootstrap replicates that their intervals need."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from reports.analysis import metrics
from reports.analysis.metrics import Floats
from reports.records import CalibrationBin, Evaluation

CALIBRATION_BINS = 10
REPLICATES = 1000
FEWEST_REPLICATES = 250
REPLICATED_ROWS = 10**9  # rows × replicates beyond which a large split gets fewer replicates
# Beyond this many rows or users, they are grouped at random into this many bundles, and the bundles
# are resampled. That gives the same variance, and the weights fit into the CPU's cache.
MOST_BUNDLES = 8192
FEWEST_GROUPS = 10  # fewer users than this say nothing about other users
DECIMALS = 7

Indices = NDArray[np.intp]
# Gives a figure on a resample, from how often each bundle was drawn.
Statistic = Callable[[Floats], float]


def resampling_units(groups: NDArray[Any] | None, rows: int) -> Indices:
    """Numbers each row's user, or the rows themselves where there are too few users."""
    if groups is not None:
        users, unit = np.unique(groups, return_inverse=True)
        if len(users) >= FEWEST_GROUPS:
            return unit
    return np.arange(rows)


def evaluate(
    labels: ArrayLike,
    logits: ArrayLike,
    groups: NDArray[Any] | None,
    *,
    weights: ArrayLike | None = None,
    seed: int,
    replicates: int = REPLICATES,
    resample_group_auc: bool = False,
) -> Evaluation:
    """Scores a test split. The resamples don't depend on the logits, so models are paired."""
    positive, scores = np.asarray(labels) > 0, np.asarray(logits, dtype=np.float64)
    weight = None if weights is None else np.asarray(weights, dtype=np.float64)
    if weight is not None:  # a row without weight is as good as absent
        kept = weight > 0
        positive, scores, weight = positive[kept], scores[kept], weight[kept]
        groups = None if groups is None else groups[kept]
    if positive.all() or not positive.any():
        raise ValueError("the test split must hold both classes, but holds only one")
    if not np.isfinite(scores).all():
        raise ValueError("the logits must be finite, but some are NaN or infinite")

    group = None if groups is None else np.unique(groups, return_inverse=True)[1]
    by_group = group is not None and group.max() + 1 >= FEWEST_GROUPS
    unit = resampling_units(group, len(scores))
    units, random = int(unit.max()) + 1, np.random.default_rng(seed)
    bundles = min(units, MOST_BUNDLES)
    rows = _Rows(positive, scores, weight, (random.permutation(units) % bundles)[unit], bundles)

    group_auc = math.nan if group is None else metrics.group_auc(positive, scores, group, weight)
    rate_ratio = _ratio(rows.sums(metrics.probabilities(scores)), rows.sums(positive))
    statistics = [
        _auc(rows),
        _ratio(rows.sums(metrics.row_losses(positive, scores)), rows.sums(1.0)),
        rate_ratio,
    ]
    if resample_group_auc and group is not None and not math.isnan(group_auc):
        statistics.append((_auc_of_drawn_groups if by_group else _auc_within_groups)(rows, group))
    count = min(replicates, max(FEWEST_REPLICATES, REPLICATED_ROWS // len(scores)))
    aucs, losses, ratios, *group_aucs = np.transpose(
        [[each(drawn) for each in statistics] for drawn in _resamples(rows, count, random)]
    )

    loss, rate = metrics.logloss(positive, scores, weight), np.average(positive, weights=weight)
    return Evaluation(
        auc=metrics.auc(positive, scores, weight),
        logloss=loss,
        normalised_entropy=loss / -(rate * np.log(rate) + (1 - rate) * np.log1p(-rate)),
        group_auc=None if math.isnan(group_auc) else group_auc,
        calibration=_calibration(positive, scores, weight),
        resampled="groups" if by_group else "rows",
        resampled_units=units,
        auc_replicates=aucs.round(DECIMALS).tolist(),
        logloss_replicates=losses.round(DECIMALS).tolist(),
        # A resample without a user of both classes has no figure of its own.
        group_auc_replicates=np.nan_to_num(np.ravel(group_aucs), nan=group_auc)
        .round(DECIMALS)
        .tolist(),
        rate_ratio=rate_ratio(np.ones(bundles)),
        rate_ratio_error=np.log(np.maximum(ratios, np.finfo(float).tiny)).std(),
    )


@dataclass(frozen=True)
class _Rows:
    positive: NDArray[np.bool_]
    scores: Floats
    weight: Floats | None
    bundle: Indices
    bundles: int

    def sums(self, values: ArrayLike) -> Floats:
        """The weighted sum of the rows' values in each bundle."""
        weight = np.ones(len(self.bundle)) if self.weight is None else self.weight
        return np.bincount(self.bundle, weight * np.asarray(values), self.bundles).astype(float)

    def only(self, chosen: NDArray[np.bool_]) -> "_Rows":
        weight = None if self.weight is None else self.weight[chosen]
        return _Rows(
            self.positive[chosen], self.scores[chosen], weight, self.bundle[chosen], self.bundles
        )


def _resamples(rows: _Rows, count: int, random: np.random.Generator) -> Iterator[Floats]:
    """How often each bundle is drawn. A draw with one class has no AUC, and is drawn again."""
    positives, negatives = rows.sums(rows.positive), rows.sums(~rows.positive)
    while count:
        chosen = random.integers(rows.bundles, size=rows.bundles)
        drawn = np.bincount(chosen, minlength=rows.bundles).astype(np.float64)
        if drawn @ positives > 0 and drawn @ negatives > 0:
            count -= 1
            yield drawn


def _ratio(above: Floats, below: Floats) -> Statistic:
    return lambda drawn: float(drawn @ above / total) if (total := drawn @ below) else math.nan


def _auc(rows: _Rows) -> Statistic:
    """A resample only changes the rows' weights, so the rows are sorted once."""
    order = np.argsort(rows.scores)
    up, down = order[rows.positive[order]], order[~rows.positive[order]]
    below = np.searchsorted(rows.scores[down], rows.scores[up], side="left")
    not_above = np.searchsorted(rows.scores[down], rows.scores[up], side="right")
    up_bundle, down_bundle = rows.bundle[up], rows.bundle[down]
    own_weights = None if rows.weight is None else (rows.weight[up], rows.weight[down])
    negatives_up_to = np.zeros(len(down) + 1)

    def auc(drawn: Floats) -> float:
        positives, negatives = drawn.take(up_bundle), drawn.take(down_bundle)
        if own_weights:
            positives *= own_weights[0]
            negatives *= own_weights[1]
        np.cumsum(negatives, out=negatives_up_to[1:])
        beaten_twice = negatives_up_to.take(below) + negatives_up_to.take(not_above)
        pairs = positives.sum() * negatives_up_to[-1]
        return float(positives @ beaten_twice / (2 * pairs)) if pairs else math.nan

    return auc


def _auc_of_drawn_groups(rows: _Rows, group: Indices) -> Statistic:
    """Per-user AUC where whole users are drawn, so that each one's own AUC stays as it is."""
    aucs, sizes = metrics.auc_of_each_group(rows.positive, rows.scores, group, rows.weight)
    bundle = np.empty(len(aucs), np.intp)
    bundle[group] = rows.bundle
    return _ratio(*(np.bincount(bundle, each).astype(float) for each in (aucs * sizes, sizes)))


def _auc_within_groups(rows: _Rows, group: Indices) -> Statistic:
    """Per-user AUC where there are few users, and rows are drawn."""
    parts = [rows.only(group == number) for number in range(group.max() + 1)]
    auc_of, rows_of = [_auc(part) for part in parts], np.array([part.sums(1.0) for part in parts])

    def group_auc(drawn: Floats) -> float:
        aucs = np.array([auc(drawn) for auc in auc_of])
        mixed = ~np.isnan(aucs)
        return np.average(aucs[mixed], weights=rows_of[mixed] @ drawn) if mixed.any() else math.nan

    return group_auc


def _calibration(
    positive: NDArray[np.bool_], scores: Floats, weight: Floats | None
) -> list[CalibrationBin]:
    """Bins of about equal weight. Equal scores share a bin, so the rows' order can't matter."""
    shares = np.arange(1, CALIBRATION_BINS) / CALIBRATION_BINS
    if weight is None:
        edges, each_row = np.quantile(scores, shares), np.ones(len(scores))
    else:
        order, each_row = np.argsort(scores), weight
        up_to = np.cumsum(weight[order])
        edges = scores[order[np.searchsorted(up_to, shares * up_to[-1])]]
    bin_of = np.unique(np.searchsorted(edges, scores), return_inverse=True)[1]
    total = np.bincount(bin_of, each_row)
    predicted = np.bincount(bin_of, each_row * metrics.probabilities(scores)) / total
    observed = np.bincount(bin_of, each_row * positive) / total

    def typical_weight(side: NDArray[np.bool_]) -> Floats:
        """Σw² / Σw over one class of each bin, or of all bins where that one has no such row."""
        sums, squares = (np.bincount(bin_of, side * each_row**power) for power in (1, 2))
        overall = np.full(len(sums), squares.sum() / sums.sum())
        return np.asarray(np.divide(squares, sums, out=overall, where=sums > 0))

    # Kish's effective size would be far too small where only the negatives have large weights.
    effective = total / (
        (1 - predicted) * typical_weight(positive) + predicted * typical_weight(~positive)
    )
    return [
        CalibrationBin(
            rows=rows,
            predicted=predicted[i],
            observed=observed[i],
            weight=None if weight is None else total[i],
            effective_rows=None if weight is None else effective[i],
        )
        for i, rows in enumerate(np.bincount(bin_of).tolist())
    ]
