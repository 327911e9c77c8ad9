"""Finds held-out rows that are copies of training rows, from a hash of each row's values."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

_MOST_ROWS_TO_COMPARE = 200_000
_FEWEST_DISTINCT_ROWS = 50
_LEAST_SHARE_REPEATED = 0.02


def repeated_rows(
    columns: Iterable[NDArray[np.int32]], parts: NDArray[np.uint8]
) -> NDArray[np.bool_]:
    """Marks the rows whose values occur in an earlier split.

    Labels are not compared: to keep only the rows that contradict training would bias the scores.
    """
    hashes = np.ones(len(parts), np.uint64)
    for codes in columns:
        _mix(hashes, codes)
    repeated = np.zeros(len(parts), bool)
    for part in (1, 2):
        repeated[parts == part] = np.isin(hashes[parts == part], hashes[parts < part])
    return repeated


def _mix(hashes: NDArray[np.uint64], codes: NDArray[np.int32]) -> None:
    hashes += codes.view(np.uint32)
    for _ in range(2):
        hashes *= np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(32)


class CopyTest:
    """Tells copies from rows that are alike by chance. It takes one column at a time."""

    def __init__(self, parts: NDArray[np.uint8], labels: NDArray[np.uint8]) -> None:
        self._parts, self._labels = parts, labels
        self._hashes = np.ones(len(parts), np.uint64)
        self._rows: NDArray[np.uint32] | None = None

    def add(self, codes: NDArray[np.int32]) -> None:
        _mix(self._hashes, codes if self._rows is None else codes[self._rows])
        if len(self._hashes) > _MOST_ROWS_TO_COMPARE:
            # A large table is thinned by the hash so far, which keeps or drops copies together.
            side = self._hashes < np.uint64(1 << 63)
            kept = np.flatnonzero(side if 2 * side.sum() > len(side) else ~side).astype(np.uint32)
            self._hashes = self._hashes[kept]
            self._rows = kept if self._rows is None else self._rows[kept]

    def finds_copies(self) -> bool:
        rows = slice(None) if self._rows is None else self._rows
        parts, labels = self._parts[rows], self._labels[rows]
        distinct, features = np.unique(self._hashes, return_inverse=True)
        keys = 2 * features + labels
        trained = np.bincount(keys[parts == 0], minlength=2 * len(distinct))
        for held_out in (keys[parts == 1], keys[parts == 2]):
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
                return True
        return False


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
