"""Tables whose columns have types: Parquet files and DataFrames."""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from data.cells import TEXT
from data.errors import DataError
from data.reading.table import RowBlock, TableReader

_BATCH_ROWS = 1 << 15


def to_arrow(series: "pd.Series[Any]") -> pa.Array:
    try:
        values = pa.array(series.array if series.dtype == "str" else series)
    except (pa.ArrowException, OverflowError):  # mixed types, or integers beyond 64 bits
        values = pa.array(series.astype("str"), TEXT)
    if isinstance(values, pa.ChunkedArray):
        return values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()
    return values


class ParquetReader(TableReader):
    def __init__(self, path: Path, name: str) -> None:
        self.name, self._path = name, path
        try:
            names = pyarrow.parquet.read_schema(path).names
        except (pa.ArrowException, OSError) as error:
            raise self._damaged(error) from error
        self._stored = [name for name in names if not name.startswith("__index_level_")]
        self._set_columns(self._stored)

    def batches(self) -> Iterator[RowBlock]:
        rows = 0
        try:
            with pyarrow.parquet.ParquetFile(self._path, pre_buffer=False) as file:
                for batch in file.iter_batches(_BATCH_ROWS, use_threads=False):
                    rows += len(batch)
                    yield RowBlock(
                        batch.select(self._stored).columns, rows / file.metadata.num_rows
                    )
        except (pa.ArrowException, OSError) as error:
            raise self._damaged(error) from error

    def place(self, row: int) -> str:
        return f"row {row + 1}"

    def _damaged(self, error: Exception) -> DataError:
        return DataError(
            f"{self.name} is empty, truncated or no Parquet file ({error}). Export it again."
        )


class MemoryReader(TableReader):
    def __init__(self, name: str, header: list[str], cells: list[pa.Array]) -> None:
        self.name, self._cells = name, cells
        self._set_columns(header)

    @classmethod
    def of_frame(cls, frame: pd.DataFrame) -> Self:
        cells = [to_arrow(series) for _, series in frame.items()]
        return cls("The DataFrame", [str(name) for name in frame.columns], cells)

    def batches(self) -> Iterator[RowBlock]:
        rows = len(self._cells[0])
        for start in range(0, rows, _BATCH_ROWS):
            # A slice would drag the whole column's bytes through every scan of its own.
            cells = [pa.concat_arrays([column.slice(start, _BATCH_ROWS)]) for column in self._cells]
            yield RowBlock(cells, min(1.0, (start + _BATCH_ROWS) / rows))

    def place(self, row: int) -> str:
        return f"position {row}"

    def digest(self) -> str:
        digest = hashlib.sha256()
        for name, column in zip(self.columns, self._cells, strict=True):
            table, sink = pa.table({name: column}), pa.BufferOutputStream()
            with pa.ipc.new_stream(sink, table.schema) as writer:
                writer.write_table(table)
            digest.update(sink.getvalue())
        return digest.hexdigest()
