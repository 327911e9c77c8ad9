"""Criteo and Avazu, with the fields that the DCAP paper makes of them."""

from dataclasses import replace
from functools import partial

from data.encoding.rules import Calendar, Category, LogSquare, Recipe
from data.options import AvazuOptions, CriteoOptions, SplitOptions
from data.reading import open_tables
from data.reading.files import Files
from data.reading.spool import SplitColumn
from data.reading.table import Layout
from data.sources import (
    ColumnPlan,
    DataSource,
    Planner,
    file_warnings,
    fixed,
    hash_buckets_for,
    parts_of,
    reading_of,
)

_CRITEO_COUNTS = [f"I{number}" for number in range(1, 14)]
_CRITEO_CATEGORIES = [f"C{number}" for number in range(1, 27)]
_CRITEO_COLUMNS = ["label", *_CRITEO_COUNTS, *_CRITEO_CATEGORIES]
_CRITEO = Layout(
    _CRITEO_COLUMNS,
    aliases={
        "label": ["click"],
        **{name: [f"integer_feature_{name[1:]}"] for name in _CRITEO_COUNTS},
        **{name: [f"categorical_feature_{name[1:]}"] for name in _CRITEO_CATEGORIES},
    },
    headerless=[_CRITEO_COLUMNS, _CRITEO_COLUMNS[1:]],
    fixed_order=True,
)
_AVAZU_CATEGORIES = [
    *("C1", "banner_pos", "site_id", "site_domain", "site_category", "app_id", "app_domain"),
    *("app_category", "device_id", "device_ip", "device_model", "device_type", "device_conn_type"),
    *(f"C{number}" for number in range(14, 22)),
]
_AVAZU = Layout(
    ["click", "hour", *_AVAZU_CATEGORIES],
    aliases={"click": ["label"]},
    headerless=[["id", "click", "hour", *_AVAZU_CATEGORIES], ["id", "hour", *_AVAZU_CATEGORIES]],
    fixed_order=True,
)
_AVAZU_HOUR = "%y%m%d%H"


def criteo_source(options: CriteoOptions, files: Files) -> DataSource:
    counts = [
        fixed(Recipe(name=name, column=name, rule=LogSquare()), min_count=options.min_count)
        for name in _CRITEO_COUNTS
    ]
    split = options.split
    if split.by == "time" and split.column is None:
        # Criteo's rows have no times, but are published in order of time.
        split = split.model_copy(update={"by": "order"})
    features = counts + _categories(_CRITEO_CATEGORIES, options)
    return _source(options, files, _CRITEO, features, split)


def avazu_source(options: AvazuOptions, files: Files) -> DataSource:
    calendar = fixed(
        Recipe(name="hour", column="hour", rule=Calendar(part="hour", date_format=_AVAZU_HOUR)),
        Recipe(
            name="weekday", column="hour", rule=Calendar(part="weekday", date_format=_AVAZU_HOUR)
        ),
        min_count=options.min_count,
    )
    split = options.split
    if split.by == "time" and split.column is None:
        split = split.model_copy(update={"column": "hour"})
    features = [calendar, *_categories(_AVAZU_CATEGORIES, options)]
    source = _source(options, files, _AVAZU, features, split)
    return replace(source, date_format=_AVAZU_HOUR if split.column == "hour" else None)


def _categories(
    names: list[str], options: CriteoOptions | AvazuOptions
) -> list[tuple[str, Planner]]:
    return [(name, partial(_category, options)) for name in names]


def _category(options: CriteoOptions | AvazuOptions, column: SplitColumn) -> ColumnPlan:
    buckets = hash_buckets_for(column.counts, options.hash_buckets)
    rule = Category(missing="(missing)", hash_buckets=buckets)
    return ColumnPlan(
        [Recipe(name=column.name, column=column.name, rule=rule)], "", options.min_count
    )


def _source(
    options: CriteoOptions | AvazuOptions,
    files: Files,
    layout: Layout,
    features: list[tuple[str, Planner]],
    split: SplitOptions,
) -> DataSource:
    tables = open_tables(files.paths, options, layout)
    return DataSource(
        tables=list(tables.values()),
        layout=layout,
        label=layout.wanted[0],
        features=features,
        seed=options.seed,
        group=split.columns[0] if split.by == "group" else None,
        negative_rate=options.negative_rate,
        split=split,
        parts=parts_of(files, tables),
        has_validation_files=files.parts is None or 1 in files.parts.values(),
        warnings=file_warnings(files, tables),
        sample=options.sample,
        reading=reading_of(options),
        time=split.time,
        past=options.past,
    )
