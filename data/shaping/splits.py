"""Assigns each row to training (0), validation (1) or test (2)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from data.dataset import SPLITS
from data.errors import CellError, DataError, flag
from data.options import SplitOptions
from data.reading.cells import TEXT, clean, is_missing, matches, to_numbers, try_numbers
from data.reading.dates import (
    DIGIT_FORMATS,
    ISO,
    date_readings,
    find_date_format,
    to_dates,
    try_dates,
)
from data.reading.spool import Column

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


def by_time(
    column: Column, split: SplitOptions, date_format: str | None
) -> tuple[Parts, list[str]]:
    """Holds out the latest rows, and keeps the rows of one moment together."""
    with column.naming_errors():
        times, warnings = _times(column, date_format)
        if (missing := np.isnan(times)).any():
            raise CellError(int(missing.argmax()), "the time is missing. Give it, or drop the row")
        if split.at:
            return _cut_at(split.at, column, times, date_format), warnings
    parts = _in_blocks(_ranks(times)[column.codes], split.fractions, column.name)
    return parts, warnings


def _cut_at(
    at: Sequence[float | str], column: Column, times: NDArray[Any], date_format: str | None
) -> Parts:
    """The cuts are ISO dates, or are written as the column's values are."""
    values, written = column.values, clean(pa.array(map(str, at), TEXT))
    first, last = (values[int(index)].as_py() for index in (times.argmin(), times.argmax()))
    extent = f"{column.name!r} runs from {first} to {last}"
    cuts: NDArray[Any] = try_numbers(written)
    if times.dtype.kind == "M" or np.isnan(cuts).any():
        if not date_readings(values, date_format):
            raise DataError(f"`data.split.at` needs two numbers, since {extent} and has no dates.")
        format = find_date_format(values, date_format)
        times, own = to_dates(values, format), try_dates(written, format)
        cuts = np.where(np.isnat(own), try_dates(written, ISO), own)
    if np.isnan(cuts).any():
        bad = at[int(np.isnan(cuts).argmax())]
        raise DataError(f"{bad!r} in `data.split.at` is no date. Write it like 2024-01-31.")
    if cuts[0] >= cuts[1]:
        raise DataError(
            f"`data.split.at` is {list(at)}. Give the start of validation first, and then the "
            "later start of test."
        )
    parts = _parts(times, *cuts)
    if not (counts := np.bincount(parts, minlength=len(SPLITS))).all():
        raise DataError(
            f"`data.split.at` is {list(at)}, which leaves no rows for the "
            f"{SPLITS[counts.argmin()]} split: {extent}. Give the times at which validation and "
            "test begin."
        )
    return parts[column.codes]


def _times(column: Column, date_format: str | None) -> tuple[NDArray[Any], list[str]]:
    """Returns each value's moment, or its number if the column counts days or steps."""
    values = column.values
    given = date_format or ""
    if (np.isnan(try_numbers(values)) & ~is_missing(values)).any() or (
        given in DIGIT_FORMATS and not np.isnat(try_dates(values[:1], given)[0])
    ):
        return to_dates(values, find_date_format(values, date_format)), []
    numbers, readings = to_numbers(values), date_readings(values, date_format)
    if all(np.array_equal(_ranks(each), _ranks(numbers)) for each in readings.values()):
        return numbers, []
    found = find_date_format(values, date_format)
    warning = (
        f"Column {column.name!r} is ordered as dates of the format {found}, not as numbers. "
        f"{flag('date_format', found)} confirms that."
    )
    return readings[found], [warning] * (found not in (date_format, "%s"))


def _ranks(times: NDArray[Any]) -> NDArray[np.intp]:
    return np.unique(times, return_inverse=True)[1]


def group_codes(column: Column) -> tuple[NDArray[np.int32], list[str]]:
    """Numbers the groups. Each row without a group becomes a group of its own."""
    missing = is_missing(column.values)
    if not matches(column.values, r"\d+")[~missing].all():
        missing = missing & ~matches(column.values, "NA")  # among names, NA is one too
    rows = np.flatnonzero(missing[column.codes])
    codes = column.codes.copy() if len(rows) else column.codes
    codes[rows] = len(column.values) + np.arange(len(rows))
    warning = f"{len(rows):,} rows have no {column.name!r}. Each counts as a group of its own."
    return codes, [warning] * bool(len(rows))


def by_group(codes: NDArray[np.int32], name: str, fractions: Sequence[float], seed: int) -> Parts:
    used = np.bincount(codes) > 0
    ranks = _shuffle_keys(int(used.sum()), seed).argsort().argsort()
    return _in_blocks(ranks[np.cumsum(used) - 1][codes], fractions, name)


def lopsided_warning(parts: Parts, split: SplitOptions, column: str) -> list[str]:
    """Warns if a split has at most half or at least twice the rows that were asked for."""
    rows, fractions = np.bincount(parts, minlength=len(SPLITS)), split.fractions
    if split.at or (np.abs(np.log2(rows / len(parts) / fractions)) < 1).all():
        return []
    return [
        f"The split has {rows[0]:,} training, {rows[1]:,} validation and {rows[2]:,} test rows, "
        f"far from the fractions {list(fractions)}, because rows with the same {column!r} stay "
        "together. Use a finer column, or choose another `data.split`."
    ]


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
