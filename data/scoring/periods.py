"""Cuts the end of a log into periods, each of which can be scored and learnt from."""

from collections.abc import Iterator
from itertools import pairwise
from math import inf

import numpy as np
from numpy.typing import NDArray

from data.errors import DataError
from data.reading.derived import DerivedReader
from data.reading.table import Cells, Layout, TableReader
from data.shaping.clock import DAY, HOUR, Clock, Moments
from data.shaping.window import Window, WindowReader

FEWEST_PER_CLASS = 20
FIRST_SHARE = 0.2  # of the rows, which must come before the first period


def last_periods(
    clock: Clock, moments: Moments, labels: NDArray[np.uint8], count: int, length: float | None
) -> list[Window]:
    """A period is a whole number of `length`s: as few as hold enough rows of each class. Without a
    length, they are days, or hours where the log is too short for days."""
    for each in [length] if length else [DAY, HOUR]:
        steps, step_of = np.unique(moments // each, return_inverse=True)
        classes = np.bincount(2 * step_of + labels, minlength=2 * len(steps)).reshape(-1, 2)
        starts, held = list[float](), np.zeros(2)
        for step, own in zip(steps[::-1], classes[::-1], strict=True):
            held += own
            if held.min() >= FEWEST_PER_CLASS and len(starts) < count:
                starts.insert(0, float(step * each))
                held[:] = 0
        if len(starts) == count and held.sum() >= FIRST_SHARE * len(labels) and held.all():
            return [Window(clock, *ends) for ends in pairwise([*starts, inf])]
    raise DataError(
        f"The log is too short for {count} periods with {FEWEST_PER_CLASS} rows of each class, "
        f"after {FIRST_SHARE:.0%} of its rows to start from. Ask for fewer or shorter periods."
    )


class _HeldRows(DerivedReader):
    """Reads its source only once."""

    def __init__(self, source: TableReader) -> None:
        super().__init__(source)
        self._blocks = list(source.blocks())

    def derive(self, cells: Cells, start: int) -> Cells:
        return cells

    def blocks(self) -> Iterator[tuple[Cells, float]]:
        return iter(self._blocks)


def rows_by_period(
    tables: list[TableReader], layout: Layout, periods: list[Window]
) -> list[list[TableReader]]:
    """For each period, the tables that have rows in it. They stay in memory."""
    whole = Window(periods[0].clock, periods[0].start)
    held = [_HeldRows(WindowReader(table, whole, layout)) for table in tables]
    held = [table for table in held if next(table.blocks(), None)]
    own = ([_HeldRows(WindowReader(table, each, layout)) for table in held] for each in periods)
    return [[table for table in each if next(table.blocks(), None)] for each in own]
