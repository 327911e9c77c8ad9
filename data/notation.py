"""Decides how the numbers, dates and lists in rows to score are written.

Notation belongs to a file, not to a model. An option of the caller decides first, then the file's
own evidence, and last training's notation, with a warning. The decision holds for the whole file.
"""

import warnings
from collections.abc import Callable, Iterable

import pyarrow as pa

from data.cells import clean, decimal_mark, holds_any, is_missing, is_text, matches
from data.dates import date_readings, find_date_format, swapped
from data.errors import CellError, DataWarning, flag, quoted
from data.options import ScoringOptions, separator_of
from data.reading.table import Cells, TableReader
from data.rules import Calendar, Categories, Category, Rule

Blocks = Callable[[], Iterable[Cells]]  # each call reads the table from its start


def settle_decimal_mark(
    table: TableReader, blocks: Blocks, numeric: list[str], others: list[str], training: str | None
) -> str | None:
    """Looks for evidence in the model's `numeric` inputs first, and then in the `others`."""
    unclear = None
    for cells in blocks():
        numbers = {name: table.inputs[name](cells) for name in numeric}
        rest = (table.inputs[name](cells) for name in others)
        if mark := decimal_mark(numbers.values()) or decimal_mark(rest):
            return mark
        if not any(map(is_text, numbers.values())):
            break
        for name, column in numbers.items():
            if unclear is None and holds_any(column, b".,"):
                both = column.filter(matches(column, r"\s*[+−-]?[1-9]\d{0,2}[.,]\d{3}\s*"))
                unclear = (name, both[0].as_py()) if both else None
    if unclear and (training or "." in unclear[1]):
        other = "." if training == "," else ","
        notation = (
            f"as in training, with the decimal mark {training!r}" if training else "as a decimal"
        )
        _assume(table, *unclear, notation, flag("decimal", other))
    return training


def settle_rule(
    table: TableReader, blocks: Blocks, column: str, rule: Rule, given: ScoringOptions
) -> Rule:
    """Returns the rule with this table's date format, or with its separator of list items."""
    if isinstance(rule, Categories) and given.value_separator:
        separator = separator_of(column, given.value_separator, rule.separator)
        return rule.model_copy(update={"separator": separator})
    if isinstance(rule, Calendar | Category) and rule.date_format:
        format = _date_format(table, blocks, column, rule.date_format, given.date_format, rule)
        return (
            rule if format == rule.date_format else rule.model_copy(update={"date_format": format})
        )
    return rule


def _date_format(
    table: TableReader, blocks: Blocks, column: str, training: str, given: str | None, rule: Rule
) -> str:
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
        _assume(
            table,
            column,
            example,
            f"as in training, with the format {training}",
            flag("date_format", other),
        )
    elif isinstance(rule, Calendar):
        try:
            find_date_format(values, None)
        except CellError as error:
            raise table.bad_cell(start + error.index, column, error.problem) from None
    return training


def _assume(table: TableReader, column: str, value: str, notation: str, other: str) -> None:
    warnings.warn(
        f"{table.name} doesn't show how to read {quoted(value)} in column {column!r}, so it is "
        f"read {notation}. For the other reading, pass {other}.",
        DataWarning,
        stacklevel=2,
    )
