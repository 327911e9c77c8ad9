"""Converts cells to text, numbers or dates, however they were spelled."""

import string
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from data.errors import CellError, quoted

TEXT = pa.large_string()
# Joins the items of a list cell; a control character, so that it is in no item.
ITEM_MARK = "\x1f"
EXACT_FLOATS_END = 2.0**53
_HARMLESS = (string.ascii_letters + string.digits + "-_|/:+").encode()
_TYPESET = {"\u00a0": " ", "\u202f": " ", "−": "-", "’": "'"}
_BOOLEANS = pa.array(["True", "TRUE", "False", "FALSE"], TEXT)


def is_text(values: pa.Array) -> bool:
    return bool(pa.types.is_string(values.type) or pa.types.is_large_string(values.type))


def characters(values: pa.Array) -> bytes:
    """All the bytes behind a text array: one scan of them can spare a pass over every cell."""
    buffer = values.buffers()[2]
    return b"" if buffer is None else bytes(buffer.to_pybytes())


def matches(values: pa.Array, pattern: str) -> NDArray[np.bool_]:
    return to_numpy(pc.match_substring_regex(values, f"^(?:{pattern})$"))


def to_numpy(values: pa.Array) -> NDArray[Any]:
    return np.asarray(values.to_numpy(zero_copy_only=False))


def as_text(values: pa.Array) -> pa.Array:
    """Values of any type as a CSV file would hold them; a missing one is empty."""
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    if pa.types.is_floating(values.type):
        values = _floats_as_text(values)
    elif isinstance(values, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray):
        lengths = to_numpy(pc.list_value_length(values).fill_null(0))
        offsets = np.concatenate([[0], np.cumsum(lengths)])
        lists = pa.LargeListArray.from_arrays(offsets, as_text(values.flatten()))
        values = pc.binary_join(lists, pa.scalar(ITEM_MARK, TEXT))
    elif values.type != TEXT:
        try:
            values = values.cast(TEXT)
        except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
            raise CellError(
                0, f"its type, {values.type}, is no text, number, date or list. Convert or drop it"
            ) from None
    return values.fill_null("") if values.null_count else values


def _floats_as_text(values: pa.Array) -> pa.Array:
    numbers = to_numpy(values).astype(np.float64)
    # Arrow would write the id 10000000000.0 as 1e+10.
    whole = (np.abs(numbers) < EXACT_FLOATS_END) & (numbers == np.trunc(numbers))
    integers = pa.array(np.where(whole, numbers, 0).astype(np.int64), mask=np.isnan(numbers))
    if (whole | np.isnan(numbers)).all():
        return integers.cast(TEXT)
    return pc.if_else(whole | np.isnan(numbers), integers.cast(TEXT), values.cast(TEXT))


def clean(values: pa.Array) -> pa.Array:
    """Text without the marks of how it was saved: spaces round it, 260.0 for 260, True for true."""
    values = as_text(values)
    content = characters(values)
    if unusual := content.translate(None, _HARMLESS):
        values = pc.utf8_trim_whitespace(values)
        for typeset, typed in _TYPESET.items():
            if typeset.encode() in unusual:
                values = pc.replace_substring(values, typeset, typed)
        if b'"' in unusual:  # a parser keeps the quotes that follow a space
            values = pc.replace_substring_regex(values, r'^"\s*([^"]*?)\s*"$', r"\1")
        if b"." in unusual and pc.any(pc.ends_with(values, "0")).as_py():
            values = pc.replace_substring_regex(values, r"^(-?\d+)\.0+$", r"\1")
        if not unusual.isascii():
            composed = [unicodedata.normalize("NFC", text) for text in to_numpy(values)]
            values = pa.array(composed, TEXT)
    if b"T" in content or b"F" in content:
        values = pc.if_else(pc.is_in(values, _BOOLEANS), pc.ascii_lower(values), values)
    return values


PLAIN_NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"
_SPACES = " \u00a0\u202f'"
# Keyed by the decimal mark. What matches both, such as 1,234, can't be read without knowing it.
_WRITTEN = {
    ".": rf"[+−-]?(\d+|[1-9]\d{{0,2}}([,{_SPACES}]\d{{3}})+)(\.\d+)?([eE][+-]?\d+)?",
    ",": rf"[+−-]?(\d+|[1-9]\d{{0,2}}([.{_SPACES}]\d{{3}})+)(,\d+)?([eE][+-]?\d+)?",
}
ASK_FOR_DECIMAL_MARK = 'can be read in two ways. Set `data.decimal` to "," or "."'
# Only among numbers do these mean that a value is missing; as categories they are kept.
_MISSING = pa.array(["", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "\\n", "?", "-"], TEXT)


