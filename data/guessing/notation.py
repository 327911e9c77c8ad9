"""Decides how a table writes its numbers, dates and lists, for training and for scoring.

What the user gives decides first, and then the values' own evidence. Rows to score that show
nothing are read as training's were. Where two readings remain, the user is asked.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from data.errors import CellError, flag, quoted
from data.reading.cells import (
    ASK_FOR_DECIMAL_MARK,
    BRACKETED,
    WRITTEN_NUMBER,
    as_text,
    clean,
    holds_any,
    is_missing,
    is_text,
    matches,
    to_numpy,
    try_numbers,
)
from data.reading.dates import DIGIT_FORMATS, ISO, UNIX, Moments, to_dates, try_dates
from data.reading.files import FORMATS, format_suffix
from data.reading.table import Blocks, TableReader

T = TypeVar("T")
LEAST_SHARE_OF_LISTS = 0.05
_LIST_MARKS = "^;, "
_TWO_READINGS = r"\s*[+−-]?[1-9]\d{0,2}[.,]\d{3}\s*"
_USUAL_DECIMAL_MARKS = {",": ".", ";": ","}  # by a file's separator
_UNIX_SHAPE = r"([1-9]\d{8}|[1-3]\d{9})(\d{3}){0,3}(\.\d+)?|\d(\.\d+)?[eE]\+?0?(9|12|15|18)"
_DAYS = (
    *(f"%d{mark}%m{mark}{year}" for mark in "/-." for year in ("%Y", "%y")),
    *(f"%m{mark}%d{mark}{year}" for mark in "/-" for year in ("%Y", "%y")),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y"),
)


@dataclass(frozen=True)
class Guess(Generic[T]):
    value: T
    reason: str
    doubtful: bool = False  # whether the evidence leaves room for another value


def of_files(tables: Sequence[TableReader]) -> dict[str, Guess[str]]:
    """Returns what reading has found out, wherever one option can state it for all files."""
    delimited = [table for table in tables if table.separator]
    unnamed = any(format_suffix(Path(table.name)) not in FORMATS for table in tables)
    found = {
        "format": ({table.format for table in tables if unnamed}, "as the content shows"),
        "separator": ({table.separator for table in delimited}, "as the first lines show"),
        "decimal": ({table.decimal for table in delimited} - {None}, "as the numbers show"),
    }
    needless = {("format", "csv"), ("separator", ",")}
    return {
        key: Guess(value, reason)
        for key, (values, reason) in found.items()
        if len(values) == 1 and (value := values.pop()) and (key, value) not in needless
    }


def decimal_mark(columns: Iterable[pa.Array]) -> str | None:
    """Returns the decimal mark that the columns of numbers show, unless they disagree."""
    marks: set[str] = set()
    for column in columns:
        if holds_any(column, b".,"):
            values = pc.utf8_trim_whitespace(as_text(column))
            values = values.filter(~is_missing(values))
            fitting = [mark for mark, way in WRITTEN_NUMBER.items() if matches(values, way).all()]
            marks.update(fitting if len(fitting) == 1 else ())
    return marks.pop() if len(marks) == 1 else None


def decimal_mark_of_sample(table: TableReader, columns: Mapping[str, pa.Array]) -> str | None:
    """Judges a training file by its first rows, when the columns have no roles yet."""
    if mark := decimal_mark(columns.values()):
        return mark
    for name, column in columns.items():
        if (row := _thousands_point(column)) is not None:
            raise table.bad_cell(row, name, f"{column[row].as_py()!r} {ASK_FOR_DECIMAL_MARK}")
    return None


def decimal_mark_to_score(
    table: TableReader, blocks: Blocks, numeric: list[str], others: list[str], training: str | None
) -> str | None:
    """Takes the evidence of the model's `numeric` inputs, or else that of the `others`."""
    others = others if table.separator else []  # only delimited text has one mark throughout
    unclear: tuple[int, str, str] | None = None  # the first row, column and cell with two readings
    hint, start = None, 0
    for cells in blocks():
        numbers = {name: table.inputs[name](cells) for name in numeric}
        if mark := decimal_mark(numbers.values()):
            return mark
        hint = hint or decimal_mark(table.inputs[name](cells) for name in others)
        if not any(map(is_text, numbers.values())):
            break
        for name, column in numbers.items():
            if unclear is None and holds_any(column, b".,"):
                texts = as_text(column)
                row = _thousands_point(texts) if not training else None
                if training and (both := matches(texts, _TWO_READINGS)).any():
                    row = int(both.argmax())
                unclear = None if row is None else (start + row, name, texts[row].as_py())
        start += len(cells[0])
    if unclear is None or (hint and training in (hint, None)):
        return hint or training
    row, name, cell = unclear
    # Few programs write thousands marks, so such a reading needs a file of training's kind.
    usual = _USUAL_DECIMAL_MARKS.get(str(table.separator), training)
    if hint or not training or (training not in cell and usual != training):
        raise table.bad_cell(row, name, f"{cell!r} {ASK_FOR_DECIMAL_MARK}")
    return training


