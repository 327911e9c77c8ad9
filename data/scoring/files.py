"""Scores a file: writes its rows with their probabilities, all of them or only the best."""

import codecs
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, product
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from data.encoding.encoder import Encoder
from data.encoding.unknowns import UnknownTally
from data.errors import DataError
from data.option_types import ReadingOptions
from data.options import ScoringOptions, checked
from data.progress import Progress, silent
from data.reading import open_tables
from data.reading.cells import TEXT, clean, to_numpy
from data.reading.files import FORMATS, expand, format_suffix, partition_values
from data.reading.streams import TextFile
from data.reading.table import Blocks, Cells, Layout, TableReader
from data.s3.copies import copy_of
from data.s3.urls import is_url
from data.scoring.output import write_table

PROBABILITY = "probability"
Score = Callable[[NDArray[np.int64], NDArray[np.float32]], NDArray[Any]]
Scored = Iterator[tuple[TableReader, Cells, NDArray[Any]]]  # blocks, each with its scores
_FEWEST_ROWS_TO_RANK = 1 << 16


def score_file(
    encoder: Encoder,
    input: Path,
    output: Path,
    score: Score,
    *,
    top: int | None = None,
    per: str | None = None,
    progress: Progress | None = None,
    **notation: Any,
) -> int:
    """Writes the rows of a file, folder or glob with `score(ids, values)`, and counts them.

    With `top`, only the best rows are kept: of all, or of each value of the column `per`. They
    come best first, and the groups in the order in which they first appear. `notation` holds
    `ScoringOptions`, such as `decimal=","`.
    """
    given = checked(ScoringOptions, {k: v for k, v in notation.items() if v is not None})
    tables = [*open_input(encoder, input, given, [per] if per else [], output).values()]
    for table in tables:  # a mistake in the last file is found before the first is scored
        _require_same_columns(table, tables[0])
    scored = _scored(encoder, tables, given, score, progress or silent)
    return write_scored(scored, encoder.layout, output, top, per)


def write_scored(
    scored: Scored, layout: Layout, output: Path, top: int | None, per: str | None
) -> int:
    """`scored` must yield a block, if only an empty one."""
    if top is None and per is not None:
        raise DataError("`per` needs `top`, the number of rows to keep for each.")
    if top is not None and top < 1:
        raise DataError(f"`top` must be at least 1, not {top}.")
    block = next(scored)
    first = block[0]
    in_path = partition_values(Path(first.name))
    in_folders = [name for name in in_path if name in first.inputs and name not in first.columns]
    parts = _parts(chain([block], scored), first, in_folders)
    if top is not None:
        key = per and layout.require(per, first)
        if key and key not in first.columns + in_folders:
            raise DataError(f"`per` needs a whole column of {first.name}, and {key!r} is a part.")
        parts = _best(parts, top, key)
    return write_table(output, parts)


def _require_same_columns(table: TableReader, first: TableReader) -> None:
    if PROBABILITY in table.columns:
        raise DataError(f"{table.name} has a column {PROBABILITY!r} already. Rename it.")
    if table.columns != first.columns:
        raise DataError(
            f"{table.name} has other columns than {first.name}. Score them one at a time."
        )


def require_another_output(output: Path, inputs: list[Path]) -> None:
    written = copy_of(output) if is_url(output) else output
    if written.exists() and any(map(written.samefile, inputs)):
        raise DataError(f"{written} is also the input. Name another output.")


def open_input(
    encoder: Encoder,
    input: Path,
    given: ScoringOptions,
    further: list[str],
    output: Path | None = None,
) -> dict[Path, TableReader]:
    """Opens a file, folder or glob that has the encoder's columns, and may have `further` ones."""
    try:
        paths = expand(input.expanduser(), option="the input's path")
        if output:
            require_another_output(output, paths)
        return _open(paths, encoder, further, given)
    except OSError as error:
        raise DataError(f"Could not read {input}: {error}.") from error


