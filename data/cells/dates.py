"""Dates in their common spellings. Where two readings differ, the user is asked."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from data.cells.numerals import is_missing
from data.cells.text import clean, matches, to_numpy
from data.errors import CellError, quoted

ISO = "ISO8601"
Moments = NDArray[np.datetime64]

_SHAPE = (
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d{4}|\d\d)"
    r"|\d\d?[- ][A-Za-z]{3,9}[- ](\d{4}|\d\d)|[A-Za-z]{3,9} \d\d?,? \d{4})(,?[ T]\d\d?:\d\d.*)?"
)
_DAYS = (
    ISO,
    "%Y/%m/%d",
    "%Y.%m.%d",
    *(f"%d{mark}%m{mark}{year}" for mark in "/-." for year in ("%Y", "%y")),
    *(f"%m{mark}%d{mark}{year}" for mark in "/-" for year in ("%Y", "%y")),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y"),
)
_CLOCKS = ("%H:%M:%S", "%H:%M", "%H:%M:%S.%f", "%I:%M:%S %p", "%I:%M %p", "%H:%M:%S%z")
_TIMES = ("", *(gap + clock for gap in (" ", "T", ", ") for clock in _CLOCKS))


def look_like_dates(values: pa.Array) -> NDArray[np.bool_]:
    return matches(values, _SHAPE)


def to_dates(values: pa.Array, preferred: str | None) -> tuple[Moments, str]:
    """Moments (NaT where missing; in UTC where a zone is given), and the format that read them."""
    values = clean(values)
    if preferred == ISO:
        with suppress(pa.ArrowInvalid):  # far faster than pandas, but takes no gaps or zones
            return to_numpy(values.cast(pa.timestamp("us"))), ISO
    distinct = values.dictionary_encode()
    owners = to_numpy(distinct.indices)
    try:
        moments, day = _read(distinct.dictionary, preferred)
    except CellError as error:
        raise CellError(int(np.argmax(owners == error.index)), error.problem) from None
    return moments[owners], day


def _formats(preferred: str | None) -> list[str]:
    """Never with day and month swapped: some batches of a file would then be read the other way."""
    if preferred is None:
        return list(_DAYS)
    swapped = preferred.replace("%d", "\0").replace("%m", "%d").replace("\0", "%m")
    return [preferred, *(day for day in _DAYS if not swapped.startswith(day))]


def _read(values: pa.Array, preferred: str | None) -> tuple[Moments, str]:
    present = np.flatnonzero(~is_missing(values))
    texts = to_numpy(values)[present]
    moments = np.full(len(values), "NaT", "datetime64[us]")
    if not len(present):
        return moments, preferred or ISO
    if preferred is not None and preferred != ISO:
        moments[present] = _parse(texts, preferred)
        if not np.isnat(moments[present]).any():
            return moments, preferred
    # pandas would take any number of four digits for an ISO year.
    shaped = look_like_dates(values)[present] | matches(values, r"(19|20)\d{6}")[present]
    readings = {}
    for day in _formats(preferred):
        if not np.isnat(_parse(texts[:1], day)[0]):
            reading = _parse(texts, day)
            readings[day] = np.where(shaped | (day != ISO), reading, np.datetime64("NaT", "us"))
            if day == ISO and not np.isnat(readings[day]).any():
                moments[present] = readings[day]
                return moments, day
    whole = {day: reading for day, reading in readings.items() if not np.isnat(reading).any()}
    if not whole:
        failures = min(map(np.isnat, readings.values()), key=np.count_nonzero, default=None)
        first = 0 if failures is None else int(failures.argmax())
        raise CellError(
            int(present[first]),
            f"{quoted(texts[first])} is no date in the column's format. Correct it, "
            'or give the format, as in `data.date_format: "%d/%m/%Y %H:%M"`',
        )
    (day, reading), *others = whole.items()
    for other_day, other in others:
        if (differs := reading != other).any():
            first = int(differs.argmax())
            raise CellError(
                int(present[first]),
                f"the date {quoted(texts[first])} can be read in two ways. "
                f'Set `data.date_format` to "{day}" or "{other_day}"',
            )
    moments[present] = reading
    return moments, day


def _parse(texts: NDArray[np.object_], day: str) -> Moments:
    """Rows of one column differ in their clocks: spreadsheets drop a midnight or zero seconds."""
    moments = np.full(len(texts), "NaT", "datetime64[us]")
    has_clock = day == ISO or any(code in day for code in ("%H", "%I", "%M", "%S"))
    for time in ("",) if has_clock else _TIMES:
        if not (left := np.isnat(moments)).any():
            break
        try:
            parsed = pd.to_datetime(
                texts[left], format=day + time, errors="coerce", utc=True, cache=False
            )
        except ValueError as error:
            raise CellError(0, f"`data.date_format` is no format: {error}") from None
        moments[left] = parsed.tz_localize(None).to_numpy("datetime64[us]")
    return moments
