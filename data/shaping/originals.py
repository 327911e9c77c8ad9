"""In a table that holds copies, chooses the rows that count, without changing the positive rate."""

import numpy as np
from numpy.typing import NDArray

from data.hashing import occurrences
from data.shaping.copies import Columns, Keys, counts_of, keys_of, labels_agree, mix, rarer_label

LEFT_OUT = 3  # the part of a row that belongs to no split
_OVERSAMPLED_FROM = 1.1  # the rarer label's copies per row, over the other's


def row_keys(columns: Columns, labels: NDArray[np.uint8]) -> Keys:
    hashes = np.ones(len(labels), np.uint64)
    for codes in columns():
        mix(hashes, codes)
    return keys_of(hashes, labels)


def without_copies(keys: Keys, parts: NDArray[np.uint8], by: str) -> NDArray[np.uint8]:
    """Leaves rows with equal features in one split, and only originals in validation and test.

    Labels are not compared across splits: to keep just the rows that contradict training would
    bias the scores.
    """
    features, counts = keys // 2, counts_of(keys)
    home = np.full(len(counts), LEFT_OUT, np.uint8)
    # The earliest split would take nearly every oversampled row, and in a random split every row.
    if by == "random" or (by != "time" and _oversampling(counts) > _OVERSAMPLED_FROM):
        drawn = _lots(len(keys)).argsort()
        home[:] = parts[drawn[np.unique(features[drawn], return_index=True)[1]]]
    else:
        np.minimum.at(home, features, parts)
    parts = home[features] if by == "random" else parts
    at_home = parts == home[features]
    counted = at_home & (parts == 0)
    # The whole table shows how rows were copied. One split may hold only some of a row's copies.
    rows = np.flatnonzero(at_home & (parts > 0))
    counted[rows] = occurrences(keys[rows]) < _original_counts(counts)[keys[rows]]
    return np.where(counted, parts, LEFT_OUT).astype(np.uint8)


def are_originals(keys: Keys, moments: NDArray[np.int32] | None) -> NDArray[np.bool_]:
    """Of a row's copies, the earliest is the original."""
    order = slice(None) if moments is None else np.argsort(moments, kind="stable")
    earlier = np.empty(len(keys), np.uint32)
    earlier[order] = occurrences(keys[order])
    return earlier < _original_counts(counts_of(keys))[keys]


def _original_counts(counts: NDArray[np.intp]) -> NDArray[np.intp]:
    """For each key, the rows that count.

    One of each key would merge the commoner label's chance twins, and so raise the other's rate.
    """
    counts = counts // np.gcd.reduce(counts).clip(1)  # which undoes copying a whole table or class
    if labels_agree(counts):
        # Uneven copies can't be told from twins. So equal features give one row, drawn by lot.
        odds = counts.astype(float)
        odds[:, rarer_label(counts)] /= _oversampling(counts)
        is_positive = _lots(len(counts)) < odds[:, 1] / odds.sum(1)
        counts = np.stack([~is_positive, is_positive], axis=1).astype(np.intp)
    return counts.ravel()


def _oversampling(counts: NDArray[np.intp]) -> float:
    """How much more the rarer label repeats than the other. By chance it repeats less."""
    repeats, label = counts.sum(0) / np.count_nonzero(counts, axis=0).clip(1), rarer_label(counts)
    return max(1.0, float(repeats[label] / repeats[1 - label]))


def _lots(count: int) -> NDArray[np.float64]:
    """Raw random numbers stay the same in every NumPy version. No split uses this stream."""
    return np.asarray(np.random.PCG64([0, 2]).random_raw(count) / 2.0**64)
