"""Scratch files that turn rows into columns and back, so that memory holds one column at a time."""

import hashlib
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

from data.cells import TEXT, as_text, clean, is_text, to_numpy
from data.errors import CellError, DataError
from data.progress import Progress
from data.reading.table import Layout, TableReader

_CHUNK_BYTES = 64 << 20


@dataclass(frozen=True)
class Column:
    """A dictionary-encoded column: row r holds `values[codes[r]]`."""

    name: str
    values: pa.Array  # distinct clean text, in order of appearance
    codes: NDArray[np.int32]
    locate: Callable[[int], tuple[TableReader, str]]  # a row's table, and its place there

    def place_of(self, value: int) -> tuple[TableReader, str]:
        return self.locate(int(np.argmax(self.codes == value)))

    @contextmanager
    def naming_errors(self) -> Iterator[None]:
        """Give an error about one of `values` the file and the line where it first appears."""
        try:
            yield
        except CellError as error:
            table, place = self.place_of(error.index)
            raise DataError(
                f"{table.name}, {place}, column {self.name!r}: {error.problem}."
            ) from None


class Spool:
    def __init__(self, folder: Path, columns: Sequence[str]) -> None:
        self.rows = 0
        self.table_starts: list[int] = []
        self._paths = {name: folder / f"column-{index}" for index, name in enumerate(columns)}
        self._tables: list[TableReader] = []
        self._sampled: list[list[NDArray[np.intp]]] = []  # per table, the rows that were kept

    def fill(
        self,
        tables: Sequence[TableReader],
        layout: Layout,
        sample: float,
        seed: int,
        progress: Progress,
    ) -> None:
        inputs = [
            [layout.require(name, table.inputs, table.name) for name in self._paths]
            for table in tables
        ]
        dice = np.random.PCG64([seed, 1])
        for number, (table, positions) in enumerate(zip(tables, inputs, strict=True)):
            self._tables.append(table)
            self.table_starts.append(self.rows)
            self._sampled.append([])
            pending: list[list[pa.Array]] = []
            read = pending_bytes = 0
            for batch in table.batches():
                cells = [table.input(batch, position) for position in positions]
                if sample < 1:
                    kept = np.flatnonzero(dice.random_raw(len(batch)) < sample * 2.0**64)
                    cells = [column.take(kept) for column in cells]
                    self._sampled[-1].append(read + kept)
                read += len(batch)
                self.rows += len(cells[0])
                pending.append(cells)
                pending_bytes += sum(column.get_total_buffer_size() for column in cells)
                if pending_bytes > _CHUNK_BYTES:
                    self._append(pending)
                    pending, pending_bytes = [], 0
                progress("Reading", (number + batch.done) / len(tables))
            if pending:
                self._append(pending)
            if not read and len(tables) == 1:
                raise DataError(f"{table.name} has a header but no rows. Export it again.")

    def _append(self, batches: list[list[pa.Array]]) -> None:
        for (name, path), parts in zip(
            self._paths.items(), zip(*batches, strict=True), strict=True
        ):
            try:
                texts = [p if is_text(p) and not p.null_count else as_text(p) for p in parts]
            except CellError as error:
                raise DataError(
                    f"{self._tables[-1].name}, column {name!r}: {error.problem}."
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
        return Column(name, merged[0].dictionary, codes, self._locate)

    def _locate(self, row: int) -> tuple[TableReader, str]:
        number = bisect_right(self.table_starts, row) - 1
        row -= self.table_starts[number]
        if self._sampled[number]:
            row = int(np.concatenate(self._sampled[number])[row])
        return self._tables[number], self._tables[number].place(row)


_BLOCK_CELLS = 1 << 20


def id_type(largest: int) -> DTypeLike:
    return next(kind for kind in ("u1", "<u2", "<i4") if largest <= np.iinfo(kind).max)


class MatrixWriter:
    """Collects columns in a scratch file, and then writes them as a row-major `.npy`."""

    def __init__(self, scratch: Path, rows: int) -> None:
        self._scratch, self._rows = scratch, rows
        self._columns: list[tuple[int, np.dtype[Any]]] = []  # offset and type
        scratch.touch()

    def add(self, column: NDArray[Any]) -> None:
        with self._scratch.open("ab") as file:
            self._columns.append((file.tell(), column.dtype))
            file.write(np.ascontiguousarray(column).data)

    def write(self, path: Path, dtype: DTypeLike) -> bytes:
        """Returns the digest of the numbers."""
        width, digest = len(self._columns), hashlib.sha256()
        header = {"descr": np.dtype(dtype).str, "fortran_order": False}
        step = max(1, _BLOCK_CELLS // max(1, width))
        with self._scratch.open("rb") as columns, path.open("wb") as file:
            np.lib.format.write_array_header_1_0(file, header | {"shape": (self._rows, width)})
            for start in range(0, self._rows if width else 0, step):
                block = np.empty((width, min(step, self._rows - start)), dtype)
                for row, (offset, kind) in zip(block, self._columns, strict=True):
                    columns.seek(offset + start * kind.itemsize)
                    row[:] = np.frombuffer(columns.read(len(row) * kind.itemsize), kind)
                rows = np.ascontiguousarray(block.T)
                file.write(rows.data)
                digest.update(rows.data)
        self._scratch.unlink()
        return digest.digest()


def write_vector(path: Path, vector: NDArray[Any]) -> bytes:
    """Returns the digest of the numbers."""
    np.save(path, vector)
    return hashlib.sha256(vector.data).digest()


def fingerprint(digests: Sequence[bytes]) -> str:
    return hashlib.sha256(b"".join(digests)).hexdigest()[:16]
