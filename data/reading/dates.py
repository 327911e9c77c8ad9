"""Finds the format of a column of dates, and has DuckDB convert them."""

import re
from contextlib import suppress

import duckdb
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from data.errors import CellError, flag, quoted
from data.reading.cells import clean, is_missing, matches, query, to_numpy, try_numbers

ISO, UNIX = "ISO8601", "%s"
Moments = NDArray[np.datetime64]

DATE_SHAPE = (
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d{4}|\d\d)"
    r"|\d\d?[- ][A-Za-z]{3,9}[- ](\d{4}|\d\d)|[A-Za-z]{3,9} \d\d?,? \d{4})(,?[ T]\d\d?:\d\d.*)?"
)
_UNIX_SHAPE = r"([1-9]\d{8}|[1-3]\d{9})(\d{3}){0,3}(\.\d+)?|\d(\.\d+)?[eE]\+?0?(9|12|15|18)"
_ISO_DAYS = ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d")
_DAYS = (
    *(f"%d{mark}%m{mark}{year}" for mark in "/-." for year in ("%Y", "%y")),
    *(f"%m{mark}%d{mark}{year}" for mark in "/-" for year in ("%Y", "%y")),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y"),
)
_DIGITS = [
    day + clock
    for day in ("%Y%m%d", "%y%m%d", "%d%m%Y", "%m%d%Y", "%d%m%y", "%m%d%y")
    for clock in ("", "%H", "%H%M", "%H%M%S")
] + ["%Y%m", "%m%Y"]
DIGIT_FORMATS = {format: len(format.replace("%Y", "YYYY")) for format in _DIGITS}  # their widths
_CLOCKS = (" %H:%M:%S", "", " %H:%M:%S.%f", " %H:%M", " %I:%M:%S %p", " %I:%M %p", " %H", " %H%M%S")
# Drops a UTC suffix and nanoseconds, and leaves one space between the day and the clock.
_TIDIED = r"""regexp_replace(regexp_replace(regexp_replace(v, ' ?(UTC|GMT|Z)$', ''),
    '(\d)(?:T|, )(\d\d?:|\d\d$|\d{6})', '\1 \2'), '(:\d\d\.\d{6})\d+|(\d) ([+-]\d)', '\1\2\3')"""


def try_dates(values: pa.Array, format: str) -> Moments:
    """Converts clean text to moments in UTC, each value by itself. What doesn't fit becomes NaT."""
    takes_iso = not re.match("%Y.?%d", format)  # ISO dates may stand among those of any format
    with suppress(pa.ArrowInvalid):  # a query takes longer than casting a prediction's few rows
        if takes_iso:
            return to_numpy(values.cast(pa.timestamp("us")))
    if format == UNIX:  # the size of a number tells seconds from milli-, micro- or nanoseconds
        numbers = try_numbers(values)
        unit = np.searchsorted([1e11, 1e14, 1e17], np.abs(numbers))
        micros = np.where(np.abs(numbers) < 1e19, numbers * 1e6 / 1000.0**unit, np.nan)
        return np.rint(micros).astype("datetime64[us]")
    days = list(_ISO_DAYS) if format == ISO else [format, *_ISO_DAYS[:takes_iso]]
    text, shape = "v", r".*\d.*"
    if width := DIGIT_FORMATS.get(format):  # saved as a number, a date loses its leading zero
        text = f"if(length(v) < {width}, lpad(v, {width}, '0'), v)"
        shape = rf"\d{{{width - 1},{width}}}|\d{{4}}-.*"
    # Rows of one column differ in their clocks, since spreadsheets drop midnight and zero seconds.
    clocked = [
        re.sub(",?[ T]%[HI][^bdmyBY]*$", "", day) + clock for clock in _CLOCKS for day in days
    ]
    clocked = [each for each in clocked if len(re.findall("%[HI]", each)) < 2]
    zoned = [each + "%z" for each in clocked if ":" in each]
    sql = f"""SELECT if(regexp_full_match(v, $shape), coalesce(
        epoch_us(try_strptime({text}, $given)), epoch_us(try_strptime({_TIDIED}, $clocked)),
        epoch_us(try_strptime({_TIDIED}, $zoned))), NULL) FROM cells"""
    given = [days[0]] if "%f" in days[0] else [days[0], days[0].replace("%S", "%S.%f")]
    try:
        (found,) = query(
            sql, values, shape=shape, given=given, clocked=clocked or given, zoned=zoned or given
        )
    except duckdb.Error as error:
        raise CellError(0, f"`data.date_format` is no format: {error}") from None
    moments = to_numpy(found.cast(pa.timestamp("us")))
    years = moments.astype("datetime64[Y]").astype(int) + 1970
    if width:
        wrong = (years < 1900) | (years >= 2100)
    else:  # DuckDB's %Y also takes a year of two digits
        wrong = (years < 1000) & ~matches(values, r"(.*[-/. ])?0\d{3}([-/. ].*)?")
    return np.where(wrong, np.datetime64("NaT", "us"), moments)


