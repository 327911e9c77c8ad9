"""A user's own table: its label, its split, and the fields that each column gives by its role."""

from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from data.building.spool import Column
from data.cells import look_like_dates, matches, to_dates, to_numbers
from data.errors import CellError, DataError
from data.files import Files
from data.options import ROLES, Role, TableOptions
from data.reading import open_table
from data.reading.table import Layout, TableReader
from data.reading.unquoted import LibfmReader
from data.rules import Calendar, Categories, Category, Quantiles, Recipe, Rule, Scaled
from data.sources import ColumnPlan, Counts, DataSource, Planner, hash_buckets_for, reading_of
from data.sources.roles import Inferred, infer_role, is_unique_per_row

_GIVEN = "given"


def table_source(options: TableOptions, files: Files, frame: TableReader | None) -> DataSource:
    named = [options.label, *(name for role in ROLES for name in getattr(options, role))]
    named += filter(None, (options.group, options.split.column))
    layout = Layout(list(dict.fromkeys(named)), lists=options.multi_valued)
    if frame:
        frame.use_decimal_mark(options.decimal, layout)
    tables = [frame] if frame else [open_table(path, options, layout) for path in files.paths]
    first = tables[0]
    spelled = {name: first.inputs[layout.require(name, first.inputs, first.name)] for name in named}
    label = spelled[options.label]
    split_column = spelled.get(options.split.column or "")
    group = spelled.get(options.group or "")
    if options.split.by == "group":
        split_column = split_column or group
        group = group or split_column

    given = _given_roles(options, spelled)
    left_out = {name: _GIVEN for name, chosen in given.items() if chosen.role == "ignore"}
    features: list[tuple[str, Planner]] = []
    for name in first.inputs:
        if name == label or name in left_out:
            continue
        planner: Planner = partial(plan_column, options, given.get(name))
        if name not in given:
            if name == group or (name == split_column and options.split.by == "group"):
                planner = partial(plan_column, options, Inferred("categorical", "the group"))
            elif name == split_column:
                planner = partial(_plan_times, options)
            elif isinstance(first, LibfmReader):
                planner = partial(_plan_libfm, options, name in first.columns)
        features.append((name, planner))

    if not first.has_header:  # rows to score may come with the label's column or without
        unlabelled = [name for name in first.columns if name != label]
        layout = replace(layout, headerless=[first.columns, unlabelled])
    return DataSource(
        tables=tables,
        layout=layout,
        label=label,
        features=features,
        seed=options.seed,
        positive=options.positive,
        group=group,
        split=options.split.model_copy(update={"column": split_column}),
        parts=files.parts,
        sample=options.sample,
        date_format=options.date_format,
        reading=reading_of(options),
        left_out=left_out,
        warnings=_further_columns(tables, layout),
        screen_for_leaks=True,
    )


def _given_roles(options: TableOptions, spelled: dict[str, str]) -> dict[str, Inferred]:
    given: dict[str, Inferred] = {}
    for role in ROLES:
        for name in getattr(options, role):
            if spelled[name] in given or spelled[name] == spelled[options.label]:
                raise DataError(
                    f"{name!r} in `data.{role}` is the column {spelled[name]!r}, which has "
                    "another role already. Give it one."
                )
            given[spelled[name]] = Inferred(role, _GIVEN)
    return given


def _plan_times(options: TableOptions, column: Column, counts: Counts) -> ColumnPlan:
    """Weekdays and hours come again in the test split. The times themselves never do."""
    inferred = infer_role(column, counts, options)
    if inferred.role != "dates":
        inferred = Inferred("ignore", "the split's times")
    return plan_column(options, inferred, column, counts)


def _plan_libfm(
    options: TableOptions, is_index: bool, column: Column, counts: Counts
) -> ColumnPlan:
    if is_index:
        return plan_column(options, Inferred("categorical", "libFM indexes"), column, counts)
    if (counts > 0).sum() == 1:
        return ColumnPlan([])
    return plan_column(options, Inferred("numeric", "libFM values"), column, counts)


def _further_columns(tables: list[TableReader], layout: Layout) -> list[str]:
    first, warnings = tables[0], []
    for table in tables[1:]:
        if not table.has_header and len(table.columns) != len(first.columns):
            raise DataError(
                f"{table.name} has {len(table.columns)} columns and no header, and {first.name} "
                f"has {len(first.columns)}. Give all files the same columns."
            )
        warnings += [
            f"Column {name!r} is left out: it is missing from the first file."
            for name in table.columns
            if layout.find(name, first.columns) is None
        ]
    return warnings


def plan_column(
    options: TableOptions, given: Inferred | None, column: Column, counts: Counts
) -> ColumnPlan:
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
    return ColumnPlan(recipes, chosen.reason, options.min_count if counted else 1, warnings)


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
