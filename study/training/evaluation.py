"""Everything that a report needs from a confirm trial's test predictions."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from reports.metrics import auc, logloss, row_losses
from study.store.records import CalibrationBin, Evaluation

CALIBRATION_BINS = 10
REPLICATES = 1000
FEWEST_REPLICATES = 250
REPLICATED_ROWS = 10**9  # rows × replicates beyond which a large split gets fewer replicates
# Beyond this many rows or users, they are grouped at random into this many bundles, and the bundles
# are resampled. That gives the same variance, and the weights fit into the CPU's cache.
MOST_BUNDLES = 8192
FEWEST_GROUPS = 10  # fewer users than this say nothing about other users
DECIMALS = 7

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]


def evaluate(
    labels: ArrayLike,
    logits: ArrayLike,
    groups: NDArray[Any] | None,
    *,
    seed: int,
    replicates: int = REPLICATES,
) -> Evaluation:
    """Score a test split. The resamples depend on `labels`, `groups` and `seed` alone."""
    positive, scores = np.asarray(labels) > 0, np.asarray(logits, dtype=np.float64)
    if positive.all() or not positive.any():
        raise ValueError("the test split must hold both classes, but holds only one")
    if not np.isfinite(scores).all():
        raise ValueError("the logits must be finite, but some are NaN or infinite")

    group = None if groups is None else np.unique(groups, return_inverse=True)[1]
    by_group = group is not None and group.max() + 1 >= FEWEST_GROUPS
    unit = group if group is not None and by_group else np.arange(len(scores))
    count = min(replicates, max(FEWEST_REPLICATES, REPLICATED_ROWS // len(scores)))
    aucs, losses = _replicates(positive, scores, unit, count, np.random.default_rng(seed))
    loss, rate = logloss(positive, scores), positive.mean()
    return Evaluation(
        auc=auc(positive, scores),
        logloss=loss,
        normalised_entropy=loss / -(rate * np.log(rate) + (1 - rate) * np.log1p(-rate)),
        group_auc=None if group is None else _group_auc(positive, scores, group),
        calibration=_calibration(positive, scores),
        resampled="groups" if by_group else "rows",
        resampled_units=int(unit.max()) + 1,
        auc_replicates=aucs.round(DECIMALS).tolist(),
        logloss_replicates=losses.round(DECIMALS).tolist(),
    )


def _replicates(
    positive: NDArray[np.bool_],
    scores: Floats,
    unit: Indices,
    count: int,
    random: np.random.Generator,
) -> tuple[Floats, Floats]:
    """Bootstrap AUC and Logloss. A resample is a weight per row, so the rows are sorted once."""
    units = int(unit.max()) + 1
    bundles = min(units, MOST_BUNDLES)
    bundle = (random.permutation(units) % bundles)[unit]
    rows = np.bincount(bundle).astype(np.float64)
    positives = np.bincount(bundle, weights=positive).astype(np.float64)
    loss = np.bincount(bundle, weights=row_losses(positive, scores))

    order = np.argsort(scores)
    up, down = order[positive[order]], order[~positive[order]]
    below = np.searchsorted(scores[down], scores[up], side="left")
    not_above = np.searchsorted(scores[down], scores[up], side="right")
    positive_bundle, negative_bundle = bundle[up], bundle[down]

    aucs, losses, negatives_up_to = np.empty(count), np.empty(count), np.zeros(len(down) + 1)
    for replicate in range(count):
        weight = _resample(rows, positives, random)
        np.cumsum(weight.take(negative_bundle), out=negatives_up_to[1:])
        beaten_twice = negatives_up_to.take(below) + negatives_up_to.take(not_above)
        pairs = (weight @ positives) * negatives_up_to[-1]
        aucs[replicate] = (weight.take(positive_bundle) @ beaten_twice) / (2 * pairs)
        losses[replicate] = (weight @ loss) / (weight @ rows)
    return aucs, losses


def _resample(rows: Floats, positives: Floats, random: np.random.Generator) -> Floats:
    """How often each bundle is drawn. A draw with one class has no AUC, and is drawn again."""
    while True:
        drawn = random.integers(len(rows), size=len(rows))
        weight = np.bincount(drawn, minlength=len(rows)).astype(np.float64)
        if 0 < weight @ positives < weight @ rows:
            return weight


def _group_auc(positive: NDArray[np.bool_], scores: Floats, group: Indices) -> float | None:
    """The mean AUC within groups, weighted by their rows, over those with both classes."""
    order = np.lexsort((scores, group))
    positive, scores, group = positive[order], scores[order], group[order]
    rows, positives = np.bincount(group), np.bincount(group, weights=positive)
    mixed = (positives > 0) & (positives < rows)
    if not mixed.any():
        return None

    tie = np.cumsum(np.r_[False, (np.diff(group) != 0) | (np.diff(scores) != 0)])
    tied_rows = np.bincount(tie)
    rank = (tied_rows.cumsum() - (tied_rows - 1) / 2)[tie] - (rows.cumsum() - rows)[group]
    wins = np.bincount(group, weights=rank * positive) - positives * (positives + 1) / 2
    pairs = positives * (rows - positives)
    return float(np.average(wins[mixed] / pairs[mixed], weights=rows[mixed]))


def _calibration(positive: NDArray[np.bool_], scores: Floats) -> list[CalibrationBin]:
    """Bins of about equal size. Equal scores share a bin, so that the rows' order can't matter."""
    edges = np.quantile(scores, np.arange(1, CALIBRATION_BINS) / CALIBRATION_BINS)
    bin_of = np.searchsorted(edges, scores)
    predicted = np.bincount(bin_of, weights=np.exp(-np.logaddexp(0.0, -scores)))
    observed = np.bincount(bin_of, weights=positive)
    return [
        CalibrationBin(rows=rows, predicted=predicted[i] / rows, observed=observed[i] / rows)
        for i, rows in enumerate(np.bincount(bin_of).tolist())
        if rows
    ]
