"""Tells whether a table holds copies of rows, from a hash of each row's values."""

from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import NDArray

_MOST_ROWS_TO_COMPARE = 200_000
_FEWEST_DISTINCT_ROWS = 50
_LEAST_SHARE_REPEATED = 0.02
_MOST_COPIES = 10
Columns = Callable[[], Iterable[NDArray[np.int32]]]  # each call gives each column's codes again
Keys = NDArray[np.intp]  # of each row: twice the number of its features, plus its label


def mix(hashes: NDArray[np.uint64], codes: NDArray[np.int32]) -> None:
    hashes += codes.view(np.uint32)
    for _ in range(2):
        hashes *= np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(32)


def keys_of(hashes: NDArray[np.uint64], labels: NDArray[np.uint8]) -> Keys:
    return 2 * np.unique(hashes, return_inverse=True)[1] + labels


def counts_of(keys: Keys) -> NDArray[np.intp]:
    """Distinct features × labels: the number of rows."""
    return np.bincount(keys, minlength=(keys.max() | 1) + 1).reshape(-1, 2)


class CopyTest:
    """Tells copies from rows that are alike by chance. It takes one column at a time.

    Stamps are columns in which copies may differ, such as the date of an export.
    """

    def __init__(self, parts: NDArray[np.uint8], labels: NDArray[np.uint8]) -> None:
        self._parts, self._labels = parts, labels
        self._hashes = np.ones(len(parts), np.uint64)
        self._rows: NDArray[np.uint32] | slice = slice(None)

    def add(self, codes: NDArray[np.int32]) -> None:
        mix(self._hashes, codes[self._rows])
        if len(self._hashes) > _MOST_ROWS_TO_COMPARE:
            # A large table is thinned by the hash so far, which keeps or drops copies together.
            side = self._hashes < np.uint64(1 << 63)
            kept = np.flatnonzero(side if 2 * side.sum() > len(side) else ~side).astype(np.uint32)
            self._hashes = self._hashes[kept]
            self._rows = kept if isinstance(self._rows, slice) else self._rows[kept]

    def finds_copies(self, columns: Columns, stamps: Columns) -> bool:
        """Whether there are copies that have the same stamps too."""
        keys = keys_of(self._hashes + self._hashed(stamps), self._labels[self._rows])
        return _show_copies(
            keys, self._parts[self._rows], lambda: _are_rare(columns, stamps)[self._rows]
        )

    def finds_restamped_copies(self, columns: Columns, stamps: Columns) -> bool:
        stamp, labels = self._hashed(stamps), self._labels[self._rows]
        # Rows that are alike under one stamp count once, so only repeats across stamps show.
        once = np.unique(keys_of(self._hashes + stamp, labels), return_index=True)[1]
        keys, stamp = keys_of(self._hashes[once], labels[once]), stamp[once]
        # However many exports there are, two of them hold a row at most twice.
        distinct, sizes = np.unique(stamp, return_counts=True)
        in_two = keys[np.isin(stamp, distinct[sizes.argsort()[-2:]])]
        return (_come_in_fixed_numbers(in_two) and labels_agree(counts_of(in_two))) or _show_copies(
            keys, self._parts[self._rows][once], lambda: _are_rare(columns)[self._rows][once]
        )

    def _hashed(self, columns: Columns) -> NDArray[np.uint64]:
        hashes = np.ones(len(self._hashes), np.uint64)
        for codes in columns():
            mix(hashes, codes[self._rows])
        return hashes


