"""Converts dates of a known format to moments, and minds whether they have a time zone."""

import re
from contextlib import suppress
from typing import Literal

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from data.errors import CellError, DataError, flag, quoted
from data.reading.cells import TEXT, clean, holds_any, is_missing, matches, to_numpy, try_numbers
from data.reading.sql import query

ISO, UNIX = "ISO8601", "%s"
Moments = NDArray[np.datetime64]
Zones = Literal["none", "utc", "offsets"]

DATE_SHAPE = (
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d{4}|\d\d)"
    r"|\d\d?[- ][A-Za-z]{3,9}[- ](\d{4}|\d\d)|[A-Za-z]{3,9} \d\d?,? \d{4})(,?[ T]\d\d?:\d\d.*)?"
)
_CLOCK = r".*(\d:\d\d(\.\d+)?( ?[AP]M)?|T\d+) ?"  # a time up to its zone
_ISO_DAYS = ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d")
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
    require_dates(values, moments := try_dates(values, format))
    return moments


def require_dates(values: pa.Array, moments: Moments) -> None:
    if np.isnat(moments).any() and (bad := np.isnat(moments) & ~is_missing(values)).any():
        raise CellError(
            int(bad.argmax()),
            f"{quoted(values[int(bad.argmax())].as_py())} is no date in the column's format. "
            "Correct it, or set `data.date_format` to strftime's codes, or to %s for Unix times",
        )


def zones_of(values: pa.Array, format: str) -> Zones | None:
    """Says which zones the clean values of a column have, or None if only some say UTC."""
    zoned, offset = _zone_marks(values, format)
    if not zoned.any():
        return "none"
    # Spreadsheets drop a clock at midnight, and its zone with it.
    unzoned = ~zoned & matches(values, r".*\d:\d\d.*")
    if offset.any() and unzoned.any():
        cell, other = (quoted(values[int(each.argmax())].as_py()) for each in (unzoned, offset))
        problem = f"the time {cell} has no zone, and {other} has one. Write all of them alike"
        raise CellError(int(unzoned.argmax()), problem)
    return "offsets" if offset.any() else None if unzoned.any() else "utc"


def on_same_clock(
    values: pa.Array, moments: Moments, format: str, training: Zones | None, time_zone: str | None
) -> Moments:
    """Moves the moments of clean values to the clock that training's times had, or raises.

    Times with a zone are counted in UTC, and the others by their own clock. To compare the two
    kinds takes `time_zone`, the zone of those that have none.
    """
    if training is None and time_zone is None:
        return moments
    zoned, offset = _zone_marks(values, format)
    had_zones = training != "none" if training else not zoned.any()
    unlike = (zoned != had_zones) & ~np.isnat(moments)
    if unlike.any() and time_zone:
        return np.where(unlike, _converted(moments, time_zone, to_utc=had_zones), moments)
    if training != "offsets":  # many programs write a bare day as midnight in UTC
        unlike &= offset | (moments != moments.astype("datetime64[D]"))
    if unlike.any():
        contrast = "has no zone, and training's times had one"
        contrast = contrast if had_zones else "has a zone, and training's times had none"
        raise CellError(
            int(unlike.argmax()),
            f"the time {quoted(values[int(unlike.argmax())].as_py())} {contrast}, so its hour is "
            "in doubt. Write the times as in training, or name the zone of those that have none, "
            f"as in {flag('time_zone', 'America/Denver')} or {flag('time_zone', 'UTC')}",
        )
    return moments


def _zone_marks(values: pa.Array, format: str) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Says which values have a zone, as Unix times do, and in which it is another than UTC."""
    zoned = offset = np.zeros(len(values), bool)
    ends = pc.binary_slice(values.view(pa.large_binary()), -6, 1 << 30).view(TEXT)
    if holds_any(ends, b"+-"):
        zoned = matches(values, _CLOCK + r"[+-]\d\d?(:?\d\d)?")
        offset = zoned & ~matches(values, r".*[+-]00?(:?00)?")
    if holds_any(ends, b"ZUG"):
        zoned = zoned | matches(values, _CLOCK + "(Z|UTC|GMT)")
    if format == UNIX:
        zoned = zoned | ~np.isnan(try_numbers(values))
    return zoned, offset


def _converted(moments: Moments, time_zone: str, to_utc: bool) -> Moments:
    times = "v" if to_utc else "timezone('UTC', v)"
    sql = f"SELECT epoch_us(timezone($zone, {times})) FROM cells"
    try:
        (found,) = query(sql, pa.array(moments, from_pandas=True), zone=time_zone)
    except duckdb.NotImplementedException:
        raise DataError(
            f"data.time_zone {time_zone!r}: no such zone. Give a name such as Europe/Berlin or UTC."
        ) from None
    return to_numpy(found.cast(pa.timestamp("us")))
