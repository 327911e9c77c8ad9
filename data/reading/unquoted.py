"""Formats of one row per line, without quotes: MovieLens' `::` files and libFM."""

from abc import abstractmethod
from collections.abc import Iterator
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from data.cells import PLAIN_NUMBER, TEXT, matches, to_numpy
from data.errors import DataError, quoted
from data.reading.streams import TextFile
from data.reading.table import Layout, RowBlock, TableReader, positions

_BATCH_LINES = 1 << 15


class _LineReader(TableReader):
    has_header = False
    ragged_advice = "Correct or remove the line; if it is the last, the file may be truncated."

    def __init__(self, file: TextFile) -> None:
        self.name, self._file = file.name, file
        first = next(filter(self._is_row, file.lines()), None)
        if first is None:
            raise file.empty()
        self._first_cells: list[str] = self._split(pa.array([first], TEXT))[0].as_py()

    @abstractmethod
    def _split(self, lines: pa.Array) -> pa.Array:
        """Each line as a list of cells."""

    def _is_row(self, line: str) -> bool:
        return not line.isspace()

    def place(self, row: int) -> str:
        numbers = (n for n, line in enumerate(self._file.lines(), 1) if self._is_row(line))
        return f"line {next(islice(numbers, row + self.has_header, None))}"

    def batches(self) -> Iterator[RowBlock]:
        lines = islice(filter(self._is_row, self._file.lines()), self.has_header, None)
        rows, read, width = 0, 0, len(self.columns)
        size = self._file.path.stat().st_size
        while block := list(islice(lines, _BATCH_LINES)):
            lists = self._split(pa.array(block, TEXT))
            widths = to_numpy(pc.list_value_length(lists))
            if (ragged := widths != width).any():
                index = int(ragged.argmax())
                raise DataError(
                    f"{self.name}, {self.place(rows + index)}: the row has {widths[index]} "
                    f"columns, not {width}. {self.ragged_advice}"
                )
            flat = lists.flatten()
            cells = [flat.take(np.arange(position, len(flat), width)) for position in range(width)]
            self._check(cells, rows)
            rows, read = rows + len(block), read + flat.nbytes - 7 * len(flat)
            yield RowBlock(cells, min(1.0, read / size))

    def _check(self, cells: list[pa.Array], rows_before: int) -> None:
        """Raise if a cell breaks the format."""


class DoubleColonReader(_LineReader):
    def __init__(self, file: TextFile, layout: Layout) -> None:
        super().__init__(file)
        cells = self._first_cells
        names = [name for name in layout.wanted if not name.isdigit()]
        self.has_header = layout.count_in(names, cells) > 0
        known = (names for names in layout.headerless if len(names) == len(cells))
        self._set_columns(cells if self.has_header else next(known, positions(len(cells))))

    def _split(self, lines: pa.Array) -> pa.Array:
        return pc.split_pattern(pc.utf8_trim_whitespace(lines), "::")


class LibfmReader(_LineReader):
    """`label index:value ...`. Entry k of a row gives the inputs `k`, its index, and `k.value`."""

    ragged_advice = "Each position is a field, so every libFM row needs the same number of entries."

    def __init__(self, file: TextFile) -> None:
        super().__init__(file)
        self._labelled = ":" not in self._first_cells[0]
        first = 0 if self._labelled else 1
        self._set_columns([str(first + offset) for offset in range(len(self._first_cells))])

    @property
    def inputs(self) -> list[str]:
        entries = self.columns[self._labelled :]
        return self.columns + [f"{name}.value" for name in entries]

    def input(self, batch: RowBlock, position: int) -> pa.Array:
        is_value = position >= len(self.columns)
        if is_value:
            position += self._labelled - len(self.columns)
        return pc.list_element(pc.split_pattern(batch.cells[position], ":"), int(is_value))

    def _is_row(self, line: str) -> bool:
        return line.lstrip()[:1] not in ("", "#")

    def _split(self, lines: pa.Array) -> pa.Array:
        uncommented = pc.list_element(pc.split_pattern(lines, "#", max_splits=1), 0)
        return pc.utf8_split_whitespace(pc.utf8_trim_whitespace(uncommented))

    def _check(self, cells: list[pa.Array], rows_before: int) -> None:
        for column in cells[self._labelled :]:
            if not (valid := matches(column, rf"[^:]+:{PLAIN_NUMBER}")).all():
                index = int(valid.argmin())
                raise DataError(
                    f"{self.name}, {self.place(rows_before + index)}: "
                    f"{quoted(column[index].as_py())} is no libFM entry, index:value. Correct it."
                )