def is_missing(values: pa.Array) -> NDArray[np.bool_]:
    return to_numpy(pc.is_in(pc.ascii_lower(values), _MISSING))


def decimal_mark(columns: Iterable[pa.Array]) -> str | None:
    """The only mark with which all of a table's columns of numbers can be read, if there is one."""
    marks = set()
    for column in columns:
        values = pc.utf8_trim_whitespace(column)
        values = values.filter(~is_missing(values))
        fitting = [mark for mark, pattern in _WRITTEN.items() if matches(values, pattern).all()]
        if len(fitting) == 1:
            marks.add(fitting[0])
    return marks.pop() if len(marks) == 1 else None


def unclear_point(column: pa.Array) -> int | None:
    """Where 2.380 stands among 17 and 4.125: a writer of decimals would have put 2.38 or 17.000."""
    values = pc.utf8_trim_whitespace(column)
    padded = matches(values, r"[+−-]?[1-9]\d{0,2}\.\d\d0")
    if not padded.any():
        return None
    bare, grouped = matches(values, r"[+−-]?\d{1,3}"), matches(values, _WRITTEN[","])
    return int(padded.argmax()) if bare.any() and (grouped | is_missing(values)).all() else None


def with_decimal_point(values: pa.Array, mark: str | None) -> pa.Array:
    """Respell the cells that are numbers with this decimal mark; leave all others alone."""
    if mark is None or not is_text(values):
        return values
    content = characters(values)
    if b"," not in content and not (mark == "," and b"." in content):
        return values
    trimmed = pc.utf8_trim_whitespace(values)
    return pc.if_else(matches(trimmed, _WRITTEN[mark]), _respelled(trimmed, mark), values)


def _respelled(values: pa.Array, mark: str) -> pa.Array:
    thousands = "," if mark == "." else "."
    digits = pc.replace_substring_regex(values, f"[{thousands}{_SPACES}]", "")
    return pc.replace_substring(digits, mark, ".")


def try_numbers(values: pa.Array) -> NDArray[np.float64]:
    """Clean text as numbers; NaN where it is none, or could be two."""
    numbers = np.full(len(values), np.nan)
    if not characters(values).translate(None, b"0123456789.-"):
        # Compiling a pattern takes longer than casting the few rows of a prediction.
        with suppress(pa.ArrowInvalid):
            filled = to_numpy(pc.binary_length(values)) > 0
            numbers[filled] = to_numpy(values.filter(filled).cast(pa.float64()))
            return numbers
    plain = matches(values, PLAIN_NUMBER)
    numbers[plain] = to_numpy(values.filter(plain).cast(pa.float64()))
    others = np.flatnonzero(~plain & (to_numpy(pc.binary_length(values)) > 0))
    if len(others):
        rest = values.take(others)
        fits = {mark: matches(rest, pattern) for mark, pattern in _WRITTEN.items()}
        unclear = fits["."] & fits[","] & to_numpy(pc.match_substring(rest, ","))
        for mark in _WRITTEN:
            if (chosen := fits[mark] & ~unclear).any():
                respelled = _respelled(rest.filter(chosen), mark)
                numbers[others[chosen]] = to_numpy(respelled.cast(pa.float64()))
    return numbers


def has_unclear_comma(values: pa.Array) -> NDArray[np.bool_]:
    return matches(values, r"[+-]?[1-9]\d{0,2},\d{3}")


def to_numbers(values: pa.Array) -> NDArray[np.float64]:
    """Values of any type as finite numbers, NaN where missing. Anything else is an error."""
    # float32 goes by way of text, so that its 0.1 is the 0.1 of a CSV file.
    if pa.types.is_integer(values.type) or pa.types.is_float64(values.type):
        numbers = to_numpy(values).astype(np.float64)
        bad = np.isinf(numbers)
    else:
        values = clean(values)
        numbers = try_numbers(values)
        bad = ~np.isfinite(numbers) & ~is_missing(values)
    if bad.any():
        index = int(bad.argmax())
        cell = clean(values.slice(index, 1))
        if has_unclear_comma(cell)[0]:
            advice = ASK_FOR_DECIMAL_MARK
        else:
            advice = "is no finite number. Correct or empty it, or make the column `categorical`"
        raise CellError(index, f"{quoted(cell[0].as_py())} {advice}")
    return numbers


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
