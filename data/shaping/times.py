"""Puts rows in the order of their times, and finds the rows at which given dates fall."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from data.errors import CellError, DataError, flag
from data.guessing import notation
from data.guessing.date_parts import part_of
from data.reading.cells import TEXT, clean, is_missing, matches, to_numbers, to_numpy, try_numbers
from data.reading.dates import DATE_SHAPE, DIGIT_FORMATS, ISO, UNIX, to_dates, try_dates
from data.reading.spool import Column, Spool

_Parts = dict[str, NDArray[np.int64]]  # the year, the month and so on, for each distinct time


def time_column(spool: Spool, names: Sequence[str]) -> Column:
    """Joins columns such as the year, the month and the day, if there are several."""
    first = spool.column(names[0])
    if len(names) == 1:
        return first
    kinds = list(map(part_of, names))
    if not all(kinds) or len(set(kinds)) < len(kinds):
        kinds = ["year", "month", "day", "hour"]
    keys, numbers = np.zeros(spool.rows, np.int64), {}
    for name, kind in zip(names, kinds, strict=False):
        part = spool.column(name)
        numbers[kind] = part.numbers("time").astype(np.int64)
        keys = keys * len(part.values) + part.codes
    encoded = pa.array(keys).dictionary_encode()
    codes = np.unravel_index(to_numpy(encoded.dictionary), tuple(map(len, numbers.values())))
    parts = {kind: numbers[kind][each] for kind, each in zip(numbers, codes, strict=True)}
    values = pa.array(_dates(parts) if "year" in parts else _days_without_year(parts), TEXT)
    return replace(first, name=", ".join(names), values=values, codes=to_numpy(encoded.indices))


def _dates(parts: _Parts) -> list[str]:
    year = parts["year"]
    ones = np.ones_like(year)
    month, day, hour = parts.get("month", ones), parts.get("day", ones), parts.get("hour", ones - 1)
    if "month" in parts and ("week" not in parts or "day" in parts) and day.max() <= 31:
        days = [f"{y:04}-{m:02}-{d:02}" for y, m, d in zip(year, month, day, strict=True)]
    elif "week" in parts:
        week = parts["week"]
        if "month" in parts:  # the days around New Year may lie in a week of the other year
            year = year + ((month == 12) & (week == 1)) - ((month == 1) & (week >= 52))
        mondays = np.busday_offset(_new_year(year) + 3, week - 1, "backward", weekmask="Mon")
        days = list(map(str, mondays + day - 1))
    else:
        days = list(map(str, _new_year(year) + day - 1))
    return [f"{d} {h:02}:00" for d, h in zip(days, hour, strict=True)]


def _new_year(years: NDArray[np.int64]) -> NDArray[np.datetime64]:
    return (years - 1970).astype("datetime64[Y]").astype("datetime64[D]")


def _days_without_year(parts: _Parts) -> list[str]:
    """Counts days. The log begins after its longest pause, so December may precede January."""
    days = parts.get("day", 1) + parts.get("hour", 0) / 24
    if "week" in parts:
        days = days + 7 * (parts["week"] - 1)
    elif "month" in parts and np.max(days) < 32:
        days = days + 31 * (parts["month"] - 1)
    days = np.asarray(days)
    distinct = np.unique(days)
    pauses = np.diff(distinct, prepend=distinct[-1] - 12 * 31)
    if pauses.max() > max(14, pauses[0]):  # shorter ones occur within a log of a whole year
        days = days + 12 * 31 * (days < distinct[pauses.argmax()])
    return [f"{day:g}" for day in days]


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