def _show_copies(
    keys: Keys, parts: NDArray[np.uint8], are_rare: Callable[[], NDArray[np.bool_]]
) -> bool:
    """A log may show a user an item three times, so no sign counts unless the labels agree."""
    counts = counts_of(keys)
    if len(counts) < _FEWEST_DISTINCT_ROWS:
        return False
    if _come_in_fixed_numbers(keys) and labels_agree(counts):
        return True
    trained = np.bincount(keys[parts == 0], minlength=counts.size)
    for part in (1, 2):
        held_out = keys[parts == part]
        repeated = trained[held_out] > 0
        if repeated.sum() < max(5, _LEAST_SHARE_REPEATED * len(repeated)):
            continue
        if _repeat_more_than_training_does(repeated, trained) and _have_trainings_labels(
            held_out, trained
        ):
            return True
        # Some labels follow from the features, and then common rows agree on them too.
        if _are_never_contradicted(held_out, trained) and _are_never_contradicted(
            held_out[are_rare()[parts == part]], trained
        ):
            return True
    return False


def rarer_label(counts: NDArray[np.intp]) -> int:
    return int(np.count_nonzero(counts, axis=0).argmin())


def labels_agree(counts: NDArray[np.intp]) -> bool:
    """Whether, among rows with equal features, the rarer label stands alone far less than by
    chance. A copy's label never does, even where other rows have its features by chance."""
    label, sizes = rarer_label(counts), counts.sum(1)
    repeated = (sizes > 1) & (sizes <= _MOST_COPIES)
    own, sizes = counts[repeated, label], sizes[repeated]
    # Repeated rows may have a rate of their own, but one label alone is no chance.
    share, usual = own.sum() / max(1, sizes.sum()), counts[:, label].sum() / counts.sum()
    rate = 1 / sizes if share > 0.9 else max(share, usual / 4)
    return _is_far_below((own == 1).sum(), (sizes * rate * (1 - rate) ** (sizes - 1)).sum())


def _have_trainings_labels(held_out: Keys, trained: NDArray[np.intp]) -> bool:
    """Whether a row's label is missing among its twins in training far less than by chance."""
    twins = trained[held_out] + trained[held_out ^ 1]
    held_out, twins = held_out[twins > 0], twins[twins > 0]
    rate = np.mean(trained[held_out | 1] / twins)
    by_chance = np.where(held_out % 2, 1 - rate, rate) ** twins
    return _is_far_below((trained[held_out] == 0).sum(), by_chance.sum())


def _is_far_below(count: float, expected: float) -> bool:
    """Features that predict well make labels agree too, but seldom four times as well."""
    return bool(4 * count + 6 < expected)


def _repeat_more_than_training_does(repeated: NDArray[np.bool_], trained: NDArray[np.intp]) -> bool:
    """By chance, a new row has a twin in training as often as a training row has one."""
    expected = 1 - (trained == 1).sum() / max(1, trained.sum())
    error = np.sqrt((expected + 0.01) * (1.01 - expected) * (1 / len(repeated) + 2 / trained.sum()))
    return bool(repeated.mean() > expected + max(4 * error, _LEAST_SHARE_REPEATED))


def _come_in_fixed_numbers(keys: Keys) -> bool:
    """Whether too many rows occur exactly k times, as they do after copying.

    If n[k] distinct rows occur k times, independent draws from any distribution give
    n[k]² ≤ (k + 1) / k · n[k - 1] · n[k + 1], up to noise.
    """
    n = np.bincount(np.bincount(keys), minlength=_MOST_COPIES + 2).astype(float)
    low, high, k = n - 3 * np.sqrt(n), n + 2 * np.sqrt(n) + 4, np.arange(2, _MOST_COPIES + 1)
    excess = low[k] - np.sqrt((k + 1) / k * high[k - 1] * high[k + 1])
    return bool((k * excess).max() > _LEAST_SHARE_REPEATED * len(keys))


def _are_never_contradicted(held_out: Keys, trained: NDArray[np.intp]) -> bool:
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


def _are_rare(*columns: Columns) -> NDArray[np.bool_]:
    """Marks the rows that would seldom have a twin if the columns were independent."""
    log_share = np.zeros(1)
    for codes in (codes for each in columns for codes in each()):
        log_share = log_share + np.log(np.bincount(codes).clip(1) / len(codes))[codes]
    return np.asarray(log_share + np.log(len(log_share)) < np.log(0.1))
