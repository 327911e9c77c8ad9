"""The kinds of data. Each gives a `DataSource`: the tables to read and the fields to make."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from data.encoding.rules import Recipe
from data.errors import flag
from data.guessing.roles import RoleGuess
from data.log_options import Join, PastOptions
from data.option_types import ReadingOptions
from data.options import Positive, SplitOptions, Target
from data.reading.files import Files, named_splits
from data.reading.spool import Counts, SplitColumn
from data.reading.table import Layout, TableReader
from data.shaping.log import LogShape


@dataclass(frozen=True)
class ColumnPlan:
    """The fields to make of one column. Without any, the column is left out."""

    recipes: list[Recipe]
    reason: str = ""
    min_count: int = 1
    warnings: list[str] = field(default_factory=list)
    guess: RoleGuess | None = None  # if the options gave the column no role
    again: "Planner | None" = None  # plans with the same guess, for other training rows
    has_dates_as_text: bool = False  # a `date_format` could then change its field


Planner = Callable[[SplitColumn], ColumnPlan]


def fixed(*recipes: Recipe, min_count: int = 1) -> tuple[str, Planner]:
    """Returns a feature whose fields don't depend on what its column holds."""
    return recipes[0].column, lambda column: ColumnPlan(list(recipes), min_count=min_count)


@dataclass(frozen=True)
class DataSource:
    tables: list[TableReader]
    layout: Layout
    label: str
    features: list[tuple[str, Planner]]  # in order; a column may come twice
    seed: int
    positive: Positive = None
    group: str | None = None
    request: str | None = None
    weight: str | None = None
    negative_rate: float = 1.0
    trusted: list[str] = field(default_factory=list)
    # With its column filled in. Only a user's table leaves it at `auto`.
    split: SplitOptions = field(default_factory=lambda: SplitOptions(by="random"))
    parts: list[int] | None = None  # each table's split, where the files are split already
    has_validation_files: bool = True
    time_columns: list[str] = field(default_factory=list)  # where `auto` looks for times
    # Each replaces a feature's planner, if its column turns out to hold the split's times.
    time_planners: dict[str, Planner] = field(default_factory=dict)
    holds_out: bool = True  # if not, every row is a training row
    sample: float = 1.0
    date_format: str | None = None
    reading: ReadingOptions = field(default_factory=ReadingOptions)
    left_out: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    screen_for_leaks: bool = False
    screen_for_copies: bool = True
    has_copies: bool = False  # known beforehand, as a refit knows it from its study
    log: LogShape = field(default_factory=LogShape)
    joins: list[Join] = field(default_factory=list)  # one for each of the log's side tables
    time: str | None = None
    past: PastOptions | None = None

    @property
    def samples_after_reading(self) -> bool:
        """A sample must not cut a request, and a row's past is that of the whole log."""
        return bool(self.request or self.past)

    @property
    def target(self) -> Target:
        return Target(**{name: getattr(self, name) for name in Target.model_fields})


def parts_of(files: Files, tables: dict[Path, TableReader]) -> list[int] | None:
    return None if files.parts is None else [files.parts[path] for path in tables]


def file_warnings(files: Files, tables: dict[Path, TableReader]) -> list[str]:
    warnings = []
    if empty := [path for path in files.paths if path not in tables]:
        warnings.append(f"Empty files are left out: {len(empty):,}, such as {empty[0].name}.")
    if files.parts is None and (named := named_splits(files.paths)):
        warnings.append(
            f"The {' and '.join(named)} files are pooled and split again, as `data.split` asks. "
            f"To keep them apart, pass {flag('split', {'by': 'files'})}."
        )
    return warnings


def reading_of(options: ReadingOptions) -> ReadingOptions:
    return ReadingOptions(**options.model_dump(include=set(ReadingOptions.model_fields)))


def hash_buckets_for(counts: Counts, limit: int | None) -> int | None:
    return limit if limit is not None and np.count_nonzero(counts) > limit else None
