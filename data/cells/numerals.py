"""Numbers as people write them: 12.5, 1.25e1, 12,5, 1,234.5, 1.234,5 and 1 234,5."""

from collections.abc import Iterable
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from data.cells.text import TEXT, characters, clean, is_text, matches, to_numpy
from data.errors import CellError, quoted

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
