"""Keeps the rows of a table that lie in a span of time."""

from dataclasses import dataclass
from math import inf

from data.options import ScoringOptions
from data.reading.derived import DerivedReader
from data.reading.table import Cells, Layout, TableReader
from data.shaping.clock import Clock


@dataclass(frozen=True)
class Window:
    clock: Clock
    start: float = -inf
    end: float = inf  # the first moment that lies outside


class WindowReader(DerivedReader):
    def __init__(self, source: TableReader, window: Window, layout: Layout) -> None:
        super().__init__(source)
        clock, self._window = window.clock, window
        self._moments = clock.reader(source, layout.require(clock.column, source), ScoringOptions())

    def derive(self, cells: Cells, start: int) -> Cells:
        moments = self._moments(cells, start)
        inside = (self._window.start <= moments) & (moments < self._window.end)
        return [column.filter(inside) for column in cells]
