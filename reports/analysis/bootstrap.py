"""A split's figures from its logits, with the bootstrap replicates that their intervals need."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from reports.analysis import metrics
from reports.analysis.metrics import Floats, Indices
from reports.records import CalibrationBin, Evaluation

REPLICATES = 1000
FEWEST_REPLICATES = 250
VALIDATION_REPLICATES = 200
REPLICATED_ROWS = 10**9  # rows × replicates beyond which a large split gets fewer replicates
# Beyond this many rows or users, they are grouped at random into this many bundles, and the bundles
# are resampled. That gives the same variance, and the weights fit into the CPU's cache.
MOST_BUNDLES = 8192
FEWEST_GROUPS = 10  # fewer users than this say nothing about other users
DECIMALS = 7

# Gives a figure on a resample, from how often each bundle was drawn.
Statistic = Callable[[Floats], float]


def resampling_units(groups: NDArray[Any] | None, rows: int) -> Indices:
    """Numbers each row's user, or the rows themselves where there are too few users."""
    return _units(None if groups is None else np.unique(groups, return_inverse=True)[1], rows)


def _units(group: Indices | None, rows: int) -> Indices:
    enough = group is not None and group.max(initial=0) + 1 >= FEWEST_GROUPS
    return group if group is not None and enough else np.arange(rows)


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
    random = np.random.default_rng(seed)
    rows = _bundled(labels, logits, groups, weights, random)
    positive, scores, weight, group = rows.positive, rows.scores, rows.weight, rows.group
    if positive.all() or not positive.any():
        raise ValueError("the test split must hold both classes, but holds only one")
    if not np.isfinite(scores).all():
        raise ValueError("the logits must be finite, but some are NaN or infinite")

    group_auc = math.nan if group is None else metrics.group_auc(positive, scores, group, weight)
    rate_ratio = _ratio(rows.sums(metrics.probabilities(scores)), rows.sums(positive))
    statistics = [_auc(rows), _logloss(rows), rate_ratio]
    if resample_group_auc and not math.isnan(group_auc):
        statistics.append(_group_auc(rows))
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
        calibration=_calibration(rows),
        resampled="groups" if rows.by_group else "rows",
        resampled_units=rows.units,
        auc_replicates=aucs.round(DECIMALS).tolist(),
        logloss_replicates=losses.round(DECIMALS).tolist(),
        # A resample without a user of both classes has no figure of its own.
        group_auc_replicates=np.nan_to_num(np.ravel(group_aucs), nan=group_auc)
        .round(DECIMALS)
        .tolist(),
        rate_ratio=rate_ratio(np.ones(rows.bundles)),
        rate_ratio_error=np.log(np.maximum(ratios, np.finfo(float).tiny)).std(),
    )


def objective_replicates(
    labels: ArrayLike,
    logits: ArrayLike,
    groups: NDArray[Any] | None,
    weights: ArrayLike | None,
    objective: str,
) -> list[float]:
    """The objective (auc, logloss or gauc) on resamples of the validation rows.

    All trials on the same rows get the same resamples, so they are paired. The list is empty
    where the objective is undefined.
    """
    random = np.random.default_rng(0)
    rows = _bundled(labels, logits, groups, weights, random)
    if rows.positive.all() or not rows.positive.any() or not np.isfinite(rows.scores).all():
        return []
    statistic = {"auc": _auc_to_first_order, "logloss": _logloss, "gauc": _group_auc}[objective]
    figure_of = statistic(rows)
    if math.isnan(whole := figure_of(np.ones(rows.bundles))):
        return []
    figures = [figure_of(drawn) for drawn in _resamples(rows, VALIDATION_REPLICATES, random)]
    replicates: list[float] = np.nan_to_num(figures, nan=whole).round(DECIMALS).tolist()
    return replicates


