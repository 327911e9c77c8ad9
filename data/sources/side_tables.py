"""Reads the side tables of `data.join`, and finds how each belongs to the log."""

import tempfile
import warnings
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from data.errors import DataError, DataWarning, quoted
from data.guessing import notation
from data.guessing.logs import join_key, possible_keys
from data.guessing.names import has_word
from data.guessing.times import digit_date_format, event_times, holds_written_dates
from data.hashing import combined
from data.log_options import Join
from data.option_types import as_list
from data.options import TableOptions
from data.progress import silent
from data.reading import open_tables
from data.reading.cells import ITEM_MARK, as_text, holds_any, is_missing, to_numpy
from data.reading.files import side_files
from data.reading.spool import Column, Spool
from data.reading.table import Layout, TableReader
from data.shaping.clock import DAY, HOUR, SECOND, Clock, Moments, RowTimes
from data.shaping.joins import SideTable
from data.shaping.log import LogShape

_FEWEST_MATCHES, _USUAL_MATCHES = 0.05, 0.5  # as shares of the log's rows
_CHECKED_ROWS = 20_000
_START_WORDS = "(from|since|start.*|begin.*|effective|publish.*|launch.*|release.*)"


def name_of(join: Join) -> str:
    return Path(join.path).name


class SideFile:
    """A side table as its files have it."""

    def __init__(self, join: Join, ours: Sequence[str], scratch: Path) -> None:
        self.join, theirs = join, list(join.key_columns.values()) or possible_keys(ours)
        self._layout = Layout(theirs + ([join.time] if join.time else []))
        tables = list(open_tables(side_files(join), join, self._layout).values())
        self._table, self.columns = tables[0], list(tables[0].inputs)
        self._spool = Spool(Path(tempfile.mkdtemp(dir=scratch)), self.columns)
        self._spool.fill(tables, self._layout, 1.0, 0, silent, notation.decimal_mark_of_sample)

    def _column(self, name: str) -> Column:
        return self._spool.column(self._layout.require(name, self._table))

    def _distinct(self, names: Collection[str]) -> int:
        keys = combined(self._column(name).codes.astype(np.uint64) for name in names)
        return len(np.unique(keys))

    def completed(self, ours: Sequence[str], item: str | None) -> Join | None:
        """Fills in the key, and the time of a table that has versions of its rows."""
        pairs, key = self.join.key_columns, self.join.key
        if not key:
            stem = name_of(self.join).partition(".")[0]
            if not (pairs := join_key(ours, self.columns, stem, item)):
                return None
            unique = [name for name in pairs if self._distinct([pairs[name]]) == self._spool.rows]
            # As a part of the key, a date would give each row the totals of its own day.
            times = self._times(pairs.values()) if len(pairs) > 1 and not unique else []
            undated = [name for name in pairs if pairs[name] not in times]
            pairs = {name: pairs[name] for name in unique[:1] or undated or pairs}
            is_same = all(ours == theirs for ours, theirs in pairs.items())
            key = (next(iter(pairs)) if len(pairs) == 1 else list(pairs)) if is_same else pairs
        time = (
            self.join.time if "time" in self.join.model_fields_set else self._time(pairs.values())
        )
        return self.join.model_copy(update={"key": key, "time": time})

    def _times(self, names: Collection[str]) -> list[str | list[str]]:
        dates = [name for name in names if _holds_dates(self._column(name))]
        return [*event_times(self._spool, list(names)), *dates]

    def _time(self, key: Collection[str]) -> str | None:
        """As lists, a key's rows of different times would tell each row of its future."""
        if (keys := self._distinct(key)) == self._spool.rows:
            return None
        times = self._times(self.columns)
        time = next((t for t in times if self._distinct([*key, *as_list(t)]) > keys), None)
        if isinstance(time, list):
            raise DataError(
                f"{name_of(self.join)} has rows of different times ({', '.join(time)}) for one "
                "key. Write them as one column of dates. If all of a key's rows are known "
                "beforehand, write `time: null` in this join."
            )
        return time

    def side_table(
        self, join: Join, log: TableReader, clock: Clock | None, options: TableOptions
    ) -> SideTable:
        """A column whose name the log has already gets the file's name before it."""
        find, stem = self._layout.find, name_of(join).partition(".")[0]
        keys = {
            self._layout.require(ours, log): self._column(theirs)
            for ours, theirs in join.key_columns.items()
        }
        for column in keys.values():
            with column.naming_errors():
                column.require_exact_ids()
        time = self._column(join.time) if join.time else None
        used = {each.name for each in (*keys.values(), time) if each}
        columns = {
            f"{stem}.{name}" if find(name, log.inputs) else name: self._column(name)
            for name in self.columns
            if name not in used
        }
        if not columns:
            raise DataError(f"{self._table.name} has no column beside its key. Leave it out.")
        if taken := [name for name in columns if find(name, log.inputs)]:
            raise DataError(f"Two side tables would add the column {taken[0]!r}. Rename one file.")
        date_format = join.date_format or options.date_format
        since = _since(time, clock, date_format) if time and clock else None
        single = [*options.categorical, *options.numeric, *options.scaled, *options.dates]
        return SideTable.of(join, keys, since, columns, [find(n, columns) or n for n in single])

    def in_place_of(self, old: SideTable, clock: Clock | None) -> SideTable:
        """Gives the columns the names that they have in a saved model."""
        join, prefix = old.join, name_of(old.join).partition(".")[0] + "."
        theirs = zip(old.keys, join.key_columns.values(), strict=True)
        keys = {key.name: self._column(name) for key, name in theirs}
        columns = {
            name: self._column(name if name in self.columns else name.removeprefix(prefix))
            for name in old.columns
        }
        since = None
        if join.time and clock:
            since = _since(self._column(join.time), clock, join.date_format or clock.date_format)
        single = [n for n, each in old.columns.items() if not holds_any(each, ITEM_MARK.encode())]
        return replace(SideTable.of(join, keys, since, columns, single), counted=old.counted)