def _open(
    paths: list[Path], encoder: Encoder, further: list[str], given: ScoringOptions
) -> dict[Path, TableReader]:
    """Opens the files as the caller says, else as they show, else as in training."""
    layout = replace(encoder.layout, wanted=encoder.log.in_files(encoder.columns + further))
    training = encoder.reading
    chosen = given.model_dump(include=given.model_fields_set & ReadingOptions.model_fields.keys())
    reading = training.model_copy(update={"decimal": None} | chosen)
    by_suffix = FORMATS.get(format_suffix(paths[0]))
    if by_suffix and not given.format:
        reading = reading.model_copy(update={"format": None})
    if "encoding" not in chosen and (reading.format or by_suffix) != "parquet":
        reading = reading.model_copy(update={"encoding": _encoding(paths, training.encoding)})

    def complete(options: ReadingOptions) -> dict[Path, TableReader]:
        tables = open_tables(paths, options, layout)
        tables = {path: encoder.shaped(table, given) for path, table in tables.items()}
        for table, name in product(tables.values(), encoder.columns):
            layout.require(name, table)
        return tables

    try:
        return complete(reading)
    except DataError:  # training's format or separator may not be this file's
        own = {"format": given.format, "separator": given.separator}
        if all(getattr(reading, key) == value for key, value in own.items()):
            raise
        return complete(reading.model_copy(update=own))


def _encoding(paths: list[Path], training: str) -> str:
    """Prefers UTF-8 to training's encoding, since text is hardly ever valid UTF-8 by accident."""
    for path in paths if codecs.lookup(training).name not in ("utf-8", "utf-8-sig") else ():
        try:
            deque(TextFile(path, str(path)).lines(), maxlen=0)
        except DataError:
            return training
    return "utf-8"


def with_blocks(
    tables: list[TableReader], progress: Progress
) -> Iterator[tuple[TableReader, Blocks]]:
    """Yields each table with a way to read its blocks, which reports the progress through all."""

    def blocks(number: int) -> Iterator[Cells]:
        for cells, done in tables[number].blocks():
            yield cells
            progress("Scoring", (number + done) / len(tables))

    return ((table, partial(blocks, number)) for number, table in enumerate(tables))


def _scored(
    encoder: Encoder,
    tables: list[TableReader],
    given: ScoringOptions,
    score: Score,
    progress: Progress,
) -> Scored:
    is_empty, tally = True, UnknownTally(encoder.encoders)
    for table, blocks in with_blocks(tables, progress):
        for cells, encoded in encoder.encode_table(table, blocks, given, tally):
            is_empty = False
            yield table, cells, score(*encoded)
    tally.warn()
    if is_empty:
        yield tables[0], [pa.array([], TEXT)] * len(tables[0].columns), np.empty(0, np.float32)


def _parts(scored: Scored, first: TableReader, in_folders: list[str]) -> Iterator[pa.Table]:
    names, schema = [*first.columns, *in_folders, PROBABILITY], None
    for table, cells, scores in scored:
        _require_same_columns(table, first)
        added = [table.inputs[name](cells) for name in in_folders]
        part = pa.table([*cells[: len(table.columns)], *added, scores], names)
        schema = schema or part.schema
        try:
            part = part.cast(schema)
        except pa.ArrowException as error:
            raise DataError(
                f"{table.name} has other column types than {first.name} ({error}). "
                "Score them one at a time."
            ) from None
        yield part


def _best(parts: Iterable[pa.Table], top: int, key: str | None) -> Iterator[pa.Table]:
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


def _ranked(rows: pa.Table, top: int, key: str | None) -> pa.Table:
    groups = None if key is None else rows[key].combine_chunks()
    return rows.take(best_rows(rows[PROBABILITY].to_numpy(), groups, top))


def best_rows(scores: NDArray[Any], keys: pa.Array | None, top: int) -> NDArray[np.intp]:
    """Returns the positions of the best rows for each key, or overall if `keys` is None.

    Keys are compared as categories, so 7 and "7" are one. Of two equal rows the earlier wins.
    """
    groups = np.zeros(len(scores), np.int32)
    if keys is not None:
        groups = to_numpy(clean(keys).dictionary_encode().indices)
    order = np.lexsort((-scores, groups))
    ordered_groups = groups[order]
    ranks = np.arange(len(order)) - np.searchsorted(ordered_groups, ordered_groups)
    return order[ranks < top]
