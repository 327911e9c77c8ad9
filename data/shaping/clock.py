"""Reads the rows' times as moments, in the same way for training and for scoring."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from data.errors import CellError
from data.guessing import notation
from data.guessing.names import has_word
from data.guessing.times import all_match, digit_date_format
from data.options import ScoringOptions
from data.reading.cells import PLAIN_NUMBER, as_dictionary, clean, to_numbers, to_numpy
from data.reading.dates import UNIX, Zones, on_same_clock, to_dates, zones_of
from data.reading.spool import Column
from data.reading.table import Cells, TableReader

Moments = NDArray[np.float64]  # whole microseconds since 1970
SECOND = 1e6
HOUR, DAY = 3600 * SECOND, 86_400 * SECOND
_UNITS = {"second": SECOND, "minute": 60 * SECOND, "hour": HOUR, "day": DAY, "week": 7 * DAY}


@dataclass(frozen=True)
class Clock:
    column: str
    date_format: str | None = None
    zones: Zones | None = None
    unit: float = 0.0  # in microseconds, where the column counts days or the like

    @classmethod
    def of(cls, column: Column, date_format: str | None) -> Self:
        units = [unit for word, unit in _UNITS.items() if has_word(column.name, word)]
        counts = units and date_format != UNIX and all_match(column.values, PLAIN_NUMBER)
        if counts and not digit_date_format(column):
            return cls(column.name, unit=units[0])
        with column.naming_errors():
            format = notation.date_format(column.values, date_format).value
            return cls(column.name, format, zones_of(column.values, format))

    def moments(self, values: pa.Array, time_zone: str | None = None) -> Moments:
        """Converts clean text. Each value must be a time."""
        if self.date_format is None:
            moments = np.rint(to_numbers(values) * self.unit)
        else:
            dates = to_dates(values, self.date_format)
            dates = on_same_clock(values, dates, self.date_format, self.zones, time_zone)
            moments = np.where(np.isnat(dates), np.nan, dates.astype("datetime64[us]").view("i8"))
        if (missing := np.isnan(moments)).any():
            raise CellError(int(missing.argmax()), "the time is missing. Give it, or drop the row")
        return moments

    def reader(self, table: TableReader, name: str, given: ScoringOptions) -> "MomentReader":
        """Returns what converts the column `name` in a block of this table, in its notation."""
        clock = self
        if self.date_format:
            found = notation.date_format_to_score(
                table,
                lambda: (c for c, _ in table.blocks()),
                name,
                given.date_format,
                self.date_format,
            )
            clock = replace(self, date_format=found)

        def read(cells: Cells, start: int) -> Moments:
            encoded = as_dictionary(table.inputs[name](cells))
            codes = to_numpy(encoded.indices)
            try:
                return clock.moments(clean(encoded.dictionary), given.time_zone).take(codes)
            except CellError as error:
                row = start + int(np.argmax(codes == error.index))
                raise table.bad_cell(row, name, error.problem) from None

        return read

    def spelt(self, moment: float) -> str:
        return (
            f"{moment / self.unit:g}" if self.unit else f"{as_datetime(moment):%Y-%m-%d %H:%M:%S}"
        )


@dataclass(frozen=True, eq=False)
class RowTimes:
    """A whole table's column of times, which is read once for all the steps that need it."""

    clock: Clock
    distinct: Moments
    codes: NDArray[np.int32]

    @classmethod
    def of(cls, column: Column, clock: Clock) -> Self:
        with column.naming_errors():
            return cls(clock, clock.moments(column.values), column.codes)

    def __getitem__(self, rows: NDArray[Any] | slice) -> Moments:
        return self.distinct[self.codes[rows]]


MomentReader = Callable[[Cells, int], Moments]  # takes a block, and the index of its first row


def usual_end(moments: Moments) -> float:
    """The last moment, but for a few that lie further from the others than those span. One wrong
    date would otherwise make a model take all real rows for old ones."""
    few = max(1, len(moments) // 100)
    if len(moments) < 20:
        return float(moments.max())
    ordered = np.partition(moments, [few, -few - 1])
    last = np.sort(ordered[-few - 1 :])
    gaps = np.flatnonzero(np.diff(last) > max(DAY, last[0] - ordered[few]))
    return float(last[gaps[0] if len(gaps) else -1])


def stray_warnings(clock: Clock, moments: Moments) -> list[str]:
    if not len(strays := moments[moments > (end := usual_end(moments))]):
        return []
    return [
        f"The log is taken to end at {clock.spelt(end)}. Only {len(strays):,} of its rows are "
        f"later, from {clock.spelt(strays.min())} on, and the saved model doesn't count them."
    ]


def as_datetime(moment: float) -> datetime:
    return datetime(1970, 1, 1) + timedelta(microseconds=moment)


def spelt_duration(microseconds: float) -> str:
    word = next((word for word in reversed(_UNITS) if microseconds >= 2 * _UNITS[word]), "second")
    return f"{microseconds / _UNITS[word]:,.0f} {word}s"
