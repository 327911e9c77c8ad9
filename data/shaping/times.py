"""Puts rows in the order of their times, and finds the rows at which given dates fall."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from data.errors import CellError, DataError, flag
from data.guessing import notation
from data.reading.cells import TEXT, clean, is_missing, matches, to_numbers, to_numpy, try_numbers
from data.reading.dates import DATE_SHAPE, DIGIT_FORMATS, ISO, UNIX, to_dates, try_dates
from data.reading.spool import Column, Spool


def time_column(spool: Spool, names: Sequence[str]) -> Column:
    """Joins the columns of the year, the month, the day and the hour, if there are several."""
    first = spool.column(names[0])
    if len(names) == 1:
        return first
    digits = np.zeros(spool.rows, np.int64)
    for name, scale in zip(names, (10**6, 10**4, 100, 1), strict=False):
        part = spool.column(name)
        digits += part.numbers("time").astype(np.int64)[part.codes] * scale
    encoded = pa.array(digits + 100 * (len(names) == 2)).dictionary_encode()
    texts = (f"{number:010}" for number in encoded.dictionary.to_pylist())
    dates = pa.array((f"{t[:-6]}-{t[-6:-4]}-{t[-4:-2]} {t[-2:]}:00" for t in texts), TEXT)
    return replace(first, name=", ".join(names), values=dates, codes=to_numpy(encoded.indices))


def read_times(column: Column, date_format: str | None) -> tuple[NDArray[Any], list[str]]:
    """Returns each value's moment, or its number if the column counts days; and warnings."""
    with column.naming_errors():
        times, warnings = _times(column, date_format)
        if (missing := np.isnan(times)).any():
            raise CellError(int(missing.argmax()), "the time is missing. Give it, or drop the row")
    return times, warnings


def ranks_of(times: NDArray[Any]) -> NDArray[np.intp]:
    return np.unique(times, return_inverse=True)[1]


def _times(column: Column, date_format: str | None) -> tuple[NDArray[Any], list[str]]:
    values, given = column.values, date_format or ""
    if (
        matches(values[:10], DATE_SHAPE).any()
        or (np.isnan(try_numbers(values)) & ~is_missing(values)).any()
        or (given in DIGIT_FORMATS and not np.isnat(try_dates(values[:1], given)[0]))
    ):
        return to_dates(values, notation.date_format(values, date_format).value), []
    numbers, readings = to_numbers(values), notation.date_readings(values, date_format)
    if all(np.array_equal(ranks_of(each), ranks_of(numbers)) for each in readings.values()):
        return numbers, []
    found = notation.date_format(values, date_format).value
    warning = (
        f"Column {column.name!r} is ordered as dates of the format {found}, not as numbers. "
        f"{flag('date_format', found)} confirms that."
    )
    return readings[found], [warning] * (found not in (date_format, UNIX))


def splits_at(
    at: Sequence[float | str], column: Column, times: NDArray[Any], date_format: str | None
) -> NDArray[np.uint8]:
    """Returns each value's split. The cuts are ISO dates, or are written as the values are."""
    values, written = column.values, clean(pa.array(map(str, at), TEXT))
    cuts: NDArray[Any] = try_numbers(written)
    if times.dtype.kind == "M" or np.isnan(cuts).any():
        if not notation.date_readings(values, date_format):
            raise DataError(
                f"`data.split.at` needs two numbers, since {extent(column, times)} and has no "
                "dates."
            )
        with column.naming_errors():
            format = notation.date_format(values, date_format).value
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
    return np.searchsorted(cuts, times, side="right").astype(np.uint8)


def extent(column: Column, times: NDArray[Any]) -> str:
    first, last = (column.values[int(index)].as_py() for index in (times.argmin(), times.argmax()))
    return f"{column.name!r} runs from {first} to {last}"
