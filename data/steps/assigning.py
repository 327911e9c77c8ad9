"""Carries out the split that a source asks for, or chooses one if it leaves that open."""

from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from data.dataset import SPLITS, Profile, SplitProfile
from data.errors import DataError, flag
from data.guessing.times import event_times
from data.options import SplitOptions
from data.reading.cells import is_missing
from data.reading.spool import Column, Spool
from data.shaping import splits
from data.shaping.originals import LEFT_OUT
from data.shaping.times import ranks_of, read_times, time_column
from data.sources import DataSource

Labels = NDArray[np.uint8]
Groups = NDArray[np.int32] | None


@dataclass(frozen=True)
class Assignment:
    parts: splits.Parts
    split: SplitOptions  # never `auto`
    warnings: list[str] = field(default_factory=list)
    reason: str = ""  # why this split was chosen, if it was
    moments: NDArray[np.int32] | None = None  # for a refit: the rank of each row's time

    @property
    def times(self) -> list[str]:
        return self.split.columns if self.split.by in ("time", "files") else []

    def rows(self) -> list[NDArray[np.uint32]]:
        return [np.flatnonzero(self.parts == part).astype(np.uint32) for part in range(len(SPLITS))]


def assign_rows(
    source: DataSource, spool: Spool, labels: Labels, groups: Groups, requests: Groups
) -> Assignment:
    if not source.holds_out:
        assignment = _all_for_training(source, spool)
    elif source.split.by == "auto":
        assignment = _chosen(source, spool, labels)
    else:
        assignment = _by(source.split, source, spool, labels, groups)
    parts = assignment.parts
    if requests is not None and source.holds_out:
        parts = splits.with_whole_requests(
            parts, requests, assignment.split.by, str(source.request)
        )
    if source.sample < 1 and source.samples_after_reading:
        units = np.arange(len(parts)) if requests is None else requests
        parts = np.where(splits.drawn(units, source.sample, source.seed), parts, np.uint8(LEFT_OUT))
    return replace(assignment, parts=parts)


def _all_for_training(source: DataSource, spool: Spool) -> Assignment:
    """Dates the rows, since a refit takes its rate from the newest, whatever the study's split."""
    parts, split = np.zeros(spool.rows, np.uint8), source.split
    candidates = [split.column] if split.column else event_times(spool, source.time_columns)
    for column in candidates:
        dated = split.model_copy(update={"column": column})
        # Only a split by time has promised that its column can be read.
        with suppress(*([] if split.by == "time" else [DataError])):
            moments = _moments(time_column(spool, dated.columns), source)
            return Assignment(parts, dated, moments=moments)
    if split.by == "order":
        return Assignment(parts, split, moments=np.arange(spool.rows, dtype=np.int32))
    if split.by == "files":
        rows = np.diff([*spool.table_starts, spool.rows])
        return Assignment(parts, split, moments=np.arange(len(rows), dtype=np.int32).repeat(rows))
    return Assignment(parts, split)


def _moments(column: Column, source: DataSource) -> NDArray[np.int32]:
    """Rows without a time count as the oldest."""
    known = ~is_missing(column.values) | (source.split.by == "time")
    times = read_times(replace(column, values=column.values.filter(known)), source.date_format)[0]
    ranks = np.zeros(len(known), np.int32)
    ranks[known] = 1 + ranks_of(times)
    return ranks[column.codes]


def _by(
    split: SplitOptions, source: DataSource, spool: Spool, labels: Labels, groups: Groups = None
) -> Assignment:
    warnings: list[str] = []
    if source.parts is not None:
        parts = _by_files(split, source, spool, labels)
    elif split.by == "time":
        column = time_column(spool, split.columns)
        parts, warnings = splits.by_time(column, labels, split, source.date_format)
    elif split.by == "group":
        assert groups is not None
        parts, warnings = splits.by_group(groups, split.columns[0], split, source.seed)
    elif split.by == "order":
        parts = splits.in_order(spool.rows, split.fractions)
    else:
        parts = splits.at_random(spool.rows, split.fractions, source.seed)
    return Assignment(parts, split, warnings)


def _by_files(
    split: SplitOptions, source: DataSource, spool: Spool, labels: Labels
) -> splits.Parts:
    assert source.parts is not None
    parts = np.repeat(source.parts, np.diff([*spool.table_starts, spool.rows])).astype(np.uint8)
    training = parts == 0
    if not source.has_validation_files and training.any():
        # The training files are split as a table would be, and both held-out parts validate.
        halves = SplitOptions(fractions=[0.9, 0.05, 0.05], min_positives=split.min_positives)
        if split.columns:
            column = time_column(spool, split.columns)
            used, codes = np.unique(column.codes[training], return_inverse=True)
            read_times(column, source.date_format)  # an error names its line only in the whole
            column = replace(column, values=column.values.take(used), codes=codes.astype(np.int32))
            held_out = splits.by_time(column, labels[training], halves, source.date_format)[0]
        else:
            held_out = splits.at_random(int(training.sum()), halves.fractions, source.seed)
        parts[training] = held_out > 0
    if not (rows := np.bincount(parts, minlength=len(SPLITS))).all():
        raise DataError(
            f"The {SPLITS[rows.argmin()]} files give no rows. Check them, and `data.sample`."
        )
    return parts


def _chosen(source: DataSource, spool: Spool, labels: Labels) -> Assignment:
    """Splits by time wherever the rows have times. If that fails, the user must decide."""
    by_files, given = source.parts is not None, source.split
    named = "the files are named after splits"
    candidates = [given.column] if given.column else event_times(spool, source.time_columns)
    failures = []
    for column in candidates:
        split = given.model_copy(update={"by": "files" if by_files else "time", "column": column})
        try:
            assignment = _by(split, source, spool, labels)
            _require_usable(assignment, labels)
        except DataError as error:
            failures.append(f"The rows have times in {column!r}, but no split by them: {error}")
        else:
            reason = "the rows have times, and a random split would score too well"
            latest = f"{named}, and training's latest rows validate"
            return replace(assignment, reason=latest if by_files else reason)
    by = "files" if by_files else "random"
    if failures:
        raise DataError(
            f"{failures[0]} A random split lets a model see the future. If that is harmless here, "
            f"pass {flag('split', {'by': by})}."
        )
    if given.at:
        raise DataError(
            "`data.split.at` needs a column of times, and none was found. Name it, as in "
            f"{flag('split.column', 'day')}."
        )
    assignment = _by(given.model_copy(update={"by": by}), source, spool, labels)
    return replace(assignment, reason=named if by_files else "no column holds the rows' times")


def _require_usable(assignment: Assignment, labels: Labels) -> None:
    counts = np.bincount(2 * assignment.parts + labels, minlength=6).reshape(-1, 2).tolist()
    sizes = [SplitProfile(name, sum(n), n[1]) for name, n in zip(SPLITS, counts, strict=True)]
    if problems := Profile([], sizes, {}, assignment.split.min_positives).class_problems():
        raise DataError(problems[0])
    if not assignment.split.at and sizes[0].rows < assignment.split.fractions[0] * len(labels) / 4:
        raise DataError(f"Only {sizes[0].rows:,} rows would be left for training.")
