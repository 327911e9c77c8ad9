"""A user's own table: which column is the label, the time or the user, and each one's role."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from data.encoding.rules import Category, Recipe
from data.errors import DataError
from data.guessing import roles
from data.guessing.date_parts import part_of
from data.guessing.names import TIME_WORDS, has_word
from data.guessing.roles import RoleGuess
from data.guessing.times import all_match
from data.options import ROLES, Role, TableOptions
from data.reading import open_tables
from data.reading.cells import ITEM_MARK, holds_any
from data.reading.files import Files, partition_values
from data.reading.sparse import LibfmReader
from data.reading.spool import SplitColumn
from data.reading.table import Layout, TableReader
from data.shaping.impressions import REQUEST
from data.sources import ColumnPlan, DataSource, Planner, file_warnings, parts_of, reading_of
from data.sources.table_rules import has_any_date, rules_for
from data.sources.user_log import shaped_tables

GIVEN = "given"


def open_files(options: TableOptions, files: Files) -> dict[Path, TableReader]:
    wanted = _named_columns(options)
    if options.impressions or options.join:  # the files need not have all the named columns
        first = options.impressions.shown if options.impressions else options.label
        keys = [name for join in options.join[:1] for name in join.key_columns]
        wanted = [first, *keys, *(n for n in wanted if n in partition_values(files.paths[0]))]
    return open_tables(files.paths, options, Layout(wanted + _columns_in_folder_names(files)))


def table_source(
    options: TableOptions, files: Files, tables: dict[Path, TableReader], scratch: Path
) -> DataSource:
    layout = Layout(_named_columns(options), lists=options.multi_valued + options.keep_last)
    unshaped = list(tables.values())
    shaped, log, joins = shaped_tables(options, unshaped, scratch)
    first = shaped[0]
    if log.clock:
        options = options.model_copy(update={"time": log.clock.column})
    given = _given_roles(options, layout, first)
    options = _spelt_as_in(first, layout, options)
    label, group, weight = options.label, options.group, options.weight
    left_out = {name: GIVEN for name, role in given.items() if role == "ignore"}
    if weight:
        if weight in (label, group) or (weight in given and weight not in left_out):
            raise DataError(f"`data.weight` is {weight!r}, which has another role. Give it one.")
        left_out[weight] = "the rows' weights"
    if options.request:
        left_out[options.request] = "the request"

    features: list[tuple[str, Planner]] = []
    time_planners: dict[str, Planner] = {}
    for name in first.inputs:
        if name in (label, REQUEST) or name in left_out:
            continue
        planner: Planner = partial(_plan_unstated, options)
        if name in given:
            planner = partial(_plan, options, RoleGuess(given[name], GIVEN))
        elif isinstance(first, LibfmReader) and name not in (group, *options.split.columns):
            planner = partial(_plan_libfm, options, name in first.columns and first.key != "index")
        elif options.stored_fields is None and name != group:
            time_planners[name] = partial(_plan_times, options)
        features.append((name, planner))
    time_columns = []
    if options.split.by == "auto" and not isinstance(first, LibfmReader):
        # A time that is no field can still order the rows.
        ignored = [name for name in left_out if name != weight and has_word(name, TIME_WORDS)]
        time_columns = [name for name, _ in features] + ignored

    if not first.has_header:  # rows to score may come with the label's column or without
        columns = unshaped[0].columns
        labels = options.impressions and (options.impressions.clicked or options.impressions.label)
        unlabelled = [name for name in columns if name != (labels or label)]
        unweighted = [[name for name in unlabelled if name != weight]] if weight else []
        layout = replace(layout, headerless=[columns, unlabelled, *unweighted])
    return DataSource(
        tables=shaped,
        layout=layout,
        label=label,
        features=features,
        seed=options.seed,
        positive=options.positive,
        group=group,
        request=options.request or (REQUEST if options.impressions else None),
        weight=weight,
        negative_rate=options.negative_rate,
        trusted=options.trusted,
        split=options.split,
        parts=parts_of(files, tables),
        has_validation_files=files.parts is None or 1 in files.parts.values(),
        time_columns=time_columns,
        time_planners=time_planners,
        sample=options.sample,
        date_format=options.date_format,
        reading=reading_of(options),
        left_out=left_out,
        warnings=file_warnings(files, tables) + _further_columns(unshaped, layout),
        screen_for_leaks=True,
        log=log,
        joins=joins,
        time=options.time,
        past=options.past,
    )


def _named_columns(options: TableOptions) -> list[str]:
    named = [options.label, *(name for role in ROLES for name in getattr(options, role))]
    named += filter(None, (options.group, options.request, *options.split.columns, options.weight))
    named += filter(None, [options.time, *(options.past.columns if options.past else ())])
    return list(dict.fromkeys(named + options.keep_last))


def _columns_in_folder_names(files: Files) -> list[str]:
    """Those that vary in training, and the year of a log that lies within one."""
    training = [path for path in files.paths if not (files.parts and files.parts[path])]
    found = [partition_values(path) for path in training]
    names = [name for name in next(iter(found), ()) if all(name in each for each in found)]
    varying = [name for name in names if len({each[name] for each in found}) > 1]
    has_dates = any(map(part_of, varying))
    return [name for name in names if name in varying or (has_dates and part_of(name))]


def _spelt_as_in(table: TableReader, layout: Layout, options: TableOptions) -> TableOptions:
    """Gives the columns outside the roles their names in the table, and the split its groups."""
    spelt = partial(layout.require, table=table)
    names = {key: getattr(options, key) for key in ("label", "group", "request", "time", "weight")}
    update: dict[str, Any] = {key: name and spelt(name) for key, name in names.items()}
    update |= {key: list(map(spelt, getattr(options, key))) for key in ("keep_last", "trusted")}
    if isinstance(marks := options.value_separator, dict):
        update["value_separator"] = {spelt(name): mark for name, mark in marks.items()}
    columns = list(map(spelt, options.split.columns))
    if options.split.by == "group":
        columns = columns or [update["group"]]
        update["group"] = update["group"] or columns[0]
    elif options.time and options.split.by in ("auto", "time", "files"):
        columns = [update["time"]]
    column = columns if len(columns) > 1 else next(iter(columns), None)
    update["split"] = options.split.model_copy(update={"column": column})
    if options.past:
        update["past"] = options.past.renamed(spelt)
    return options.model_copy(update=update)


def _given_roles(options: TableOptions, layout: Layout, table: TableReader) -> dict[str, Role]:
    given: dict[str, Role] = {}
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
                given[column] = role
    return given


def _plan_unstated(options: TableOptions, column: SplitColumn) -> ColumnPlan:
    name, stored = column.name, options.stored_fields
    if name in options.keep_last:  # only its separator is left to guess
        lists = stored is None and (
            roles.as_lists(column, options) or roles.as_joined_lists(column)
        )
        guess = replace(lists or RoleGuess("ignore", GIVEN), value="multi_valued", warning=None)
    elif name == options.group or (options.split.by == "group" and name == options.split.column):
        guess = RoleGuess("categorical", "the group")
    elif options.past and options.past.history and name == options.past.history.of:
        guess = RoleGuess("categorical", "the history's items")
    elif stored is None:
        guess = roles.guess_role(column, options)
    elif name in stored:
        guess = roles.role_in_stored_field(column, stored[name], options)
    else:
        guess = RoleGuess("dates" if f"{name}.weekday" in stored else "ignore", roles.AS_STORED)
    return _plan_guessed(options, guess, column)


def _plan_times(options: TableOptions, column: SplitColumn) -> ColumnPlan:
    """Uses only the weekday and hour of the split's times, since no time recurs in test."""
    guess = roles.as_dates(column) or RoleGuess("ignore", "the split's times")
    if part_of(column.name) == "hour" and all_match(column.values, r"\d\d?"):
        guess = RoleGuess("categorical", "the hour of the day")
    return _plan_guessed(options, guess, column)