def _thousands_point(column: pa.Array) -> int | None:
    """Finds a number like 2.380 beside 17. A writer of decimals would put 2.38, or 17.000."""
    if not holds_any(column, b"."):
        return None
    values = pc.utf8_trim_whitespace(as_text(column))
    padded, bare = matches(values, r"[+−-]?[1-9]\d{0,2}\.\d\d0"), matches(values, r"[+−-]?\d{1,3}")
    grouped = matches(values, WRITTEN_NUMBER[","]) | is_missing(values)
    return int(padded.argmax()) if padded.any() and bare.any() and grouped.all() else None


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
        return found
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
        return {format: found[format] for format in found if format in (best, _swapped(best))}
    return fitting(UNIX) if matches(values, _UNIX_SHAPE)[present].all() else {}


def date_format(values: pa.Array, given: str | None) -> Guess[str]:
    """Returns the format of a column of clean values, or raises if there are none or two."""
    readings = date_readings(values, given)
    if given and given in readings:
        return Guess(given, "given")
    formats = [format for format in readings if not _swapped(given or "").startswith(format)]
    if not formats:  # the error should name a value that doesn't fit the best format
        tried = [given] if given else [ISO, *_DAYS]
        formats = [min(tried, key=lambda f: np.isnat(try_dates(values.slice(0, 1000), f)).sum())]
        to_dates(values, formats[0])
    if len(formats) > 1:
        index = int(((readings[formats[0]] != readings[formats[1]]) & ~is_missing(values)).argmax())
        raise CellError(
            index,
            f"the date {quoted(values[index].as_py())} can be read in two ways. Give its format: "
            f"{flag('date_format', formats[0])} or {flag('date_format', formats[1])}",
        )
    return Guess(formats[0], "the only format that fits the dates")


def date_format_to_score(
    table: TableReader, blocks: Blocks, column: str, given: str | None, training: str
) -> str:
    """Keeps training's format unless the dates rule it out. The result holds for the whole file."""
    likely, start = given or training, 0
    unclear: tuple[int, pa.Array] | None = None
    for cells in blocks():
        if pa.types.is_temporal((values := table.inputs[column](cells)).type):
            return ISO
        values = clean(values)
        if not is_missing(values).all():
            readings = list(date_readings(values, likely))
            if not readings or (given and {given, _swapped(given)} & set(readings)):
                return likely  # if a date doesn't fit, encoding the rows will name it
            if len(readings) > 1:
                unclear = unclear or (start, values)
            elif readings != [likely] or not _could_be_swapped(values, likely):
                return readings[0]
        start += len(values)
    if unclear:
        start, values = unclear
        try:
            date_format(values, None)
        except CellError as error:
            raise table.bad_cell(start + error.index, column, error.problem) from None
    return likely


def _could_be_swapped(values: pa.Array, format: str) -> bool:
    """Whether later rows might still show that day and month stand the other way round."""
    if re.match("%[Yys]|ISO", format):
        return False
    return not np.isnat(try_dates(values, _swapped(format))[~is_missing(values)]).any()


def _swapped(format: str) -> str:
    return re.sub("%[dm]", lambda code: "%d" if code[0] == "%m" else "%m", format)


def list_separator(values: pa.Array) -> Guess[str] | None:
    """Finds the mark, other than `|`, that joins items in these distinct cells."""
    for separator, lengths, items in _splittings(values, _LIST_MARKS):
        # Prose and names hold these marks too, but their pieces don't recur in varying numbers.
        recur = len(set(lengths)) > 1 and 2 * len(items.unique()) <= len(values)
        ids = lengths.max() > 2 and matches(items, r"[A-Za-z_]*\d+").all()
        if separator == "^" or recur or ids:
            doubtful = separator in ", " and not ids
            return Guess(separator, f"lists joined by {separator!r}", doubtful)
    return None


def list_separator_to_score(
    cells: pa.Array,
    unknown: pa.Array,
    training: str,
    are_known: Callable[[pa.Array], NDArray[np.bool_]],
) -> Guess[str] | None:
    """Where no cell has training's mark, finds one that splits `unknown` items into known ones."""
    if not is_text(cells) or pc.any(pc.match_substring(cells, training)).as_py():
        return None
    for separator, lengths, items in _splittings(unknown, "|" + _LIST_MARKS):
        known = are_known(items)[np.repeat(lengths > 1, lengths)]
        # The words of a new name, such as Action Comedy, may be known too.
        if known.mean() > 0.5 and (separator != " " or len(items.unique()) > 2):
            return Guess(separator, f"lists joined by {separator!r}")
    return None


def _splittings(values: pa.Array, marks: str) -> Iterator[tuple[str, NDArray[np.int32], pa.Array]]:
    """Yields each mark that enough cells hold, with the lengths of their lists and all items."""
    for separator in marks:
        if holds_any(values, separator.encode()):
            lists = pc.split_pattern(values, separator)
            lengths = to_numpy(pc.list_value_length(lists))
            if (lengths > 1).mean() >= LEAST_SHARE_OF_LISTS:
                yield separator, lengths, clean(lists.flatten())


def in_brackets(values: pa.Array, separator: str) -> bool:
    """Whether a cell such as [a, b] is a list. In a rare [unknown], or in [a]|[b], it is not."""
    printed = matches(values.filter(~is_missing(values)), BRACKETED)
    joined = matches(values, rf"({BRACKETED})(\Q{separator}\E({BRACKETED}))+").any()
    return bool(not joined and (not printed.any() or printed.mean() > 0.5))
