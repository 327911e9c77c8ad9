"""A user's own table: its label, its split, and the fields that each column gives by its role."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from data.encoding.rules import Calendar, Categories, Category, Quantiles, Recipe, Rule, Scaled
from data.errors import CellError, DataError
from data.guessing.proposals import DOUBT, guess_role
from data.guessing.roles import (
    DOTTED,
    Inferred,
    all_match,
    holds_versions,
    infer_role,
    is_unique_per_row,
)
from data.options import ROLES, Role, TableOptions, separator_of
from data.reading import open_tables
from data.reading.cells import (
    BRACKETED,
    ITEM_MARK,
    PLAIN_NUMBER,
    holds_any,
    is_missing,
    matches,
    to_numbers,
)
from data.reading.dates import DATE_SHAPE, find_date_format, to_dates
from data.reading.files import Files, partition_values
from data.reading.sparse import LibfmReader
from data.reading.spool import Counts, SplitColumn
from data.reading.table import Layout, TableReader
from data.sources import (
    ColumnPlan,
    DataSource,
    Planner,
    file_warnings,
    hash_buckets_for,
    parts_of,
    reading_of,
)

GIVEN = "given"


def _named_columns(options: TableOptions) -> list[str]:
    named = [options.label, *(name for role in ROLES for name in getattr(options, role))]
    named += filter(None, (options.group, options.split.column, options.weight))
    return list(dict.fromkeys(named + options.keep_last))


def _varying_partitions(files: Files) -> list[str]:
    training = [path for path in files.paths if not (files.parts and files.parts[path])]
    found = [partition_values(path) for path in training]
    names = [name for name in next(iter(found), ()) if all(name in each for each in found)]
    return [name for name in names if len({each[name] for each in found}) > 1]


def open_files(
    options: TableOptions, files: Files, guessing: bool = False
) -> dict[Path, TableReader]:
    """Opens the files. A value in a folder's name is a column only if the study file names it."""
    wanted = _named_columns(options) + (_varying_partitions(files) if guessing else [])
    return open_tables(files.paths, options, Layout(wanted))


def table_source(
    options: TableOptions, files: Files, tables: dict[Path, TableReader], guessing: bool = False
) -> DataSource:
    """With `guessing`, a column without a role gets the one that `study.init` proposes."""
    layout = Layout(_named_columns(options), lists=options.multi_valued + options.keep_last)
    first = next(iter(tables.values()))
    given = _given_roles(options, layout, first)
    if isinstance(marks := options.value_separator, dict):
        marks = {layout.require(name, first): mark for name, mark in marks.items()}
        options = options.model_copy(update={"value_separator": marks})
    histories = [layout.require(name, first) for name in options.keep_last]
    options = options.model_copy(update={"keep_last": histories})
    label, split_column, group, weight = (
        name and layout.require(name, first)
        for name in (options.label, options.split.column, options.group, options.weight)
    )
    if options.split.by == "group":
        split_column = split_column or group
        group = group or split_column

    left_out = {name: GIVEN for name, chosen in given.items() if chosen.role == "ignore"}
    if weight:
        if weight in (label, group) or (weight in given and weight not in left_out):
            raise DataError(f"`data.weight` is {weight!r}, which has another role. Give it one.")
        left_out[weight] = "the rows' weights"
    features: list[tuple[str, Planner]] = []
    for name in first.inputs:
        if name == label or name in left_out:
            continue
        planner: Planner = partial(_plan_unstated, options, guessing)
        if name in given:
            planner = partial(_plan, options, given[name])
        elif name in histories:
            planner = partial(_plan_history, options, guessing)
        elif name == group or (name == split_column and options.split.by == "group"):
            planner = partial(_plan, options, Inferred("categorical", "the group"))
        elif name == split_column:
            planner = partial(_plan_times, options, guessing)
        elif isinstance(first, LibfmReader):
            planner = partial(_plan_libfm, options, name in first.columns and first.key != "index")
        features.append((name, planner))

    if not first.has_header:  # rows to score may come with the label's column or without
        unlabelled = [name for name in first.columns if name != label]
        unweighted = [[name for name in unlabelled if name != weight]] if weight else []
        layout = replace(layout, headerless=[first.columns, unlabelled, *unweighted])
    warnings = [
        f"The folder names hold a column {name!r}. It is left out until you give it a role."
        for name in _varying_partitions(files)
        if layout.find(name, first.inputs) is None
    ]
    warnings += file_warnings(files, tables) + _further_columns([*tables.values()], layout)
    return DataSource(
        tables=list(tables.values()),
        layout=layout,
        label=str(label),
        features=features,
        seed=options.seed,
        positive=options.positive,
        group=group,
        weight=weight,
        negative_rate=options.negative_rate,
        split=options.split.model_copy(update={"column": split_column}),
        parts=parts_of(files, tables),
        sample=options.sample,
        date_format=options.date_format,
        reading=reading_of(options),
        left_out=left_out,
        warnings=warnings,
        screen_for_leaks=True,
    )


