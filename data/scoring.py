"""Scores a file: writes its rows with their probabilities, all of them or only the best."""

import csv
import io
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet
from numpy.typing import NDArray

from data.atomic import replacing
from data.cells import ITEM_MARK, TEXT, as_text, clean, to_numpy
from data.encoder import Encoded, Encoder
from data.errors import CellError, DataError
from data.files import COMPRESSIONS, expand
from data.options import ReadingOptions, known_encoding
from data.progress import Progress, silent
from data.reading import PARQUET_SUFFIXES, TELLING_SUFFIXES, format_suffix, open_table
from data.reading.table import RowBlock, TableReader

PROBABILITY = "probability"
Score = Callable[[NDArray[np.int64], NDArray[np.float32]], NDArray[Any]]
_FEWEST_ROWS_TO_RANK = 1 << 16


def score_file(
    encoder: Encoder,
    input: Path,
    output: Path,
    score: Score,
    *,
    top: int | None = None,
    per: str | None = None,
    encoding: str | None = None,
    progress: Progress | None = None,
) -> int:
    """Write the rows of a file, folder or glob with `score(ids, values)`; returns their number.

    With `top`, only the best rows are kept: of all, or of each value of the column `per`. They
    come best first, and the groups in the order in which they first appear.
    """
    if top is None and per is not None:
        raise DataError("`per` needs `top`, the number of rows to keep for each.")
    if top is not None and top < 1:
        raise DataError(f"`top` must be at least 1, not {top}.")
    tables = _open_tables(encoder, input, output, encoding)
    parts = _scored(encoder, tables, score, progress or silent)
    if top is not None:
        key = (
            None if per is None else encoder.layout.require(per, tables[0].columns, tables[0].name)
        )
        parts = _best(parts, top, key)
    return write_table(output, parts)


def _open_tables(
    encoder: Encoder, input: Path, output: Path, encoding: str | None
) -> list[TableReader]:
    tables = []
    try:
        for path in expand(input.expanduser(), option="the input's path"):
            if output.exists() and output.samefile(path):
                raise DataError(f"{output} is also the input. Name another output.")
            tables.append(open_table(path, _reading(encoder, path, encoding), encoder.layout))
    except OSError as error:
        raise DataError(f"Could not read {input}: {error}.") from error
    for table in tables:
        for name in encoder.columns:
            encoder.layout.require(name, table.inputs, table.name)
        if PROBABILITY in table.columns:
            raise DataError(f"{table.name} has a column {PROBABILITY!r} already. Rename it.")
        if table.columns != tables[0].columns:
            raise DataError(
                f"{table.name} has other columns than {tables[0].name}. Score them one at a time."
            )
    return tables


def _reading(encoder: Encoder, path: Path, encoding: str | None) -> ReadingOptions:
    """Returns training's reading options, unless the caller or the file's suffix overrides one."""
    reading = encoder.reading
    if format_suffix(path) in TELLING_SUFFIXES:
        reading = reading.model_copy(update={"format": None})
    if encoding is None:
        return reading
    try:
        return reading.model_copy(update={"encoding": known_encoding(encoding)})
    except ValueError as error:
        raise DataError(f"The encoding {encoding!r} {error}.") from None


def _scored(
    encoder: Encoder, tables: list[TableReader], score: Score, progress: Progress
) -> Iterator[pa.Table]:
    schema = None
    for number, table in enumerate(tables):
        rows = 0
        for batch in table.batches():
            probabilities = score(*_encoded(encoder, table, batch, rows))
            part = pa.table([*batch.cells, probabilities], [*table.columns, PROBABILITY])
            schema = schema or part.schema
            try:
                part = part.cast(schema)
            except pa.ArrowException as error:
                raise DataError(
                    f"{table.name} has other column types than {tables[0].name} ({error}). "
                    "Score them one at a time."
                ) from None
            yield part
            rows += len(batch)
            progress("Scoring", (number + batch.done) / len(tables))
    if schema is None:
        columns = [(name, TEXT) for name in tables[0].columns]
        yield pa.schema([*columns, (PROBABILITY, pa.float32())]).empty_table()


def _encoded(encoder: Encoder, table: TableReader, batch: RowBlock, rows_before: int) -> Encoded:
    return encoder.encode_columns(
        table.inputs,
        lambda position: table.input(batch, position),
        table.name,
        lambda row: table.place(rows_before + row),
    )


def _best(parts: Iterable[pa.Table], top: int, key: int | None) -> Iterator[pa.Table]:
    """Keeps the best rows, and holds at most about twice as many in memory."""
    held: list[pa.Table] = []
    rows, limit = 0, _FEWEST_ROWS_TO_RANK
    for part in parts:
        held.append(part)
        rows += len(part)
        if rows > limit:
            held = [_ranked(pa.concat_tables(held), top, key)]
            rows = len(held[0])
            limit = max(limit, 2 * rows)
    yield _ranked(pa.concat_tables(held), top, key)


def _ranked(rows: pa.Table, top: int, key: int | None) -> pa.Table:
    groups = np.zeros(len(rows), np.int32)
    if key is not None:
        try:
            groups = to_numpy(clean(rows.column(key).combine_chunks()).dictionary_encode().indices)
        except CellError as error:
            raise DataError(f"Column {rows.column_names[key]!r}: {error.problem}.") from None
    return rows.take(best_rows(rows[PROBABILITY].to_numpy(), groups, top))


def best_rows(scores: NDArray[Any], groups: NDArray[np.integer], top: int) -> NDArray[np.intp]:
    """The positions of each group's best rows, by group; of equal rows the earlier wins."""
    order = np.lexsort((-scores, groups))
    ordered_groups = groups[order]
    ranks = np.arange(len(order)) - np.searchsorted(ordered_groups, ordered_groups)
    return order[ranks < top]


_SEPARATORS = {".csv": ",", ".txt": ",", ".tsv": "\t"}


def write_table(path: Path, parts: Iterable[pa.Table]) -> int:
    """Writes the format that the suffix names, and returns the number of rows."""
    is_parquet = path.suffix.lower() in PARQUET_SUFFIXES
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
