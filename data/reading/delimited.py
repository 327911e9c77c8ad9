"""Reads CSV, TSV and similar files. Every cell is text, and a bad row is named by its line."""

import csv
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from data.cells import (
    ASK_FOR_DECIMAL_MARK,
    TEXT,
    characters,
    decimal_mark,
    to_numpy,
    unclear_point,
)
from data.errors import MAX_LINE_BYTES, DataError, quoted
from data.options import ReadingOptions
from data.reading.streams import TextFile
from data.reading.table import Layout, RowBlock, TableReader, no_such_column, positions

HEADER_WITHIN = 50


@dataclass(frozen=True)
class Dialect:
    separator: str
    quote: str | None = '"'
    escape: str | None = None

    def reader(self, lines: Iterable[str], strict: bool = False) -> Any:
        return csv.reader(
            lines,
            delimiter=self.separator,
            quotechar=self.quote,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            escapechar=self.escape,
            strict=strict,
        )


def sniff(lines: list[str], options: ReadingOptions, layout: Layout, is_tsv: bool) -> Dialect:
    """The first guess under which a row names a wanted column; without a header, the first."""
    lines = [line for line in lines if line.strip()]
    names = [name for name in layout.wanted if not name.isdigit()]
    guesses = []
    for guess in _guesses(lines, options, is_tsv):
        guesses.append(guess)
        rows = guess.reader(lines[:HEADER_WITHIN])
        with suppress(csv.Error):  # the reader will name the line
            if not names or any(layout.count_in(names, row) for row in rows):
                return guess
    return guesses[0]


def _guesses(lines: list[str], options: ReadingOptions, is_tsv: bool) -> Iterator[Dialect]:
    given = options.separator
    quote = '"' if options.quotes else None  # quotes may first appear below the sample
    # A ragged row misleads the strict sniffer, and a title above the header the lenient one.
    attempts = [(given, True), (given, False)]
    if is_tsv and given is None:
        attempts.insert(0, ("\t", True))
    for attempt in attempts:
        width, separator, sniffed_quote, escape = _ask_duckdb(lines, *attempt)
        if width > 1:
            backslash = "\\" if quote and escape == "\\" else None
            yield Dialect(separator, quote, backslash)
            if quote and sniffed_quote == "'":  # more often they are apostrophes
                yield Dialect(separator, "'", backslash)
    yield Dialect(given or ",", quote)  # if nothing fits, the reader finds the line to blame


def _ask_duckdb(
    lines: list[str], separator: str | None, lenient: bool
) -> tuple[int, str, str, str]:
    """The sniffer gets a copy of the first lines: it would take a file's name for a glob."""
    query = (
        "SELECT len(Columns), Delimiter, Quote, Escape FROM sniff_csv($path, "
        "ignore_errors = $lenient, all_varchar = true, comment = '', max_line_size = $size, "
        "buffer_size = $size * 2" + (", delim = $delim)" if separator else ")")
    )
    with tempfile.TemporaryDirectory() as folder, _database().cursor() as db:
        sample = Path(folder) / "sample.csv"
        sample.write_text("".join(lines), encoding="utf-8")
        settings = {"path": str(sample), "lenient": lenient, "size": 2 * MAX_LINE_BYTES}
        if separator:
            settings["delim"] = separator
        try:
            return db.execute(query, settings).fetchall()[0]
        except duckdb.InvalidInputException:
            return 0, "", "", ""


@cache
def _database() -> duckdb.DuckDBPyConnection:
    """Opening one takes longer than sniffing, and a folder may hold thousands of files."""
    return duckdb.connect(config={"threads": 1})


_SAMPLE_LINES = 2_000
_SAMPLE_CHARACTERS = 1 << 19
Record = tuple[int, int, list[str]]  # first line, last line, cells

csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_LINE_BYTES))