def _given_roles(options: TableOptions, layout: Layout, table: TableReader) -> dict[str, Inferred]:
    given: dict[str, Inferred] = {}
    label = layout.require(options.label, table)
    for role in ROLES:
        for name in getattr(options, role):
            columns = []
            if layout.find(name, table.inputs) is None:  # a struct stands for all its members
                struct = layout.find(name, table.columns) or name
                columns = [each for each in table.inputs if each.startswith(f"{struct}.")]
            for column in columns or [layout.require(name, table)]:
                if column in given or column == label:
                    raise DataError(
                        f"{name!r} in `data.{role}` is the column {column!r}, which has another "
                        "role already. Give it one."
                    )
                given[column] = Inferred(role, GIVEN)
    return given


def _plan_unstated(options: TableOptions, guessing: bool, column: SplitColumn) -> ColumnPlan:
    inferred = infer_role(column, options)
    guess = guess_role(column, inferred)
    if guessing:
        return _plan(options, guess, column)
    if guess.role not in (inferred.role, "numeric") and not inferred.warning:
        warning = (
            f"has no role in the study file, so it is read as `{inferred.role}`. It may belong "
            f"under `data.{guess.role}` ({guess.reason.removeprefix(DOUBT)})."
        )
        inferred = replace(inferred, warning=warning)
    return _plan(options, inferred, column)


def _plan_history(options: TableOptions, guessing: bool, column: SplitColumn) -> ColumnPlan:
    """A column under `keep_last` is multi-valued, and only its separator is left to guess."""
    chosen = Inferred("multi_valued", GIVEN)
    guess = guess_role(column, infer_role(column, options)) if guessing else chosen
    return _plan(options, guess if guess.role == chosen.role else chosen, column)


def _plan_times(options: TableOptions, guessing: bool, column: SplitColumn) -> ColumnPlan:
    """Uses only the weekday and hour of the split's times, since no time recurs in test."""
    inferred = infer_role(column, options)
    chosen = guess_role(column, inferred) if guessing else inferred
    if chosen.role != "dates":
        chosen = Inferred("ignore", "the split's times")
    return _plan(options, chosen, column)


def _plan_libfm(options: TableOptions, is_index: bool, column: SplitColumn) -> ColumnPlan:
    several = holds_any(column.values, ITEM_MARK.encode())  # entries in one libffm field
    if is_index:
        role: Role = "multi_valued" if several else "categorical"
        return _plan(options, Inferred(role, "libFM indexes"), column)
    if several or (column.counts > 0).sum() == 1 or all_match(column, "1"):
        warning = f"The values in {column.name!r} are left out: its field has several per row."
        is_lost = several and not all_match(column, f"[1.0{ITEM_MARK}]+")
        return ColumnPlan([], warnings=[warning] if is_lost else [])
    return _plan(options, Inferred("numeric", "libFM values"), column)