def _holds_dates(column: Column) -> bool:
    has_gaps = is_missing(column.values).any()
    return not has_gaps and bool(holds_written_dates(column) or digit_date_format(column))


def with_side_files(log: LogShape, paths: Sequence[str]) -> LogShape:
    """Replaces a saved model's side tables by the files of the same names."""
    sides = list(log.sides)
    for path in paths:
        names = [side.join.path for side in sides]
        if (name := Path(path).name) not in names and len(sides) != 1:
            raise DataError(
                f"The model uses no side table called {name}. It uses {', '.join(names) or 'none'}."
            )
        index = names.index(name) if name in names else 0
        with tempfile.TemporaryDirectory() as scratch:
            file = SideFile(sides[index].join.model_copy(update={"path": path}), [], Path(scratch))
            sides[index] = file.in_place_of(sides[index], log.clock)
        for warning in sides[index].warnings:
            warnings.warn(warning, DataWarning, stacklevel=2)
    return replace(log, sides=sides)


def _since(column: Column, log: Clock, date_format: str | None) -> Moments:
    """A row of some day may tell of all that day, and one of some moment of that very event. So it
    holds only once its time is over, unless the column is named as a start."""
    own = Clock.of(column, date_format)
    if bool(own.unit) != bool(log.unit):
        raise DataError(
            f"Only one of {column.name!r} and {log.column!r} holds dates. Write the times of the "
            "side table as those of the log."
        )
    times = RowTimes.of(column, replace(own, zones=log.zones))
    spans = (own.unit or DAY, DAY, HOUR, 60 * SECOND, SECOND, 1.0)
    span = next(each for each in spans if not (times.distinct % each).any())
    return times[:] + (0 if has_word(column.name, _START_WORDS) else span)


def check_matches(join: Join, side: SideTable, spool: Spool, times: RowTimes | None) -> list[str]:
    """Refuses a side table that fits almost none of the log's rows. Returns warnings."""
    rows = np.arange(0, spool.rows, 1 + spool.rows // _CHECKED_ROWS)
    columns = [spool.column(key.name) for key in side.keys]
    keys = [column.values.take(column.codes[rows]) for column in columns]
    has_key = np.all([to_numpy(pc.binary_length(each)) > 0 for each in keys], axis=0)
    moments = times[rows] if side.has_times and times else None
    marks = replace(
        side, columns={"": pa.array(["found"] * len(side.stamps) + [""], pa.large_string())}
    )
    is_found = to_numpy(pc.binary_length(as_text(marks.look_up(keys, moments)[0]))) > 0
    if (share := is_found.sum() / max(1, has_key.sum())) >= _USUAL_MATCHES:
        return []
    example = quoted(keys[0][int((has_key & ~is_found).argmax())].as_py())
    problem = (
        f"{name_of(join)} has a row for only {share:.0%} of the log's rows. It has none for "
        f"{example} in {columns[0].name!r}{' at that time' * side.has_times}."
    )
    if share < _FEWEST_MATCHES:
        raise DataError(f"{problem} Check the `key` in `data.join`, and how both files spell it.")
    return [problem]