class DelimitedReader(TableReader):
    def __init__(self, file: TextFile, options: ReadingOptions, layout: Layout) -> None:
        self.name, self._file = file.name, file
        lines = _first_lines(file)
        if not any(line.strip() for line in lines):
            raise file.empty()
        self._dialect = sniff(lines, options, layout, ".tsv" in file.path.suffixes)
        self._skipped_lines = 0
        sample = []
        for record in self._records():
            sample.append(record)
            if record[1] >= len(lines):
                break
        if not sample:
            raise file.empty()
        self._find_header(sample, layout)
        self.use_decimal_mark(options.decimal, layout)
        self._decimal = self._decimal or self._find_decimal_mark(sample)

    def _find_header(self, sample: list[Record], layout: Layout) -> None:
        """The header is the row that names the wanted columns; titles may stand above it."""
        width = Counter(len(cells) for _, _, cells in sample).most_common(1)[0][0]
        names = [name for name in layout.wanted if not (name.isdigit() and int(name) <= width)]

        def fit(record: Record) -> tuple[int, bool]:
            cells = [cell.strip() for cell in record[2]]
            return layout.count_in(names, cells), 2 * sum(map(bool, cells)) > width

        header = max(sample[:HEADER_WITHIN], key=fit)
        numbered = width > 2 and sample[0][2] == positions(width)  # as pandas saves no names
        if not fit(header)[0] and not numbered:
            known = {len(names): names for names in reversed(layout.headerless)}
            if not any(cells[-1].strip() for _, _, cells in sample) and width - 1 in known:
                known.setdefault(width, [*known[width - 1], ""])  # each line ends in a separator
            if width not in known and names:
                raise self._nameless(names[0], header[2], list(known))
            self.has_header = False
            self._set_columns(known.get(width, positions(width)))
            return
        self._skipped_lines = header[1]
        self._set_columns(header[2])
        if numbered:
            self.columns = next((n for n in layout.headerless if len(n) == width), self.columns)

    def _nameless(self, wanted: str, cells: list[str], known_widths: list[int]) -> DataError:
        without_header = (
            f"it needs {' or '.join(map(str, sorted(known_widths)))} columns, not {len(cells)}"
            if known_widths
            else "name columns by position, from 0"
        )
        problem = no_such_column(wanted, [cell.strip() for cell in cells], self.name)
        return DataError(f"{problem} If the file has no header, {without_header}.")

    def _find_decimal_mark(self, sample: list[Record]) -> str | None:
        rows = [
            (line, cells)
            for line, _, cells in sample
            if line > self._skipped_lines and len(cells) == len(self.columns)
        ]
        columns = {
            position: pa.array(column, TEXT)
            for position, column in enumerate(zip(*(cells for _, cells in rows), strict=True))
            if position not in self._lists
        }
        if mark := decimal_mark(columns.values()):
            return mark
        for position, column in columns.items():
            if (index := unclear_point(column)) is not None:
                raise DataError(
                    f"{self.name}, line {rows[index][0]}, column {self.columns[position]!r}: "
                    f"{quoted(column[index].as_py())} {ASK_FOR_DECIMAL_MARK}."
                )
        return None

    def place(self, row: int) -> str:
        return f"line {next(islice(self._records(), row, None))[0]}"

    def batches(self) -> Iterator[RowBlock]:
        if next(self._records(), None) is None:
            return
        rows, quotes_checked = 0, False
        try:
            with self._file.open() as (stream, file):
                size = self._file.path.stat().st_size
                for parsed in self._parser(stream):
                    cells = _without_empty_rows(parsed.columns)
                    self._check_lengths(cells, rows)
                    # A line break in a cell is either meant, or a stray quote has swallowed rows.
                    if not quotes_checked and any(b"\n" in characters(cell) for cell in cells):
                        self._check_rows(strict=True)
                        quotes_checked = True
                    if len(cells[0]):
                        yield RowBlock(cells, 1.0 if file.closed else file.tell() / size)
                    rows += len(cells[0])
        except (pa.ArrowInvalid, UnicodeError) as error:
            self._check_rows(strict=False)
            self._check_rows(strict=True)
            raise DataError(f"{self.name} can't be read as a table: {error}") from error

    def _parser(self, stream: pa.NativeFile) -> pyarrow.csv.CSVStreamingReader:
        names, dialect = positions(len(self.columns)), self._dialect

        def on_ragged_row(row: pyarrow.csv.InvalidRow) -> str:
            return "error" if row.text.replace(dialect.separator, "").strip() else "skip"

        return pyarrow.csv.open_csv(
            stream,
            pyarrow.csv.ReadOptions(
                column_names=names,
                skip_rows=self._skipped_lines,
                block_size=2 * MAX_LINE_BYTES,
                use_threads=False,
                encoding="utf8" if self._file.is_utf8 else self._file.encoding,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=dialect.separator,
                quote_char=dialect.quote or False,
                escape_char=dialect.escape or False,
                newlines_in_values=dialect.quote is not None,
                invalid_row_handler=on_ragged_row,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )

    def _records(self, strict: bool = False) -> Iterator[Record]:
        """The rows with their line numbers, which Arrow's far faster parser doesn't keep."""
        reader = self._dialect.reader(self._file.lines(), strict)
        first = 1
        try:
            for cells in reader:
                if first > self._skipped_lines and any(map(str.strip, cells)):
                    yield first, reader.line_num, cells
                first = reader.line_num + 1
        except csv.Error as error:
            raise DataError(
                f"{self.name}, line {first}: a quotation mark is not closed ({error}). Close it, "
                "or set `data.quotes: false` if quotation marks are plain text in this file."
            ) from None

    def _check_rows(self, strict: bool) -> None:
        for first, last, cells in self._records(strict):
            if len(cells) != len(self.columns):
                advice = (
                    "Close the quotation mark that opens there, or set `data.quotes: false`."
                    if last > first or cells[-1].endswith("\n")
                    else "Correct or remove the line; if it is the last, the file may be truncated."
                )
                raise DataError(
                    f"{self.name}, line {first}: the row has {len(cells)} columns, not "
                    f"{len(self.columns)} (separator {self._dialect.separator!r}). {advice}"
                )

    def _check_lengths(self, cells: list[pa.Array], rows_before: int) -> None:
        lengths = sum(to_numpy(pc.binary_length(column)) for column in cells) + len(cells) - 1
        if np.any(too_long := lengths > MAX_LINE_BYTES):
            raise self._file.too_long(self.place(rows_before + int(np.argmax(too_long))))


def _first_lines(file: TextFile) -> list[str]:
    lines, size = [], 0
    for line in islice(file.lines(), _SAMPLE_LINES):
        lines.append(line)
        size += len(line)
        if size > _SAMPLE_CHARACTERS and len(lines) > HEADER_WITHIN:
            break
    return lines


def _without_empty_rows(cells: list[pa.Array]) -> list[pa.Array]:
    """Spreadsheets save an empty row as bare separators."""
    empty = np.ones(len(cells[0]), bool)
    for column in cells:
        empty &= to_numpy(pc.binary_length(pc.utf8_trim_whitespace(column))) == 0
        if not empty.any():
            return cells
    return [column.filter(~empty) for column in cells]