def _further_columns(tables: list[TableReader], layout: Layout) -> list[str]:
    """Warns of columns that later files have and the first one lacks."""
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


def _plan(options: TableOptions, chosen: Inferred, column: SplitColumn) -> ColumnPlan:
    warnings = [chosen.warning] if chosen.warning else []
    if is_unique_per_row(column) and (
        chosen.role == "categorical" or (chosen.role == "numeric" and all_match(column, r"\d+"))
    ):
        warnings.append(
            "is unique per row. If it only tells rows apart, list it under `data.ignore`."
        )
    recipes = [
        Recipe(name=column.name + suffix, column=column.name, rule=rule)
        for suffix, rule in _rules(chosen, options, column).items()
    ]
    min_count = options.min_count if chosen.role in ("categorical", "multi_valued") else 1
    warnings = [f"Column {column.name!r} {warning}" for warning in warnings]
    return ColumnPlan(recipes, chosen.reason, min_count, warnings)


def _rules(chosen: Inferred, options: TableOptions, column: SplitColumn) -> dict[str, Rule]:
    """Returns a rule for each field, under the suffix that the field adds to the column's name."""
    match chosen.role:
        case "ignore":
            return {}
        case "categorical":
            return {"": _category(options, column)}
        case "multi_valued":
            separator = chosen.separator or separator_of(column.name, options.value_separator)
            return {"": _pooled(options, separator, column)}
        case "numeric":
            return {"": Quantiles(edges=_edges(*_training_numbers(column), options.buckets))}
        case "scaled":
            return {"": _standardised(*_training_numbers(column))}
        case "dates":
            format = find_date_format(column.values, options.date_format)
            moments = to_dates(column.values, format)
            known = moments[(column.counts > 0) & ~np.isnat(moments)]
            rules: dict[str, Rule] = {".weekday": Calendar(part="weekday", date_format=format)}
            if (known != known.astype("datetime64[D]")).any():
                rules[".hour"] = Calendar(part="hour", date_format=format)
            return rules


def _category(options: TableOptions, column: SplitColumn) -> Category:
    column.require_exact_ids()
    values = column.values
    if all_match(column, PLAIN_NUMBER):
        numbers = bool((is_missing(values) & ~matches(values, "")).any())
    else:
        numbers = all_match(column, "true|false|0|1") and not all_match(column, "true|false")
    buckets = hash_buckets_for(column.counts, options.hash_buckets)
    return Category(hash_buckets=buckets, date_format=_format_of(column, options), numbers=numbers)


def _format_of(column: SplitColumn, options: TableOptions) -> str | None:
    """Returns the format of categories that are dates, so that a day is one in any spelling."""
    if not matches(column.values, DATE_SHAPE).any() or holds_versions(column):
        return None
    try:
        format = find_date_format(column.values, options.date_format)
    except CellError:  # a category can always be read as text
        return None
    days = to_dates(column.values.filter(~is_missing(column.values)), format)
    merges_versions = all_match(column, DOTTED) and len(np.unique(days)) < len(days)
    # The first release kept these spellings as text, and its studies must keep their fingerprints.
    was_text = matches(column.values, r".*(UTC|GMT)|\d{4}-.*[AP]M").any()
    return None if (merges_versions or was_text) and format != options.date_format else format


def _pooled(options: TableOptions, separator: str, column: SplitColumn) -> Categories:
    values = column.values.filter(column.counts > 0)
    # Brackets belong to the items if few cells have them, as with [unknown], or in [a]|[b].
    printed = matches(values.filter(~is_missing(values)), BRACKETED)
    joined = matches(values, rf"({BRACKETED})(\Q{separator}\E({BRACKETED}))+").any()
    brackets = bool(not joined and (not printed.any() or printed.mean() > 0.5))
    rule = Categories(
        separator=separator,
        max_values=options.max_values,
        brackets=brackets,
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
