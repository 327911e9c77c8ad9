"""The base of readers that change another reader's rows or add columns to them."""

from abc import abstractmethod
from collections.abc import Iterator
from operator import itemgetter

from data.reading.columnar import FrameReader
from data.reading.table import Cells, TableReader


class DerivedReader(TableReader):
    """A block holds the cells of `columns`, and after them those of inputs that the file lacks."""

    def __init__(self, source: TableReader) -> None:
        self.source, self.name, self.format = source, source.name, source.format
        self.has_header, self.separator = source.has_header, source.separator
        self.decimal, self.sample_rows = source.decimal, source.sample_rows
        self.columns, self.inputs = list(source.columns), dict(source.inputs)
        self._width: int = getattr(source, "_width", len(source.columns))

    def _add_input(self, name: str) -> None:
        self.inputs[name] = itemgetter(self._width)
        self._width += 1

    @abstractmethod
    def derive(self, cells: Cells, start: int) -> Cells:
        """Changes a block of the source, whose first row has the index `start`."""

    def blocks(self) -> Iterator[tuple[Cells, float]]:
        start = 0
        for cells, done in self.source.blocks():
            if len((derived := self.derive(cells, start))[0]):
                yield derived, done
            start += len(cells[0])

    def place(self, row: int) -> str:
        return self.source.place(row)


def all_cells(table: TableReader) -> Cells:
    """Returns a DataFrame's rows as one block, with all that was derived from them."""
    if isinstance(table, DerivedReader):
        return table.derive(all_cells(table.source), 0)
    assert isinstance(table, FrameReader)
    return table.cells
