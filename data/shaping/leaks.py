"""Finds columns that alone predict the label, as one does that is filled in after the click."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from data.errors import LeakError, flag
from data.reading.spool import SplitColumn

_LEAK_AUC = 0.98
_FEWEST_PER_CLASS = 5


def leak_auc(
    column: SplitColumn, ids: NDArray[np.integer], size: int, scales: NDArray[np.float32] | None
) -> float | None:
    """Returns the validation AUC of a field that alone ranks the rows almost perfectly.

    `ids` (distinct values × slots) and `scales` are what the field makes of the column's values.
    """
    codes, labels = column.split_codes, column.split_labels
    if np.bincount(labels[1], minlength=2).min() < _FEWEST_PER_CLASS:
        return None
    for scores in _leak_scores(column, ids, size, scales):
        auc = _auc(scores[codes[1]], labels[1])
        # A few validation rows can be ranked well by chance, but then training's are not.
        if auc >= _LEAK_AUC and _auc(scores[codes[0]], labels[0]) >= 0.9:
            return auc
    return None


def refuse_leaks(aucs: Mapping[str, float], trusted: Sequence[str]) -> None:
    if aucs:
        found = (
            f"Column {name!r} alone predicts the label (validation AUC {auc:.3f})."
            for name, auc in aucs.items()
        )
        raise LeakError(
            f"{' '.join(found)} What isn't known before the click is a leak: list it under "
            f"`data.ignore`. If it is known, pass {flag('trusted', [*trusted, *aucs])}.",
            dict(aucs),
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