def _plan_libfm(options: TableOptions, is_index: bool, column: SplitColumn) -> ColumnPlan:
    several = holds_any(column.values, ITEM_MARK.encode())  # entries in one libffm field
    if is_index:
        guess = RoleGuess("multi_valued" if several else "categorical", "libFM indexes")
    elif several or (column.counts > 0).sum() == 1 or all_match(column.values, "1"):
        warning = f"The values in {column.name!r} are left out: its field has several per row."
        is_lost = several and not all_match(column.values, f"[1.0{ITEM_MARK}]+")
        return ColumnPlan([], warnings=[warning] if is_lost else [])
    else:
        guess = RoleGuess("numeric", "libFM values")
    return _plan_guessed(options, guess, column)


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


def _plan_guessed(options: TableOptions, guess: RoleGuess, column: SplitColumn) -> ColumnPlan:
    again = partial(_plan_guessed, options, guess)
    return replace(_plan(options, guess, column), guess=guess, again=again)


def _plan(options: TableOptions, role: RoleGuess, column: SplitColumn) -> ColumnPlan:
    warnings = [role.warning] if role.warning else []
    if roles.is_unique_per_row(column) and (
        role.value == "categorical"
        or (role.value == "numeric" and all_match(column.values, r"\d+"))
    ):
        warnings.append(
            "is unique per row. If it only tells rows apart, list it under `data.ignore`."
        )
    rules = rules_for(role, options, column)
    is_text = isinstance(rule := rules.get(""), Category) and not rule.date_format
    return ColumnPlan(
        [Recipe(name=column.name + end, column=column.name, rule=rules[end]) for end in rules],
        role.reason,
        options.min_count if role.value in ("categorical", "multi_valued") else 1,
        [f"Column {column.name!r} {warning}" for warning in warnings],
        has_dates_as_text=is_text and has_any_date(column),
    )
