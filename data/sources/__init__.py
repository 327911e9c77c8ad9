"""The kinds of data. Each gives a `DataSource`: the tables to read and the fields to make."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from data.building.spool import Column
from data.options import Positive, ReadingOptions, SplitOptions
from data.reading.table import Layout, TableReader
from data.rules import Recipe

Counts = NDArray[np.intp]  # training rows per distinct value of a column


@dataclass(frozen=True)
class ColumnPlan:
    """The fields to make of one column. Without any, the column is left out."""

    recipes: list[Recipe]
    reason: str = ""
    min_count: int = 1
    warnings: list[str] = field(default_factory=list)


Planner = Callable[[Column, Counts], ColumnPlan]


def fixed(*recipes: Recipe, min_count: int = 1) -> tuple[str, Planner]:
    """A feature whose fields don't depend on what its column holds."""
    return recipes[0].column, lambda column, counts: ColumnPlan(list(recipes), min_count=min_count)


@dataclass(frozen=True)
class DataSource:
    tables: list[TableReader]
    layout: Layout
    label: str
    features: list[tuple[str, Planner]]  # in order; a column may come twice
    seed: int
    positive: Positive = None
    group: str | None = None
    split: SplitOptions = field(default_factory=SplitOptions)  # with its column filled in
    parts: list[int] | None = None  # each table's split, with `by: files`
    sample: float = 1.0
    date_format: str | None = None
    reading: ReadingOptions = field(default_factory=ReadingOptions)
    left_out: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    screen_for_leaks: bool = False


def reading_of(options: ReadingOptions) -> ReadingOptions:
    return ReadingOptions(**options.model_dump(include=set(ReadingOptions.model_fields)))


def hash_buckets_for(counts: Counts, limit: int | None) -> int | None:
    return limit if limit is not None and np.count_nonzero(counts) > limit else None
