"""The fields that a column of a user's table gives, by its role."""

import numpy as np
from numpy.typing import NDArray

from data.building.spool import Column
from data.cells.dates import look_like_dates, to_dates
from data.cells.numerals import to_numbers
from data.cells.text import matches
from data.errors import CellError
from data.options import Role, TableOptions
from data.rules import Calendar, Categories, Category, Quantiles, Recipe, Rule, Scaled
from data.sources.roles import Inferred, infer_role, is_unique_per_row
from data.sources.source import Counts, Plan, hash_buckets_for


def plan_column(
    options: TableOptions, given: Inferred | None, column: Column, counts: Counts
) -> Plan:
    chosen = given or infer_role(column, counts, options)
    warnings = [chosen.warning] if chosen.warning else []
    if is_unique_per_row(column, counts) and _may_be_an_id(chosen.role, column):
        warnings.append(
            f"Column {column.name!r} is unique per row. If it only tells rows apart, "
            "list it under `data.ignore`."
        )
    recipes = [
        Recipe(name=column.name + suffix, column=column.name, rule=rule)
        for suffix, rule in _rules(chosen.role, options, column, counts).items()
    ]
    counted = chosen.role in ("categorical", "multi_valued")
    return Plan(recipes, chosen.reason, options.min_count if counted else 1, warnings)


def _may_be_an_id(role: Role, column: Column) -> bool:
    return role == "categorical" or (role == "numeric" and all(matches(column.values, r"\d+")))


def _rules(role: Role, options: TableOptions, column: Column, counts: Counts) -> dict[str, Rule]:
    """By what each adds to the column's name."""
    match role:
        case "ignore":
            return {}
        case "categorical":
            buckets = hash_buckets_for(counts, options.hash_buckets)
            return {"": Category(hash_buckets=buckets, date_format=_format_of(column, options))}
        case "multi_valued":
            return {"": _pooled(options, column, counts)}
        case "numeric":
            return {
                "": Quantiles(edges=_edges(*_training_numbers(column, counts), options.buckets))
            }
        case "scaled":
            return {"": _standardised(*_training_numbers(column, counts))}
        case "dates":
            moments, day = to_dates(column.values, options.date_format)
            known = moments[(counts > 0) & ~np.isnat(moments)]
            rules: dict[str, Rule] = {".weekday": Calendar(part="weekday", date_format=day)}
            if (known != known.astype("datetime64[D]")).any():
                rules[".hour"] = Calendar(part="hour", date_format=day)
            return rules


def _format_of(column: Column, options: TableOptions) -> str | None:
    """Set for categories that are dates, so that a day is one category in any spelling."""
    if not look_like_dates(column.values).any():
        return None
    try:
        return to_dates(column.values, options.date_format)[1]
    except CellError:  # such as versions like 1.2.10: text is always a right reading of a category
        return None


def _pooled(options: TableOptions, column: Column, counts: Counts) -> Categories:
    rule = Categories(separator=options.value_separator, max_values=options.max_values)
    if options.hash_buckets is not None:
        items = rule.tokens(column.values.filter(counts > 0)).flatten()
        if len(items.unique()) > options.hash_buckets:
            return rule.model_copy(update={"hash_buckets": options.hash_buckets})
    return rule


def _training_numbers(column: Column, counts: Counts) -> tuple[NDArray[np.float64], Counts]:
    """The distinct numbers in rising order, and the rows of each."""
    numbers = to_numbers(column.values)
    seen = (counts > 0) & ~np.isnan(numbers)
    distinct, owners = np.unique(numbers[seen], return_inverse=True)
    return distinct, np.bincount(owners, counts[seen]).astype(np.intp)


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