def to_dates(values: pa.Array, format: str) -> Moments:
    """Converts values of any type to moments, with NaT where missing, or raises."""
    values = clean(values)
    moments = try_dates(values, format)
    if np.isnat(moments).any() and (bad := np.isnat(moments) & ~is_missing(values)).any():
        raise CellError(
            int(bad.argmax()),
            f"{quoted(values[int(bad.argmax())].as_py())} is no date in the column's format. "
            "Correct it, or set `data.date_format` to strftime's codes, or to %s for Unix times",
        )
    return moments


def swapped(format: str) -> str:
    """Returns the format with day and month exchanged."""
    return re.sub("%[dm]", lambda code: "%d" if code[0] == "%m" else "%m", format)


def date_readings(values: pa.Array, likely: str | None = None) -> dict[str, Moments]:
    """Returns the different ways to read all of these clean values as dates, by format."""
    present = ~is_missing(values)
    first = values.filter(present).slice(0, 8)

    def fitting(*formats: str) -> dict[str, Moments]:
        found: dict[str, Moments] = {}
        for format in formats:
            if not np.isnat(try_dates(first, format)).any():
                moments = try_dates(values, format)
                is_new = not any((moments == other)[present].all() for other in found.values())
                if is_new and not np.isnat(moments[present]).any():
                    found[format] = moments
        return found

    if likely and (found := fitting(likely)):
        return found if re.match("%[Yys]|ISO", likely) else fitting(likely, swapped(likely))
    if (found := fitting(ISO)) or np.isnan(try_numbers(first)).any():
        return found or fitting(*_DAYS)
    width = (len(first[0].as_py()) + 1) // 2 * 2  # with the leading zero that a number loses
    if found := fitting(*(f for f in DIGIT_FORMATS if DIGIT_FORMATS[f] == width)):
        # A day that is taken for a year spreads a log over decades, so the shortest span wins.
        spans = {
            f: np.ptp(m[present].astype(int)) * (1 if f[1] in "Yy" else 10)
            for f, m in found.items()
        }
        best = min(spans, key=spans.__getitem__)
        return {format: found[format] for format in found if format in (best, swapped(best))}
    return fitting(UNIX) if matches(values, _UNIX_SHAPE)[present].all() else {}


def find_date_format(values: pa.Array, given: str | None) -> str:
    """Returns the format of a column of clean values, or raises if there are none or two."""
    readings = date_readings(values, given)
    if given in readings:
        return str(given)
    formats = [format for format in readings if not swapped(given or "").startswith(format)]
    if not formats:  # the error should name a value that doesn't fit the best format
        tried = [given] if given else [ISO, *_DAYS]
        best = min(tried, key=lambda f: np.isnat(try_dates(values.slice(0, 1000), f)).sum())
        to_dates(values, best)
        return best
    if len(formats) > 1:
        index = int(((readings[formats[0]] != readings[formats[1]]) & ~is_missing(values)).argmax())
        raise CellError(
            index,
            f"the date {quoted(values[index].as_py())} can be read in two ways. Give its format: "
            f"{flag('date_format', formats[0])} or {flag('date_format', formats[1])}",
        )
    return formats[0]