@dataclass(frozen=True)
class _Rows:
    positive: NDArray[np.bool_]
    scores: Floats
    weight: Floats | None
    group: Indices | None  # numbered from 0
    bundle: Indices
    units: int  # the users, or else the rows, that were bundled

    @property
    def bundles(self) -> int:
        return min(self.units, MOST_BUNDLES)

    @property
    def by_group(self) -> bool:
        return self.group is not None and bool(self.group.max() + 1 >= FEWEST_GROUPS)

    @property
    def weight_or_one(self) -> Floats:
        return np.ones(len(self.scores)) if self.weight is None else self.weight

    def sums(self, values: ArrayLike) -> Floats:
        """The weighted sum of the rows' values in each bundle."""
        weighted = self.weight_or_one * np.asarray(values)
        return np.bincount(self.bundle, weighted, self.bundles).astype(float)

    def only(self, chosen: NDArray[np.bool_]) -> "_Rows":
        weight = None if self.weight is None else self.weight[chosen]
        positive, scores, bundle = self.positive[chosen], self.scores[chosen], self.bundle[chosen]
        return _Rows(positive, scores, weight, None, bundle, self.units)


def _bundled(
    labels: ArrayLike,
    logits: ArrayLike,
    groups: NDArray[Any] | None,
    weights: ArrayLike | None,
    random: np.random.Generator,
) -> _Rows:
    """The draws from `random`, here and in `_resamples`, must never change: the stored replicates
    of a study's old trials are paired with those of its new ones."""
    positive, scores = np.asarray(labels) > 0, np.asarray(logits, dtype=np.float64)
    weight = None if weights is None else np.asarray(weights, dtype=np.float64)
    if weight is not None:  # a row without weight is as good as absent
        kept = weight > 0
        positive, scores, weight = positive[kept], scores[kept], weight[kept]
        groups = None if groups is None else groups[kept]
    group = None if groups is None else np.unique(groups, return_inverse=True)[1]
    unit = _units(group, len(scores))
    units = int(unit.max(initial=0)) + 1
    bundle = (random.permutation(units) % MOST_BUNDLES)[unit]
    return _Rows(positive, scores, weight, group, bundle, units)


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


def _logloss(rows: _Rows) -> Statistic:
    return _ratio(rows.sums(metrics.row_losses(rows.positive, rows.scores)), rows.sums(1.0))


def _auc(rows: _Rows) -> Statistic:
    """A resample only changes the rows' weights, so the rows are ranked once."""
    up, down = metrics.by_score(rows.positive, rows.scores)
    ranking = metrics.Ranking(rows.scores[up], rows.scores[down])
    up_bundle, down_bundle = rows.bundle[up], rows.bundle[down]
    own_weights = None if rows.weight is None else (rows.weight[up], rows.weight[down])

    def auc(drawn: Floats) -> float:
        positives, negatives = drawn.take(up_bundle), drawn.take(down_bundle)
        if own_weights:
            positives *= own_weights[0]
            negatives *= own_weights[1]
        return ranking.auc(positives, negatives)

    return auc


def _auc_to_first_order(rows: _Rows) -> Statistic:
    """Adds up what redrawing each class does while the other stays, which needs no pass over the
    rows. What that leaves out shrinks as 1 / bundles, and the AUC's error only as its root."""
    shares = metrics.placements(rows.positive, rows.scores, rows.weight_or_one)
    of_positives, of_negatives = (
        _ratio(rows.sums(shares * side), rows.sums(side))
        for side in (rows.positive, ~rows.positive)
    )
    whole = of_positives(np.ones(rows.bundles))
    return lambda drawn: of_positives(drawn) + of_negatives(drawn) - whole


def _group_auc(rows: _Rows) -> Statistic:
    if rows.group is None:
        return lambda drawn: math.nan
    return (_auc_of_drawn_groups if rows.by_group else _auc_within_groups)(rows, rows.group)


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


def _calibration(rows: _Rows) -> list[CalibrationBin]:
    positive, scores, weight, each_row = rows.positive, rows.scores, rows.weight, rows.weight_or_one
    bin_of = np.searchsorted(metrics.calibration_edges(scores, each_row), scores)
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
            rows=count,
            predicted=predicted[i],
            observed=observed[i],
            weight=None if weight is None else total[i],
            effective_rows=None if weight is None else effective[i],
        )
        for i, count in enumerate(np.bincount(bin_of).tolist())
    ]
