"""Finds columns that give the label away: one that is filled in after the click, or a total or a
rate that was counted over the very rows of the table."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from data.errors import LeakError, flag
from data.reading.cells import try_numbers
from data.reading.spool import Column, SplitColumn

_LEAK_AUC = 0.98
_FEWEST_PER_CLASS = 5
_CHECKED_VALUES = 10_000
# A column sums up the labels if this share of its totals or of its steps fit, and there are enough.
_FITTING, _FEWEST_TOTALS, _FEWEST_STEPS = 0.95, 10, 30


def as_predictor(
    column: SplitColumn, ids: NDArray[np.integer], size: int, scales: NDArray[np.float32] | None
) -> str | None:
    """Says how a field leaks, if it alone ranks the rows almost perfectly.

    `ids` (distinct values × slots) and `scales` are what the field makes of the column's values.
    """
    codes, labels = column.split_codes, column.split_labels
    if np.bincount(labels[1], minlength=2).min() < _FEWEST_PER_CLASS:
        return None
    for scores in _leak_scores(column, ids, size, scales):
        auc = _auc(scores[codes[1]], labels[1])
        # A few validation rows can be ranked well by chance, but then training's are not.
        if auc >= _LEAK_AUC and _auc(scores[codes[0]], labels[0]) >= 0.9:
            return f"alone predicts the label (validation AUC {auc:.3f})"
    return None


def as_summary(column: Column, labels: NDArray[np.uint8]) -> str | None:
    """Says how a column leaks, if it holds each user's or item's positives or positive rate.

    An honest predictor, however good, can't know the chance in these rows' labels.
    """
    rows = np.bincount(column.codes, minlength=len(column.values))
    positives = np.bincount(column.codes[labels == 1], minlength=len(rows))
    mixed = np.flatnonzero((positives > 0) & (positives < rows))[:_CHECKED_VALUES]
    if len(mixed) < _FEWEST_TOTALS:
        return None
    numbers = try_numbers(column.values.take(mixed))
    order = np.argsort(numbers)[: np.count_nonzero(~np.isnan(numbers))]
    numbers, rows, positives = numbers[order], rows[mixed[order]], positives[mixed[order]]
    rates = positives / rows
    steps = np.diff(rates)
    if not steps.any():  # as with a fixed number of negatives for each positive
        return None
    # The keys that have a total of n bring n positives each.
    is_total = numbers >= 2
    if _nearly_all(positives[is_total] % numbers[is_total] == 0, _FEWEST_TOTALS):
        return "counts the positives among the table's own rows"
    # Where neighbouring values' rates lie well within chance, either is as likely to be the higher.
    variances = rates * (1 - rates) / rows
    is_close = (steps != 0) & (np.abs(steps) < np.sqrt(variances[1:] + variances[:-1]) / 2)
    if _nearly_all(steps[is_close] > 0, _FEWEST_STEPS):
        return "follows the positive rate of the table's own rows more closely than chance allows"
    return None


def _nearly_all(fits: NDArray[np.bool_], fewest: int) -> bool:
    return len(fits) >= fewest and bool(fits.mean() >= _FITTING)


def refuse_leaks(leaks: Mapping[str, str], trusted: Sequence[str]) -> None:
    if leaks:
        found = (f"Column {name!r} {how}." for name, how in leaks.items())
        raise LeakError(
            f"{' '.join(found)} What isn't known before the click is a leak: list it under "
            f"`data.ignore`. If it is known, pass {flag('trusted', [*trusted, *leaks])}.",
            dict(leaks),
        )


def _leak_scores(
    column: SplitColumn, ids: NDArray[np.integer], size: int, scales: NDArray[np.float32] | None
) -> Iterator[NDArray[Any]]:
    """Yields ways to score each distinct value by positive rates in training."""
    prior = column.split_labels[0].mean()

    def rates(*keys: NDArray[np.integer]) -> NDArray[np.float64]:
        bins = 1 + max(size, *(int(key.max()) for key in keys))
        positives, rows = (
            sum(np.bincount(key, counts, bins) for key in keys)
            for counts in (column.positives, column.counts)
        )
        return np.asarray((positives + prior) / (rows + 1))

    keys = ids[:, 0]
    if scales is not None:  # a scaled number is judged by its percentile
        order = np.argsort(scales)
        rows_below = (np.cumsum(column.counts[order]) - column.counts[order])[order.argsort()]
        keys = keys * (1 + 32 * rows_below // len(column.split_codes[0]))
    elif ids.shape[1] > 1:  # a list can leak by its length, or by an item in any slot
        keys, by_item = (ids < size).sum(1), rates(*ids.T).astype(np.float32)
        by_item[size] = np.nan
        yield np.fmax.reduce(by_item[ids], axis=1)
        yield np.fmin.reduce(by_item[ids], axis=1)
    yield rates(keys)[keys]


def _auc(scores: NDArray[Any], labels: NDArray[np.uint8]) -> float:
    """`data` may not import `reports`, which has the AUC of all reported figures."""
    ranks = np.unique(scores, return_inverse=True)[1]
    up, down = np.bincount(ranks, labels), np.bincount(ranks, 1 - labels)
    return float((up * (np.cumsum(down) - down / 2)).sum() / max(1, up.sum() * down.sum()))
