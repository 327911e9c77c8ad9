"""Writes scored rows as CSV, TSV or Parquet."""

import csv
import io
from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from data.atomic import replacing
from data.errors import DataError
from data.reading.cells import ITEM_MARK, as_text, to_numpy
from data.reading.files import COMPRESSIONS, FORMATS, format_suffix

_SEPARATORS = {".csv": ",", ".txt": ",", ".tsv": "\t"}


def write_table(path: Path, parts: Iterable[pa.Table]) -> int:
    """Writes the format that the suffix names, and returns the number of rows."""
    is_parquet = FORMATS.get(path.suffix.lower()) == "parquet"
    if not is_parquet and format_suffix(path) not in _SEPARATORS:
        raise DataError(f"{path}: name the output .csv or .tsv (also with .gz), or .parquet.")
    try:
        with replacing(path) as new:
            return (_write_parquet if is_parquet else _write_text)(new, parts)
    except OSError as error:
        raise DataError(f"Could not write {path}: {error}.") from error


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
    """Uses Python's CSV writer, because Arrow's puts quotes around every text."""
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
    if pa.types.is_struct(values.type):
        raise DataError(
            f"Column {name!r}, of type {values.type}, can't be written as text. "
            "Name the output .parquet."
        )
    texts = as_text(values)
    if pa.types.is_nested(values.type):
        texts = pc.replace_substring(texts, ITEM_MARK, "|")
    return list(to_numpy(texts))
