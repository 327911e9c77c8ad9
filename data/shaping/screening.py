"""Warnings about data that would make a study's scores too good: leaks and repeated rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from data.reading.spool import SplitColumn

_LEAK_AUC = 0.98
_FEWEST_PER_CLASS = 5
_MOST_ROWS_TO_COMPARE = 200_000
_FEWEST_DISTINCT_ROWS = 50
_LEAST_SHARE_REPEATED = 0.02


def leak_warning(
    column: SplitColumn, ids: NDArray[np.integer], size: int, scales: NDArray[np.float32] | None
) -> list[str]:
    """Warns if one field alone ranks the validation rows almost perfectly.

    `ids` (distinct values × slots) and `scales` are what the field makes of the column's values.
    """
    codes, labels = column.split_codes[1], column.split_labels[1]
    if np.bincount(labels, minlength=2).min() < _FEWEST_PER_CLASS:
        return []
    auc = max(_auc(scores[codes], labels) for scores in _leak_scores(column, ids, size, scales))
    warning = (
        f"Column {column.name!r} alone predicts the label (validation AUC {auc:.3f}). If it isn't "
        "known before the click, it is a leak: list it under `data.ignore`."
    )
    return [warning] * (auc >= _LEAK_AUC)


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
    ranks = np.unique(scores, return_inverse=True)[1]
    up, down = np.bincount(ranks, labels), np.bincount(ranks, 1 - labels)
    return float((up * (np.cumsum(down) - down / 2)).sum() / (up.sum() * down.sum()))


class RepeatFinder:
    """Finds held-out rows that are copies of training rows, from a hash of each row's features."""

    def __init__(self, parts: NDArray[np.uint8], labels: NDArray[np.uint8]) -> None:
        self._parts, self._labels = parts, labels
        self._hashes = np.ones(len(parts), np.uint64)
        self._rows: NDArray[np.uint32] | None = None

    def add(self, codes: NDArray[np.int32]) -> None:
        self._hashes += (codes if self._rows is None else codes[self._rows]).view(np.uint32)
        for _ in range(2):
            self._hashes *= np.uint64(0x9E3779B97F4A7C15)
            self._hashes ^= self._hashes >> np.uint64(32)
        if len(self._hashes) > _MOST_ROWS_TO_COMPARE:
            # A large table is thinned by the hash so far, which keeps or drops copies together.
            side = self._hashes < np.uint64(1 << 63)
            kept = np.flatnonzero(side if 2 * side.sum() > len(side) else ~side).astype(np.uint32)
            self._hashes = self._hashes[kept]
            self._rows = kept if self._rows is None else self._rows[kept]

    def warning(self) -> list[str]:
        rows = slice(None) if self._rows is None else self._rows
        parts, labels = self._parts[rows], self._labels[rows]
        distinct, features = np.unique(self._hashes, return_inverse=True)
        keys = 2 * features + labels
        trained = np.bincount(keys[parts == 0], minlength=2 * len(distinct))
        for part, name in ((2, "test"), (1, "validation")):
            held_out = keys[parts == part]
            repeated = trained[held_out] > 0
            if (
                len(distinct) >= _FEWEST_DISTINCT_ROWS
                and repeated.sum() >= max(5, _LEAST_SHARE_REPEATED * len(repeated))
                and (
                    _repeat_more_than_training_does(repeated, trained)
                    or _come_in_fixed_numbers(keys)
                    or _agree_on_their_labels(held_out, trained)
                )
            ):
                share = f"{'About ' * (self._rows is not None)}{repeated.mean():.0%}"
                return [
                    f"{share} of the {name} rows repeat a training row, label and all, and that is "
                    "more than chance explains. A model can learn them by heart, so its scores "
                    "will be too good. Remove duplicate rows, and oversample only after splitting."
                ]
        return []


def _repeat_more_than_training_does(repeated: NDArray[np.bool_], trained: NDArray[np.intp]) -> bool:
    """By chance, a new row has a twin in training as often as a training row has one."""
    expected = 1 - (trained == 1).sum() / max(1, trained.sum())
    error = np.sqrt((expected + 0.01) * (1.01 - expected) * (1 / len(repeated) + 2 / trained.sum()))
    return bool(repeated.mean() > expected + max(4 * error, _LEAST_SHARE_REPEATED))


def _come_in_fixed_numbers(keys: NDArray[np.intp]) -> bool:
    """Whether too many rows occur exactly k times, as they do after copying.

    If n[k] distinct rows occur k times, independent draws from any distribution give
    n[k]² ≤ (k + 1) / k · n[k - 1] · n[k + 1], up to noise.
    """
    n = np.bincount(np.bincount(keys), minlength=12)[:12].astype(float)
    low, high, k = n - 3 * np.sqrt(n), n + 2 * np.sqrt(n) + 4, np.arange(2, 11)
    excess = low[k] - np.sqrt((k + 1) / k * high[k - 1] * high[k + 1])
    return bool((k * excess).max() > _LEAST_SHARE_REPEATED * len(keys))


def _agree_on_their_labels(held_out: NDArray[np.intp], trained: NDArray[np.intp]) -> bool:
    """Rows that are alike by chance often differ in their labels. Copies never do."""
    if np.count_nonzero(trained) < trained.sum() / 10:  # the table just has few distinct rows
        return False
    for label in (0, 1):
        own = np.unique(held_out[held_out % 2 == label])  # a common row counts once
        contradicted = trained[own ^ 1] > 0
        confirmed = ((trained[own] > 0) & ~contradicted).sum()
        odds = max(1, (held_out % 2 == label).sum() / max(1, (held_out % 2 != label).sum()))
        if confirmed > max(8 * odds * (contradicted.sum() + 1), _LEAST_SHARE_REPEATED * len(own)):
            return True
    return False
