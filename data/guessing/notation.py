"""Decides how the numbers, dates and lists in rows to score are written.

Notation belongs to a file, not to a model. An option of the caller decides first, then the file's
own evidence, and last training's notation, with a warning. The decision holds for the whole file.
"""

import warnings
from collections.abc import Callable, Iterable

import pyarrow as pa

from data.encoding.rules import Calendar, Categories, Category, Rule
from data.errors import CellError, DataWarning, flag, quoted
from data.options import ScoringOptions, separator_of
from data.reading.cells import clean, decimal_mark, holds_any, is_missing, is_text, matches
from data.reading.dates import date_readings, find_date_format, swapped
from data.reading.table import Cells, TableReader

Blocks = Callable[[], Iterable[Cells]]  # each call reads the table from its start
_LIST = Categories.role


def settle_decimal_marks(
    table: TableReader,
    blocks: Blocks,
    roles: dict[str, str],
    given: str | None,
    training: str | None,
) -> dict[str, str | None]:
    """Returns the decimal mark for each input in `roles`, or None to leave its text as it is."""
    numeric = [name for name, role in roles.items() if role in ("numeric", "scaled")]
    # A category such as the version 2.1 is no evidence about the numbers beside it.
    others = [n for n in table.inputs if n not in roles or (not numeric and roles[n] != _LIST)]
    is_delimited = table.separator is not None
    mark = table.decimal or given
    mark = mark or _decimal_mark(table, blocks, numeric, others if is_delimited else [], training)
    # Parquet and DataFrames spell a category as training did, whatever their numbers look like.
    marks = dict.fromkeys(roles, mark if is_delimited else given or training)
    return marks | dict.fromkeys(numeric, mark) | {n: None for n in roles if roles[n] == _LIST}


def _decimal_mark(
    table: TableReader, blocks: Blocks, numeric: list[str], others: list[str], training: str | None
) -> str | None:
    """Takes the evidence of the model's `numeric` inputs, or else that of the `others`."""
    unclear = hint = None
    for cells in blocks():
        numbers = {name: table.inputs[name](cells) for name in numeric}
        if mark := decimal_mark(numbers.values()):
            return mark
        hint = hint or decimal_mark(table.inputs[name](cells) for name in others)
        if not any(map(is_text, numbers.values())):
            break
        for name, column in numbers.items():
            if unclear is None and holds_any(column, b".,"):
                both = column.filter(matches(column, r"\s*[+−-]?[1-9]\d{0,2}[.,]\d{3}\s*"))
                unclear = (name, both[0].as_py()) if both else None
    mark = hint or training
    is_confirmed = hint and training in (hint, None)
    # Without any mark, 1,234 is refused later, and 1.234 is read with a decimal point.
    if unclear and not is_confirmed and (mark or "." in unclear[1]):
        origin = "as its other columns suggest, " if hint else "as in training, " * bool(training)
        other = flag("decimal", "." if mark == "," else ",")
        _warn_of_assumption(
            table, *unclear, f"{origin}with the decimal mark {mark or '.'!r}", other
        )
    return mark


def settle_rule(
    table: TableReader, blocks: Blocks, column: str, rule: Rule, given: ScoringOptions
) -> Rule:
    """Returns the rule with this table's date format, or with its separator of list items."""
    if isinstance(rule, Categories) and given.value_separator:
        separator = separator_of(column, given.value_separator, rule.separator)
        return rule.model_copy(update={"separator": separator})
    if isinstance(rule, Calendar | Category) and rule.date_format:
        format = _date_format(table, blocks, column, rule, given.date_format)
        return rule.model_copy(update={"date_format": format})
    return rule


def _date_format(
    table: TableReader, blocks: Blocks, column: str, rule: Calendar | Category, given: str | None
) -> str:
    training = str(rule.date_format)
    unclear: tuple[int, pa.Array, list[str]] | None = None
    start = 0
    for cells in blocks():
        values = clean(table.inputs[column](cells))
        if not is_missing(values).all():
            readings = list(date_readings(values, given or training))
            if given and (given in readings or swapped(given) in readings):
                return given
            if len(readings) == 1:
                return readings[0]
            if not readings:  # encoding the rows will name the bad one
                return given or training
            unclear = unclear or (start, values, readings)
        start += len(values)
    if unclear is None:
        return training
    start, values, readings = unclear
    if training in readings:
        other = next(format for format in readings if format != training)
        example = values.filter(~is_missing(values))[0].as_py()
        reading = f"as in training, with the format {training}"
        _warn_of_assumption(table, column, example, reading, flag("date_format", other))
    elif isinstance(rule, Calendar):
        try:
            find_date_format(values, None)
        except CellError as error:
            raise table.bad_cell(start + error.index, column, error.problem) from None
    return training


def _warn_of_assumption(
    table: TableReader, column: str, value: str, notation: str, other: str
) -> None:
    warnings.warn(
        f"{table.name} doesn't show how to read {quoted(value)} in column {column!r}, so it is "
        f"read {notation}. For the other reading, pass {other}.",
        DataWarning,
        stacklevel=2,
    )
