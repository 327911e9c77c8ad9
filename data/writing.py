"""A table written in the format that its name asks for. The file is whole or absent."""

import csv
import io
import os
from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from data.cells.text import ITEM_MARK, as_text, to_numpy
from data.errors import CellError, DataError
from data.files import COMPRESSIONS
from data.reading.formats import PARQUET_SUFFIXES, format_suffix

_SEPARATORS = {".csv": ",", ".txt": ",", ".tsv": "\t"}


def write_table(path: Path, parts: Iterable[pa.Table]) -> int:
    """Returns the number of rows. There is at least one part, which may have no rows."""
    is_parquet = path.suffix.lower() in PARQUET_SUFFIXES
    if not is_parquet and format_suffix(path) not in _SEPARATORS:
        raise DataError(f"{path}: name the output .csv or .tsv (also with .gz), or .parquet.")
    # The suffix comes last, since it chooses the format.
    partial = path.with_name(f".partial-{os.getpid()}-{path.name}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            rows = (_write_parquet if is_parquet else _write_text)(partial, parts)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise DataError(f"Could not write {path}: {error}.") from error
    return rows


def _write_parquet(path: Path, parts: Iterable[pa.Table]) -> int:
    remaining = iter(parts)
    first = next(remaining)
    with pyarrow.parquet.ParquetWriter(path, first.schema) as writer:
        writer.write_table(first)
        rows = len(first)
        for part in remaining:
            writer.write_table(part)
            rows += len(part)
    return rows


def _write_text(path: Path, parts: Iterable[pa.Table]) -> int:
    """Python's writer, because Arrow's puts quotes round every text."""
    rows = 0
    stream = pa.output_stream(path, compression=COMPRESSIONS.get(path.suffix.lower()))
    with io.TextIOWrapper(stream, encoding="utf-8", newline="") as text:
        writer = csv.writer(text, delimiter=_SEPARATORS[format_suffix(path)], lineterminator="\n")
        for number, part in enumerate(parts):
            if number == 0:
                writer.writerow(part.column_names)
            writer.writerows(zip(*(_texts(part, name) for name in part.column_names), strict=True))
            rows += len(part)
    return rows


def _texts(part: pa.Table, name: str) -> list[str]:
    values = part[name].combine_chunks()
    try:
        texts = as_text(values)
    except CellError:
        raise DataError(
            f"Column {name!r}, of type {values.type}, can't be written as text. "
            "Name the output .parquet."
        ) from None
    if pa.types.is_nested(values.type):
        texts = pc.replace_substring(texts, ITEM_MARK, "|")
    return list(to_numpy(texts))
