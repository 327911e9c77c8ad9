"""The rules that a column's role gives, with what they learn from the training rows."""

import numpy as np
from numpy.typing import NDArray

from data.encoding.rules import Calendar, Categories, Category, Quantiles, Rule, Scaled
from data.errors import CellError
from data.guessing import notation
from data.guessing.roles import RoleGuess
from data.guessing.times import DOTTED, all_match, holds_versions
from data.options import TableOptions, separator_of
from data.reading.cells import PLAIN_NUMBER, holds_any, is_missing, matches, to_numbers
from data.reading.dates import DATE_SHAPE, to_dates
from data.reading.spool import Counts, SplitColumn
from data.sources import hash_buckets_for


def rules_for(role: RoleGuess, options: TableOptions, column: SplitColumn) -> dict[str, Rule]:
    """Returns a rule for each field, under the suffix that the field adds to the column's name."""
    match role.value:
        case "ignore":
            return {}
        case "categorical":
            return {"": _category(options, column)}
        case "multi_valued":
            separator = role.separator or separator_of(column.name, options.value_separator)
            return {"": _pooled(options, separator, column)}
        case "numeric":
            return {"": Quantiles(edges=_edges(*_training_numbers(column), options.buckets))}
        case "scaled":
            return {"": _standardised(*_training_numbers(column))}
        case "dates":
            format = notation.date_format(column.values, options.date_format).value
            moments = to_dates(column.values, format)
            known = moments[(column.counts > 0) & ~np.isnat(moments)]
            rules: dict[str, Rule] = {".weekday": Calendar(part="weekday", date_format=format)}
            if (known != known.astype("datetime64[D]")).any():
                rules[".hour"] = Calendar(part="hour", date_format=format)
            return rules


def has_any_date(column: SplitColumn) -> bool:
    return holds_any(column.values, b"-/. ") and bool(matches(column.values, DATE_SHAPE).any())


def _category(options: TableOptions, column: SplitColumn) -> Category:
    column.require_exact_ids()
    values = column.values
    if all_match(column.values, PLAIN_NUMBER):
        numbers = bool((is_missing(values) & ~matches(values, "")).any())
    else:
        numbers = all_match(column.values, "true|false|0|1") and not all_match(
            column.values, "true|false"
        )
    buckets = hash_buckets_for(column.counts, options.hash_buckets)
    return Category(hash_buckets=buckets, date_format=_format_of(column, options), numbers=numbers)


def _format_of(column: SplitColumn, options: TableOptions) -> str | None:
    """Returns the format of categories that are dates, so that a day is one in any spelling."""
    if not has_any_date(column) or holds_versions(column):
        return None
    try:
        format = notation.date_format(column.values, options.date_format).value
    except CellError:  # a category can always be read as text
        return None
    days = to_dates(column.values.filter(~is_missing(column.values)), format)
    merges_versions = all_match(column.values, DOTTED) and len(np.unique(days)) < len(days)
    # Runs of formats 1 and 2 hold these spellings as text.
    was_text = options.stored_fields is not None and (
        matches(column.values, r".*(UTC|GMT)|\d{4}-.*[AP]M").any()
    )
    return None if (merges_versions or was_text) and format != options.date_format else format


def _pooled(options: TableOptions, separator: str, column: SplitColumn) -> Categories:
    values = column.values.filter(column.counts > 0)
    rule = Categories(
        separator=separator,
        max_values=options.max_values,
        brackets=notation.in_brackets(values, separator),
        keep_last=column.name in options.keep_last,
    )
    if options.hash_buckets and len(rule.tokens(values).flatten().unique()) > options.hash_buckets:
        return rule.model_copy(update={"hash_buckets": options.hash_buckets})
    return rule


def _training_numbers(column: SplitColumn) -> tuple[NDArray[np.float64], Counts]:
    """Returns the distinct numbers in rising order, and the rows of each."""
    numbers = to_numbers(column.values)
    seen = (column.counts > 0) & ~np.isnan(numbers)
    distinct, owners = np.unique(numbers[seen], return_inverse=True)
    return distinct, np.bincount(owners, column.counts[seen]).astype(np.intp)


def _edges(numbers: NDArray[np.float64], rows: Counts, buckets: int) -> list[float]:
    """Each bucket but the first starts at a training value, so none is empty."""
    if len(numbers) > buckets:
        rows_below = np.cumsum(rows) - rows
        # A value that fills several buckets' worth of rows must not swallow the rare ones above.
        share = rows_below * buckets // rows.sum()
        numbers = numbers[np.unique(share, return_index=True)[1]]
    return [float(edge) for edge in numbers[1:]]


def _standardised(numbers: NDArray[np.float64], rows: Counts) -> Scaled:
    if not len(numbers):
        return Scaled(mean=0.0, deviation=1.0)
    mean = np.average(numbers, weights=rows)
    deviation = np.sqrt(np.average((numbers - mean) ** 2, weights=rows))
    return Scaled(mean=float(mean), deviation=float(deviation) if len(numbers) > 1 else 1.0)
