"""Which rows are for training (0), validation (1) and test (2)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from data.building.spool import Column
from data.cells import look_like_dates, to_dates, to_numbers
from data.errors import CellError, DataError

Parts = NDArray[np.uint8]


def _shuffle_keys(count: int, seed: int) -> NDArray[np.uint64]:
    """Uses raw random numbers, which stay the same in every NumPy version. Shuffles may not."""
    return np.random.PCG64(seed).random_raw(count)


def _cuts(rows: int, fractions: Sequence[float]) -> tuple[int, int]:
    if rows < 3:
        raise DataError(f"There are {rows} rows, too few to split. Use more, or a larger `sample`.")
    test, validation = (max(1, round(rows * share)) for share in (fractions[2], fractions[1]))
    first = max(1, rows - validation - test)
    return first, min(rows - 1, max(first + 1, rows - test))


def _parts(keys: NDArray[Any], validation_from: Any, test_from: Any) -> Parts:
    return np.asarray((keys >= validation_from).astype(np.uint8) + (keys >= test_from), np.uint8)


def at_random(rows: int, fractions: Sequence[float], seed: int) -> Parts:
    cuts, keys = list(_cuts(rows, fractions)), _shuffle_keys(rows, seed)
    return _parts(keys, *np.partition(keys, cuts)[cuts])


def in_order(rows: int, fractions: Sequence[float]) -> Parts:
    return _parts(np.arange(rows), *_cuts(rows, fractions))


def by_time(column: Column, fractions: Sequence[float], date_format: str | None) -> Parts:
    """The latest rows are the test. Rows of one moment stay together."""
    with column.naming_errors():
        times: NDArray[Any]
        if look_like_dates(column.values).any():
            times = to_dates(column.values, date_format)[0]
        else:
            try:
                times = to_numbers(column.values)
            except CellError:
                times = to_dates(column.values, date_format)[0]
        if (missing := np.isnan(times)).any():
            raise CellError(int(missing.argmax()), "the time is missing. Give it, or drop the row")
    ranks = np.unique(times, return_inverse=True)[1]
    return _in_blocks(ranks[column.codes], fractions, column.name)


def by_group(column: Column, fractions: Sequence[float], seed: int) -> Parts:
    ranks = _shuffle_keys(len(column.values), seed).argsort().argsort()
    return _in_blocks(ranks[column.codes], fractions, column.name)


def _in_blocks(ranks: NDArray[np.intp], fractions: Sequence[float], name: str) -> Parts:
    """Splits near the fractions, keeps rows of equal rank together, and leaves no split empty."""
    ends = np.cumsum(np.bincount(ranks))
    if len(ends) < 3:
        raise DataError(
            f"Column {name!r} has {len(ends)} distinct values, and three splits need three. "
            "Choose another `data.split`."
        )
    first, second = (int(np.abs(ends - cut).argmin()) + 1 for cut in _cuts(len(ranks), fractions))
    first = min(first, len(ends) - 2)
    return _parts(ranks, first, min(max(second, first + 1), len(ends) - 1))
