"""Reads tables whose columns have types: Parquet files and DataFrames."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from data.errors import DataError, EmptyFileError
from data.reading.cells import TEXT
from data.reading.table import Cells, TableReader

if TYPE_CHECKING:
    import pandas as pd

_BLOCK_ROWS = 1 << 15
Input = Callable[[Cells], pa.Array]
Rows: TypeAlias = "pd.DataFrame | Sequence[Mapping[str, Any]] | Mapping[str, Any]"


def _flattened(inputs: dict[str, Input], kinds: list[pa.DataType]) -> dict[str, Input]:
    """Replaces each struct by its members, which are named like `geo.city`."""
    flat = {}
    for (name, column), kind in zip(inputs.items(), kinds, strict=True):
        if not pa.types.is_struct(kind):
            flat[name] = column
            continue
        for number, member in enumerate(kind):
            part = partial(lambda struct, n, cells: struct(cells).flatten()[n], column, number)
            flat |= _flattened({f"{name}.{member.name}": part}, [member.type])
    return flat


class ParquetReader(TableReader):
    format = "parquet"

    def __init__(self, path: Path, name: str, decimal: str | None) -> None:
        self.name, self._path, self.decimal = name, path, decimal
        if not path.stat().st_size:
            raise EmptyFileError(name)
        try:
            with self._open() as file:
                schema = file.schema_arrow
        except (pa.ArrowException, OSError) as error:
            raise self._damaged(error) from error
        fields = [field for field in schema if not field.name.startswith("__index_level_")]
        self._stored = [field.name for field in fields]
        self._set_columns(self._stored)
        self.inputs = _flattened(self.inputs, [field.type for field in fields])

    def _open(self) -> pyarrow.parquet.ParquetFile:
        # As nanoseconds, Spark's and Hive's INT96 times would overflow at a year such as 9999.
        return pyarrow.parquet.ParquetFile(
            self._path, pre_buffer=False, coerce_int96_timestamp_unit="us"
        )

    def blocks(self) -> Iterator[tuple[Cells, float]]:
        rows = 0
        try:
            with self._open() as file:
                for batch in file.iter_batches(_BLOCK_ROWS, use_threads=False):
                    rows += len(batch)
                    yield batch.select(self._stored).columns, rows / file.metadata.num_rows
        except (pa.ArrowException, OSError) as error:
            raise self._damaged(error) from error

    def place(self, row: int) -> str:
        return f"row {row + 1}"

    def _damaged(self, error: Exception) -> DataError:
        return DataError(f"{self.name} is truncated or no Parquet file ({error}). Export it again.")


class FrameReader(TableReader):
    name = "The DataFrame"

    def __init__(self, columns: "pd.DataFrame | Mapping[str, pd.Series[Any] | list[Any]]") -> None:
        self._set_columns([str(name) for name in columns])
        self.cells = [to_arrow(series) for _, series in columns.items()]
        self.inputs = _flattened(self.inputs, [column.type for column in self.cells])

    def blocks(self) -> Iterator[tuple[Cells, float]]:
        rows = len(self.cells[0])
        for start in range(0, rows, _BLOCK_ROWS):
            # Copies, because each scan of a slice's bytes would scan the whole column's.
            cells = [pa.concat_arrays([column.slice(start, _BLOCK_ROWS)]) for column in self.cells]
            yield cells, min(1.0, (start + _BLOCK_ROWS) / rows)

    def place(self, row: int) -> str:
        return f"position {row}"

    def digest(self) -> str:
        digest = hashlib.sha256()
        for name, column in zip(self.columns, self.cells, strict=True):  # one at a time, for memory
            table, sink = pa.table({name: column}), pa.BufferOutputStream()
            with pa.ipc.new_stream(sink, table.schema) as writer:
                writer.write_table(table)
            digest.update(sink.getvalue())
        return digest.hexdigest()


def as_frame(rows: object, columns_if_empty: list[str] | None = None) -> "pd.DataFrame":
    """Takes a DataFrame, a list of dicts with a row each, or a dict of columns."""
    import pandas as pd

    if isinstance(rows, pd.DataFrame):
        return rows
    if isinstance(rows, Mapping):
        rows = dict(rows)
        are_columns = all(
            isinstance(each, list | tuple | range) or getattr(each, "ndim", 0) == 1
            for each in rows.values()
        )
        if not are_columns or len(set(map(len, rows.values()))) != 1:
            raise DataError(
                "A dict must map each column's name to a list of its values, all of one length. "
                "To pass a single row, put its dict into a list."
            )
    elif not isinstance(rows, list | tuple) or not _are_mappings(rows):
        kind = f"{type(rows).__module__.partition('.')[0]}.{type(rows).__name__}"
        advice = " Convert it with its `to_pandas()`." if hasattr(rows, "to_pandas") else ""
        raise DataError(
            "The rows must be a pandas DataFrame, a list of dicts or a dict of columns, and this "
            f"{kind.removeprefix('builtins.')} is none of them.{advice}"
        )
    else:
        names = dict.fromkeys(chain.from_iterable(rows) if rows else columns_if_empty or ())
        rows = {name: [row.get(name) for row in rows] for name in names}
    return pd.DataFrame({name: _column(cells) for name, cells in rows.items()}, copy=False)


def _are_mappings(rows: Sequence[object]) -> bool:
    return all(issubclass(kind, Mapping) for kind in set(map(type, rows)))


def _column(cells: Any) -> Any:
    """Left to itself, pandas makes floats of whole numbers beside a gap, and so rounds long ids."""
    import pandas as pd

    if not isinstance(cells, list | tuple):  # an array has its type
        return cells
    objects = np.fromiter(cells, object, len(cells))
    return objects if not cells or pd.isna(objects).any() else list(cells)


def to_arrow(series: "pd.Series[Any] | list[Any]") -> pa.Array:
    if isinstance(series, list):  # of JSON's values, for which pandas would only take time
        try:
            return pa.array(series, from_pandas=True)
        except (pa.ArrowException, OverflowError):
            return to_arrow(as_frame({"": series})[""])
    if series.dtype == object:  # pandas holds a Parquet map as a list of pairs
        first = next((cell[0] for cell in series[:1000] if isinstance(cell, list) and cell), None)
        if isinstance(first, tuple):
            series = series.map(
                lambda pairs: pairs and [f"{k}={v}" for k, v in pairs], na_action="ignore"
            )
    try:
        # Arrow converts the array inside a Series several times faster than the Series.
        if isinstance(series.dtype, np.dtype):
            values = pa.array(series.to_numpy(), from_pandas=True)
        else:
            values = pa.array(series.array if series.dtype.name == "str" else series)
    except (pa.ArrowException, OverflowError):  # mixed types, or integers beyond 64 bits
        values = pa.array(list(map(str, series)), TEXT, mask=series.isna().to_numpy())
    if isinstance(values, pa.ChunkedArray):
        return values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()
    return values
