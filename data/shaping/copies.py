"""Finds held-out rows that are copies of training rows, from a hash of each row's values."""

from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import NDArray

_MOST_ROWS_TO_COMPARE = 200_000
_FEWEST_DISTINCT_ROWS = 50
_LEAST_SHARE_REPEATED = 0.02
LEFT_OUT = 3  # the part of a row that belongs to no split
Columns = Callable[[], Iterable[NDArray[np.int32]]]  # each call gives each column's codes again


def without_copies(
    columns: Columns, parts: NDArray[np.uint8], labels: NDArray[np.uint8], is_random: bool
) -> NDArray[np.uint8]:
    """Leaves out each held-out row whose values an earlier split has, or that its own repeats.

    Labels are not compared across splits: to keep just the rows that contradict training would
    bias the scores.
    """
    hashes = np.ones(len(parts), np.uint64)
    for codes in columns():
        _mix(hashes, codes)
    first, kind = np.unique(hashes, return_index=True, return_inverse=True)[1:]
    if is_random:  # or nearly every held-out row would have a copy in training, and be lost
        parts = parts[first][kind]
    earliest = np.full(len(first), LEFT_OUT, np.uint8)
    np.minimum.at(earliest, kind, parts)
    held_out = np.flatnonzero((parts > 0) & (parts == earliest[kind]))
    kept = held_out[np.unique(2 * kind[held_out] + labels[held_out], return_index=True)[1]]
    remaining = np.where(parts > 0, LEFT_OUT, 0).astype(np.uint8)
    remaining[kept] = parts[kept]
    return remaining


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

    def finds_copies(self, columns: Columns) -> bool:
        rows = slice(None) if self._rows is None else self._rows
        parts, labels = self._parts[rows], self._labels[rows]
        distinct, features = np.unique(self._hashes, return_inverse=True)
        keys = 2 * features + labels
        if len(distinct) < _FEWEST_DISTINCT_ROWS:
            return False
        if _come_in_fixed_numbers(keys):
            return True
        trained = np.bincount(keys[parts == 0], minlength=2 * len(distinct))
        for part in (1, 2):
            held_out = keys[parts == part]
            repeated = trained[held_out] > 0
            if repeated.sum() < max(5, _LEAST_SHARE_REPEATED * len(repeated)):
                continue
            if _repeat_more_than_training_does(repeated, trained):
                return True
            # Some labels follow from the features, and then common rows agree on them too.
            if _agree_on_their_labels(held_out, trained):
                rare = _are_rare(columns)[rows][parts == part]
                if _agree_on_their_labels(held_out[rare], trained):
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


def _are_rare(columns: Columns) -> NDArray[np.bool_]:
    """Marks the rows that would seldom have a twin if the columns were independent."""
    log_share = np.zeros(1)
    for codes in columns():
        log_share = log_share + np.log(np.bincount(codes).clip(1) / len(codes))[codes]
    return np.asarray(log_share + np.log(len(log_share)) < np.log(0.1))
