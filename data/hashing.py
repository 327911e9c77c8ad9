"""The hashes that saved models hold, which must therefore never change."""

from collections.abc import Iterable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from data.errors import DataError

Hashes = NDArray[np.uint64]
_KNOWN_TEXTS = {"u1": 0x296B77258E37A37D, "Zürich 東京": 0xA0E3C259F1CB59F7}


def mixed(numbers: Hashes) -> Hashes:
    """The output function of the SplitMix64 generator."""
    hashes = numbers ^ numbers >> np.uint64(30)
    for factor, shift in ((0xBF58476D1CE4E5B9, 27), (0x94D049BB133111EB, 31)):
        hashes *= np.uint64(factor)
        hashes ^= hashes >> np.uint64(shift)
    return hashes


def combined(columns: Iterable[NDArray[Any]]) -> Hashes:
    """Gives one hash for each row's values. It takes one column of whole numbers at a time."""
    remaining = iter(columns)
    hashes = next(remaining).astype(np.uint64)
    for column in remaining:
        hashes = mixed(hashes)
        hashes += column.view(np.uint64) if column.itemsize == 8 else column
    return hashes


def hashes_of_texts(texts: NDArray[Any]) -> Hashes:
    _require_known_hashes()
    return _sip_hashes(texts)


def _sip_hashes(texts: NDArray[Any]) -> Hashes:
    import pandas as pd

    return pd.util.hash_array(texts, "utf8", hash_key="0123456789123456", categorize=False)


@cache
def _require_known_hashes() -> None:
    """pandas doesn't promise the same hashes in each release. With others, a saved model would
    take every key for a new one."""
    if _sip_hashes(np.array(list(_KNOWN_TEXTS), object)).tolist() != list(_KNOWN_TEXTS.values()):
        raise DataError(
            "This release of pandas hashes text differently from those that dcap-study was made "
            "for, so saved models would not find their keys. Install pandas 3.1, or a newer "
            "dcap-study."
        )


def occurrences(hashes: NDArray[Any]) -> NDArray[np.uint32]:
    """For each hash, how many equal ones come before it. It is quick where few repeat."""
    ordered, earlier = np.sort(hashes), np.zeros(len(hashes), np.uint32)
    rows = np.flatnonzero(are_in(hashes, ordered[1:][ordered[1:] == ordered[:-1]]))
    rows = rows[np.argsort(hashes[rows], kind="stable")]
    earlier[rows] = np.arange(len(rows)) - np.searchsorted(hashes[rows], hashes[rows])
    return earlier


def are_in(hashes: NDArray[Any], ordered: NDArray[Any]) -> NDArray[np.bool_]:
    if not len(ordered):
        return np.zeros(len(hashes), bool)
    return np.asarray(ordered.take(np.searchsorted(ordered, hashes), mode="clip") == hashes)
