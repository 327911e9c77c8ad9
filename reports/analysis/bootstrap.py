"""A split's figures from its logits, with the bootstrap replicates that their intervals need."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeGuard

import numpy as np
from numpy.typing import ArrayLike, NDArray

from reports.analysis import metrics
from reports.analysis.metrics import Floats, Indices
from reports.analysis.requests import rank_requests
from reports.records import REQUEST_FIGURES, CalibrationBin, Evaluation, Resampled

REPLICATES = 1000
FEWEST_REPLICATES = 250
VALIDATION_REPLICATES = 200
REPLICATED_ROWS = 10**9  # rows × replicates beyond which a large split gets fewer replicates
# Beyond this many rows or users, they are grouped at random into this many bundles, and the bundles
# are resampled. That gives the same variance, and the weights fit into the CPU's cache.
MOST_BUNDLES = 8192
FEWEST_GROUPS = 10  # fewer users or requests than this say nothing about other ones
DECIMALS = 7

# Gives a figure on a resample, from how often each bundle was drawn.
Statistic = Callable[[Floats], float]


def resampling_units(
    groups: NDArray[Any] | None, rows: int, requests: NDArray[Any] | None = None
) -> Indices:
    """Numbers the sets of rows that are alike, and so are drawn together."""
    return _units(_numbered(groups), _numbered(requests), rows)[0]


def _numbered(codes: NDArray[Any] | None) -> Indices | None:
    return None if codes is None else np.unique(codes, return_inverse=True)[1]


def _units(group: Indices | None, request: Indices | None, rows: int) -> tuple[Indices, Resampled]:
    """The largest units of which there are enough."""
    if _are_enough(group) and _are_enough(request):
        user = np.zeros(request.max() + 1, np.intp)
        user[request] = group
        # A request of several users, such as one whose rows have no user's id, stands alone.
        is_shared = np.bincount(request, user[request] != group) > 0
        unit = np.where(is_shared[request], group.max() + 1 + request, group)
        group = None if is_shared.all() else _numbered(unit)
    if _are_enough(group):
        return group, "groups"
    return (request, "requests") if _are_enough(request) else (np.arange(rows), "rows")


def _are_enough(numbers: Indices | None) -> TypeGuard[Indices]:
    return numbers is not None and bool(numbers.max(initial=0) + 1 >= FEWEST_GROUPS)


def evaluate(
    labels: ArrayLike,
    logits: ArrayLike,
    groups: NDArray[Any] | None,
    *,
    weights: ArrayLike | None = None,
    requests: NDArray[Any] | None = None,
    negative_rate: float = 1.0,
    seed: int,
    replicates: int = REPLICATES,
    resample_group_auc: bool = False,
) -> Evaluation:
    """Scores a test split. The resamples don't depend on the logits, so models are paired."""
    random = np.random.default_rng(seed)
    rows = _bundled(labels, logits, groups, requests, weights, random)
    positive, scores, weight, group = rows.positive, rows.scores, rows.weight, rows.group
    if positive.all() or not positive.any():
        raise ValueError("the test split must hold both classes, but holds only one")
    if not np.isfinite(scores).all():
        raise ValueError("the logits must be finite, but some are NaN or infinite")

    group_auc = math.nan if group is None else metrics.group_auc(positive, scores, group, weight)
    rate_ratio = _ratio(rows.sums(metrics.probabilities(scores)), rows.sums(positive))
    of_requests = _request_figures(rows, negative_rate)
    statistics = {"auc": _auc(rows), "logloss": _logloss(rows), **of_requests}
    if resample_group_auc and not math.isnan(group_auc):
        statistics["group_auc"] = _group_auc(rows)
    count = min(replicates, max(FEWEST_REPLICATES, REPLICATED_ROWS // len(scores)))
    ratios, *drawn_figures = np.transpose(
        [
            [each(drawn) for each in (rate_ratio, *statistics.values())]
            for drawn in _resamples(rows, count, random)
        ]
    )
    whole = {name: each(np.ones(rows.bundles)) for name, each in statistics.items()}
    by_name: dict[str, Any] = {name: whole[name] for name in of_requests} | {
        f"{name}_replicates": _stored(figures, whole[name])
        for name, figures in zip(statistics, drawn_figures, strict=True)
    }

    loss, rate = metrics.logloss(positive, scores, weight), np.average(positive, weights=weight)
    return Evaluation(
        auc=metrics.auc(positive, scores, weight),
        logloss=loss,
        normalised_entropy=loss / -(rate * np.log(rate) + (1 - rate) * np.log1p(-rate)),
        group_auc=None if math.isnan(group_auc) else group_auc,
        calibration=_calibration(rows),
        resampled=rows.resampled,
        resampled_units=rows.units,
        rate_ratio=rate_ratio(np.ones(rows.bundles)),
        rate_ratio_error=np.log(np.maximum(ratios, np.finfo(float).tiny)).std(),
        **by_name,
    )


def objective_replicates(
    labels: ArrayLike,
    logits: ArrayLike,
    groups: NDArray[Any] | None,
    weights: ArrayLike | None,
    objective: str,
    requests: NDArray[Any] | None = None,
) -> list[float]:
    """The objective on resamples of the validation rows.

    All trials on the same rows get the same resamples, so they are paired. The list is empty
    where the objective is undefined.
    """
    random = np.random.default_rng(0)
    rows = _bundled(labels, logits, groups, requests, weights, random)
    if rows.positive.all() or not rows.positive.any() or not np.isfinite(rows.scores).all():
        return []
    if objective in REQUEST_FIGURES:
        figure_of = _request_figures(rows).get(objective, lambda drawn: math.nan)
    else:
        makers = {"auc": _auc_to_first_order, "logloss": _logloss, "gauc": _group_auc}
        figure_of = makers[objective](rows)
    if math.isnan(whole := figure_of(np.ones(rows.bundles))):
        return []
    figures = [figure_of(drawn) for drawn in _resamples(rows, VALIDATION_REPLICATES, random)]
    return _stored(figures, whole)


def _stored(figures: ArrayLike, whole: float) -> list[float]:
    """A resample without a user or request of both classes has no figure of its own."""
    replicates: list[float] = np.nan_to_num(figures, nan=whole).round(DECIMALS).tolist()
    return replicates


@dataclass(frozen=True)
class _Rows:
    positive: NDArray[np.bool_]
    scores: Floats
    weight: Floats | None
    group: Indices | None  # numbered from 0
    request: Indices | None  # likewise
    bundle: Indices
    resampled: Resampled
    units: int  # how many of those were bundled

    @property
    def bundles(self) -> int:
        return min(self.units, MOST_BUNDLES)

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
        return _Rows(positive, scores, weight, None, None, bundle, self.resampled, self.units)


def _bundled(
    labels: ArrayLike,
    logits: ArrayLike,
    groups: NDArray[Any] | None,
    requests: NDArray[Any] | None,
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
        groups, requests = (None if each is None else each[kept] for each in (groups, requests))
    group, request = _numbered(groups), _numbered(requests)
    unit, resampled = _units(group, request, len(scores))
    units = int(unit.max(initial=0)) + 1
    bundle = (random.permutation(units) % MOST_BUNDLES)[unit]
    return _Rows(positive, scores, weight, group, request, bundle, resampled, units)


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
    make = _auc_of_drawn_groups if _are_enough(rows.group) else _auc_within_groups
    return make(rows, rows.group)


def _auc_of_drawn_groups(rows: _Rows, group: Indices) -> Statistic:
    """Per-user AUC where whole users are drawn, so that each one's own AUC stays as it is."""
    aucs, sizes = metrics.GroupedRanking(rows.positive, rows.scores, group, rows.weight).aucs()
    bundle = np.empty(len(aucs), np.intp)
    bundle[group] = rows.bundle
    return _mean(aucs, sizes, bundle, rows.bundles)


def _mean(figures: Floats, weights: Floats, bundle: Indices, bundles: int) -> Statistic:
    sums = (np.bincount(bundle, each, bundles) for each in (figures * weights, weights))
    return _ratio(*(each.astype(float) for each in sums))


def _request_figures(rows: _Rows, negative_rate: float = 1.0) -> dict[str, Statistic]:
    if rows.request is None:
        return {}
    ranked = rank_requests(rows.positive, rows.scores, rows.request, rows.weight, negative_rate)
    return {
        name: _mean(figures, ranked.weight, rows.bundle[ranked.row], rows.bundles)
        for name, figures in ranked.figures.items()
    }


def _auc_within_groups(rows: _Rows, group: Indices) -> Statistic:
    """Per-user AUC where there are too few users to draw."""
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
