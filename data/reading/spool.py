"""Scratch files that turn rows into columns and back, so that memory holds one column at a time."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from data.errors import CellError, DataError, quoted
from data.progress import Progress
from data.reading.cells import (
    ASK_FOR_DECIMAL_MARK,
    TEXT,
    UNCLEAR_COMMA,
    as_text,
    booleans_as_digits,
    clean,
    holds_any,
    is_missing,
    is_text,
    matches,
    require_exact_ids,
    to_numpy,
    try_numbers,
    with_decimal_point,
)
from data.reading.table import Layout, TableReader

_CHUNK_BYTES = 64 << 20
Counts = NDArray[np.intp]  # a number of rows for each distinct value of a column
DecimalFinder = Callable[[TableReader, dict[str, pa.Array]], str | None]


@dataclass(frozen=True)
class Column:
    """A dictionary-encoded column: row r holds `values[codes[r]]`."""

    name: str
    values: pa.Array  # distinct clean text, in order of appearance
    codes: NDArray[np.int32]
    locate: Callable[[int], tuple[TableReader, int]]  # gives a row's table and its index there
    single_precision: bool  # whether a file held the column as float32

    def place_of(self, value: int) -> str:
        table, row = self.locate(int(np.argmax(self.codes == value)))
        return table.place(row)

    @contextmanager
    def naming_errors(self) -> Iterator[None]:
        """Gives an error about one of `values` the file and the line where it first appears."""
        try:
            yield
        except CellError as error:
            table, row = self.locate(int(np.argmax(self.codes == error.index)))
            raise table.bad_cell(row, self.name, error.problem) from None

    def numbers(self, meaning: str) -> NDArray[np.float64]:
        """Converts `values` where each row must have a number, such as its "weight"."""
        numbers = try_numbers(booleans_as_digits(self.values))
        if (bad := ~np.isfinite(numbers)).any():
            index = int(bad.argmax())
            cell = quoted(self.values[index].as_py())
            problem = f"the {meaning} {cell} is no finite number. Correct it"
            if is_missing(self.values)[index]:
                problem = f"the {meaning} is missing. Give it, or remove the row"
            elif matches(self.values, UNCLEAR_COMMA)[index]:
                problem = f"{cell} {ASK_FOR_DECIMAL_MARK}"
            with self.naming_errors():
                raise CellError(index, problem)
        return numbers

    def require_exact_ids(self) -> None:
        """Refuses large ids that were float32, or that are written like 1.23457E+17."""
        floats = r".*\d[eE]\+\d+|-?\d\.\d+[eE]\d+" + "|.*" * self.single_precision
        if self.single_precision or holds_any(self.values, b"+."):
            numbers = try_numbers(self.values)
            if (~np.isnan(numbers) | is_missing(self.values)).all():
                require_exact_ids(numbers * matches(self.values, floats), self.single_precision)


@dataclass(frozen=True)
class SplitColumn(Column):
    """A column whose rows have been split, so that its values can be counted in training."""

    split_codes: list[NDArray[np.int32]]  # for training, validation and test
    split_labels: list[NDArray[np.uint8]]

    @cached_property
    def counts(self) -> Counts:
        """The number of training rows that hold each value."""
        return np.bincount(self.split_codes[0], minlength=len(self.values))

    @cached_property
    def positives(self) -> Counts:
        """The number of positive training rows that hold each value."""
        codes = self.split_codes[0][self.split_labels[0] == 1]
        return np.bincount(codes, minlength=len(self.values))


class Spool:
    """Reads the tables once, and keeps each column in a scratch file of its own."""

    def __init__(self, folder: Path, columns: Sequence[str]) -> None:
        self.rows = 0
        self.table_starts: list[int] = []
        self.table_rows: list[int] = []  # before sampling
        self._paths = {name: folder / f"column-{index}" for index, name in enumerate(columns)}
        self._tables: list[TableReader] = []
        self._sampled: list[list[NDArray[np.intp]]] = []  # per table, the rows that were kept
        self._single_precision: set[str] = set()

    def fill(
        self,
        tables: Sequence[TableReader],
        layout: Layout,
        sample: float,
        seed: int,
        progress: Progress,
        find_decimal_mark: DecimalFinder,
    ) -> None:
        inputs = [[layout.require(name, table) for name in self._paths] for table in tables]
        random = np.random.PCG64([seed, 1])
        for number, (table, names) in enumerate(zip(tables, inputs, strict=True)):
            self._tables.append(table)
            self.table_starts.append(self.rows)
            self._sampled.append([])
            lists = {layout.find(name, table.inputs) for name in layout.lists}
            pending: list[list[pa.Array]] = []
            read = pending_bytes = 0
            for block, done in table.blocks():
                if not read and table.sample_rows and not table.decimal:
                    columns = zip(table.columns, block, strict=False)
                    first_rows = {n: c[: table.sample_rows] for n, c in columns if n not in lists}
                    table.decimal = find_decimal_mark(table, first_rows)
                cells = [table.inputs[name](block) for name in names]
                cells = [
                    column if name in lists else with_decimal_point(column, table.decimal)
                    for name, column in zip(names, cells, strict=True)
                ]
                if sample < 1:
                    kept = np.flatnonzero(random.random_raw(len(block[0])) < sample * 2.0**64)
                    cells = [column.take(kept) for column in cells]
                    self._sampled[-1].append(read + kept)
                read += len(block[0])
                self.rows += len(cells[0])
                pending.append(cells)
                pending_bytes += sum(column.get_total_buffer_size() for column in cells)
                if pending_bytes > _CHUNK_BYTES:
                    self._append(pending)
                    pending, pending_bytes = [], 0
                progress("Reading", (number + done) / len(tables))
            if pending:
                self._append(pending)
            self.table_rows.append(read)
        if not any(self.table_rows):
            raise DataError(f"{tables[0].name} has a header but no rows. Export it again.")

    def _append(self, blocks: list[list[pa.Array]]) -> None:
        for (name, path), parts in zip(self._paths.items(), zip(*blocks, strict=True), strict=True):
            if pa.types.is_float32(parts[0].type):
                self._single_precision.add(name)
            try:
                texts = [p if is_text(p) and not p.null_count else as_text(p) for p in parts]
            except pa.ArrowException:
                raise DataError(
                    f"{self._tables[-1].name}, column {name!r}: its type, {parts[0].type}, has no "
                    "form as text. Convert the column, or list it under `data.ignore`."
                ) from None
            if len({text.type for text in texts}) > 1:
                texts = [text.cast(TEXT) for text in texts]
            encoded = pa.concat_arrays(texts).dictionary_encode()
            codes = to_numpy(encoded.indices).astype(np.min_scalar_type(len(encoded.dictionary)))
            with pa.OSFile(str(path), "ab") as file:
                for array in (clean(encoded.dictionary), pa.array(codes)):
                    chunk = pa.record_batch({"": array})
                    with pa.ipc.new_stream(file, chunk.schema) as writer:
                        writer.write_batch(chunk)

    def head(self, name: str) -> pa.Array:
        """Returns the column's first hundred distinct values, without reading all its rows."""
        with pa.OSFile(str(self._paths[name])) as file:
            return pa.ipc.open_stream(file).read_next_batch().column(0)[:100].unique()

    def column(self, name: str) -> Column:
        arrays = []
        with pa.OSFile(str(self._paths[name])) as file:
            while file.tell() < file.size():
                arrays += [chunk.column(0) for chunk in pa.ipc.open_stream(file)]
        dictionaries, chunk_codes = arrays[::2], arrays[1::2]
        merged = pa.chunked_array(dictionaries, TEXT).dictionary_encode().chunks
        renumbered = np.concatenate([to_numpy(part.indices) for part in merged])
        codes = np.empty(self.rows, np.int32)
        row = value = 0
        for dictionary, local in zip(dictionaries, chunk_codes, strict=True):
            codes[row : row + len(local)] = renumbered[value:].take(to_numpy(local))
            row, value = row + len(local), value + len(dictionary)
        return Column(
            name, merged[0].dictionary, codes, self._locate, name in self._single_precision
        )

    def places(self, rows: NDArray[np.uint32]) -> NDArray[np.uint64]:
        """Where these rows stand among those of all tables, before any were sampled."""
        if not any(self._sampled):
            return rows.astype(np.uint64)
        tables = zip(accumulate(self.table_rows, initial=0), self._sampled, strict=False)
        kept = np.concatenate([start + each for start, blocks in tables for each in blocks])
        return kept[rows].astype(np.uint64)

    def _locate(self, row: int) -> tuple[TableReader, int]:
        number = bisect_right(self.table_starts, row) - 1
        row -= self.table_starts[number]
        if self._sampled[number]:
            row = int(np.concatenate(self._sampled[number])[row])
        return self._tables[number], row
