"""A user's own table: which columns are the label, the features and the split's."""

from dataclasses import replace
from functools import partial

from data.building.spool import Column
from data.errors import DataError
from data.files import Files
from data.options import ROLES, TableOptions
from data.reading.formats import open_table
from data.reading.table import Layout, Table
from data.reading.unquoted import LibfmTable
from data.sources.roles import Inferred, infer_role
from data.sources.source import Counts, Plan, Planner, Source, reading_of
from data.sources.table_fields import plan_column

_GIVEN = "given"


def table_source(options: TableOptions, files: Files, frame: Table | None) -> Source:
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
            elif isinstance(first, LibfmTable):
                planner = partial(_plan_libfm, options, name in first.columns)
        features.append((name, planner))

    if not first.has_header:  # rows to score may come with the label's column or without
        unlabelled = [name for name in first.columns if name != label]
        layout = replace(layout, headerless=[first.columns, unlabelled])
    return Source(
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


def _plan_times(options: TableOptions, column: Column, counts: Counts) -> Plan:
    """Weekdays and hours come again in the test split. The times themselves never do."""
    inferred = infer_role(column, counts, options)
    if inferred.role != "dates":
        inferred = Inferred("ignore", "the split's times")
    return plan_column(options, inferred, column, counts)


def _plan_libfm(options: TableOptions, is_index: bool, column: Column, counts: Counts) -> Plan:
    if is_index:
        return plan_column(options, Inferred("categorical", "libFM indexes"), column, counts)
    if (counts > 0).sum() == 1:
        return Plan([])
    return plan_column(options, Inferred("numeric", "libFM values"), column, counts)


def _further_columns(tables: list[Table], layout: Layout) -> list[str]:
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
