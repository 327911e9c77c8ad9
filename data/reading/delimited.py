"""Reads CSV, TSV and MovieLens' `::` files. Every cell is text.

DuckDB finds the separator. Arrow splits the rows, since DuckDB's parser takes twice as long, and
either refuses irregular quotes or drops characters. Python's csv module, which knows line numbers,
reads only the header and the lines to name in errors.
"""

import csv
import re
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice, product
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from data.errors import MAX_LINE_BYTES, DataError, EmptyFileError, flag
from data.option_types import ReadingOptions
from data.reading.cells import PLAIN_NUMBER, holds_any, to_numpy
from data.reading.sql import query
from data.reading.streams import RAGGED_ADVICE, TextFile
from data.reading.table import Cells, Layout, NoHeaderError, TableReader, no_such_column

_HEADER_WITHIN, _SAMPLE_LINES, _SAMPLE_CHARACTERS = 50, 2_000, 1 << 19
_BLOCK_BYTES = 2 * MAX_LINE_BYTES
_ROW_NAMES = "(row name)"  # heads an index column, which is no feature
_DOUBLE_COLON = "\x1e"  # stands in for `::`, since the parsers take one character
_SNIFF = f"""SELECT len(Columns), Delimiter, Quote, Escape FROM sniff_csv($path, all_varchar = true,
    ignore_errors = $lenient, comment = '', max_line_size = {_BLOCK_BYTES}"""
_LIKELIEST_FIRST = "\t;,| "  # to part columns, in a file whose rows hold several of these
_BY_POSITION = "name columns by position, from 0"
_QUOTE_ADVICE = (
    "Close the quotation mark that opens there. If quotation marks are plain text in this file, "
    f"pass {flag('quotes', False)}."
)
Record = tuple[int, int, list[str]]  # a row's first line, its last line, and its cells

csv.field_size_limit(max(csv.field_size_limit(), _BLOCK_BYTES))


class DelimitedReader(TableReader):
    format = "csv"
    _skipped_lines = 0

    def __init__(self, file: TextFile, options: ReadingOptions, layout: Layout) -> None:
        self.name, self._file, self.decimal = file.name, file, options.decimal
        lines, size = [], 0
        for line in islice(file.lines(), _SAMPLE_LINES):
            lines.append(line)
            if (size := size + len(line)) > _SAMPLE_CHARACTERS and len(lines) > _HEADER_WITHIN:
                break
        self._choose_dialect([line for line in lines if line.strip()], options, layout)
        sample = list(self._records(lines))
        if not sample:
            raise EmptyFileError(self.name)
        self._find_header(sample, layout)
        if not (self.has_header or options.separator or layout.headerless):
            self._require_one_separator(sample)
        if self.separator != "::":
            self.sample_rows = sum(first > self._skipped_lines for first, _, _ in sample)

    def _choose_dialect(self, lines: list[str], options: ReadingOptions, layout: Layout) -> None:
        """Takes the first dialect in which a row names a wanted column, or else the first."""
        names = [name for name in layout.wanted if not name.isdigit()]
        tried = []
        for dialect in _dialects(lines, options, self._file.path.suffixes):
            tried.append(dialect)
            self.separator, self._quote, self._escape = dialect
            with suppress(DataError):
                rows = [cells for _, _, cells in self._records(lines[:_HEADER_WITHIN])]
                if not names or any(layout.find(name, row) for row in rows for name in names):
                    return
        self.separator, self._quote, self._escape = tried[0]

    def _find_header(self, sample: list[Record], layout: Layout) -> None:
        """Takes the row that names the most wanted columns. Titles may stand above it."""
        width = Counter(len(cells) for _, _, cells in sample).most_common(1)[0][0]
        names = [name for name in layout.wanted if not (name.isdigit() and int(name) <= width)]

        def fit(record: Record) -> tuple[int, bool]:
            found = sum(layout.find(name, record[2]) is not None for name in names)
            return found, 2 * sum(bool(cell.strip()) for cell in record[2]) > width

        _, line, header = best = max(sample[:_HEADER_WITHIN], key=fit)
        found, rows = fit(best)[0], [cells for first, _, cells in sample if first > line]
        positions = [str(position) for position in range(width)]
        # `known` holds the usual names of a file of this width, as for Criteo.
        known = next((each for each in layout.headerless if len(each) == width), None)
        if shorter := next((each for each in layout.headerless if len(each) == width - 1), None):
            known = known or _widened(shorter, rows, layout.fixed_order)
        numbered = width > 2 and sample[0][2] in (positions, ["", *positions[:-1]])  # by pandas
        all_names = not any(re.fullmatch(f"({PLAIN_NUMBER})?", c.strip()) for c in header[1:])
        # Criteo's and Avazu's columns may come in their usual order under other names.
        renamed = known and layout.fixed_order and all_names and found < len(names)
        self.has_header = bool(found or numbered or renamed)
        if not self.has_header and names and not known:
            widths = " or ".join(map(str, sorted(map(len, layout.headerless))))
            advice = f"it needs {widths} columns, not {width}" if widths else _BY_POSITION
            problem = no_such_column(names[0], [cell.strip() for cell in header], self.name)
            raise NoHeaderError(f"{problem} If the file has no header, {advice}.")
        if {len(cells) for cells in rows} == {len(header) + 1}:  # R gives row names no heading
            has_index = len({cells[0] for cells in rows}) == len(rows)
            header = _widened(header, rows, has_index) or header
        if numbered or not self.has_header:
            header = known or (
                [_ROW_NAMES, *header[1:]] if numbered and not header[0] else positions
            )
        elif known and renamed and _same_order(header, known, layout):
            header = known
        self._skipped_lines = line if self.has_header else 0
        self._set_columns(header)
        self.inputs.pop(_ROW_NAMES, None)

    def _require_one_separator(self, sample: list[Record]) -> None:
        """Without a header, lists of one length look like columns, and so do decimal commas."""
        rows = [str(self.separator).join(cells) for _, _, cells in sample]
        for rival in _LIKELIEST_FIRST.partition(str(self.separator))[0]:
            counts = {row.count(rival) for row in rows}
            if self.separator in tuple(_LIKELIEST_FIRST) and len(counts) == 1 and counts != {0}:
                raise DataError(
                    f"{self.name} has no header, and its rows can be split in two ways. Give the "
                    f"separator: {flag('separator', rival)} or {flag('separator', self.separator)}."
                )

    def place(self, row: int) -> str:
        records = self._records(self._file.lines(), self._skipped_lines)
        return f"line {next(islice(records, row, None))[0]}"

    def blocks(self) -> Iterator[tuple[Cells, float]]:
        if next(self._records(self._file.lines(), self._skipped_lines), None) is None:
            return
        is_checked = False
        try:
            for cells, done in self._parsed():
                lengths = sum(to_numpy(pc.binary_length(column)) for column in cells)
                # A line break in a cell is either meant, or a stray quote has swallowed rows.
                has_breaks = any(holds_any(column, b"\n") for column in cells)
                if not is_checked and (has_breaks or np.any(lengths > MAX_LINE_BYTES - len(cells))):
                    self._check_rows(strict=has_breaks)
                    is_checked = has_breaks
                if len((cells := _without_empty_rows(cells))[0]):
                    yield cells, done
        except (pa.ArrowInvalid, UnicodeError) as error:
            self._check_rows(strict=False)
            self._check_rows(strict=True)
            raise DataError(f"{self.name} can't be read as a table: {error}") from error

    def _parsed(self) -> Iterator[tuple[Cells, float]]:
        names = [str(position) for position in range(len(self.columns))]
        separator = str(self.separator).replace("::", _DOUBLE_COLON)
        parsing = pyarrow.csv.ParseOptions(
            delimiter=separator,
            quote_char=self._quote or False,
            escape_char=self._escape or False,
            newlines_in_values=self._quote is not None,
            invalid_row_handler=lambda row: (
                "error" if row.text.replace(separator, "").strip() else "skip"
            ),
        )
        as_text = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()))
        reading = pyarrow.csv.ReadOptions(
            column_names=names, use_threads=False, block_size=_BLOCK_BYTES
        )
        if separator == _DOUBLE_COLON:
            for text, done in self._file.blocks(self._skipped_lines):
                stream = pa.BufferReader(text.replace("::", separator).encode())
                for batch in pyarrow.csv.open_csv(stream, reading, parsing, as_text):
                    yield batch.columns, done
            return
        reading.skip_rows = self._skipped_lines
        reading.encoding = self._file.codec.replace("utf-8-sig", "utf8")
        with self._file.open() as (stream, done_so_far):
            for batch in pyarrow.csv.open_csv(stream, reading, parsing, as_text):
                yield batch.columns, done_so_far()

    def _check_rows(self, strict: bool) -> None:
        for first, last, cells in self._records(self._file.lines(), self._skipped_lines, strict):
            if len(cells) != len(self.columns):
                raise DataError(
                    f"{self.name}, line {first}: the row has {len(cells)} columns, not "
                    f"{len(self.columns)} (separator {self.separator!r}). "
                    + (_QUOTE_ADVICE if last > first or "\n" in cells[-1] else RAGGED_ADVICE)
                )

    def _records(
        self, lines: Iterable[str], skipped_lines: int = 0, strict: bool = False
    ) -> Iterator[Record]:
        if (separator := self.separator) == "::":
            lines, separator = (line.replace("::", _DOUBLE_COLON) for line in lines), _DOUBLE_COLON
        quoting: Any = {"quotechar": self._quote, "escapechar": self._escape, "strict": strict}
        reader, first = csv.reader(lines, delimiter=str(separator), **quoting), 1
        try:
            for cells in reader:
                if first > skipped_lines and any(map(str.strip, cells)):
                    yield first, reader.line_num, cells
                first = reader.line_num + 1
        except csv.Error as error:
            raise DataError(f"{self.name}, line {first}: {error}. {_QUOTE_ADVICE}") from None


def _widened(names: list[str], rows: list[list[str]], has_index: bool) -> list[str] | None:
    """Adds a name for an empty last column, or else for an index in the first column."""
    if not any(cells[-1].strip() for cells in rows):
        return [*names, ""]
    return [_ROW_NAMES, *names] if has_index else None


def _same_order(header: list[str], names: list[str], layout: Layout) -> bool:
    """Whether a header of other names can stand for `names`: its label and id are in place."""
    pairs = zip(header, names, strict=False)
    return not any(
        layout.find(anchor, [cell]) and not layout.find(anchor, [name]) and name != _ROW_NAMES
        for (cell, name), anchor in product(pairs, ("label", "id", "hour"))
    )


def _dialects(
    lines: list[str], options: ReadingOptions, suffixes: list[str]
) -> Iterator[tuple[str, str | None, str | None]]:
    """Yields the separator, quote and escape that a file may have, the likeliest first."""
    given, quote = options.separator, '"' if options.quotes else None
    if given == "::" or (".dat" in suffixes and "::" in "".join(lines[:1])):
        yield "::", None, None
        return
    # A ragged row misleads the strict sniffer, and a title above the header the lenient one.
    attempts = [("\t", True)] * (".tsv" in suffixes and not given) + [(given, True), (given, False)]
    for separator, lenient in attempts:
        with tempfile.TemporaryDirectory() as scratch, suppress(duckdb.InvalidInputException):
            sample = Path(scratch, "sample")  # DuckDB takes only a path
            sample.write_bytes("".join(lines).encode())
            sql, chosen = (", delim = $delim)", {"delim": separator}) if separator else (")", {})
            found = query(_SNIFF + sql, None, path=str(sample), lenient=lenient, **chosen)
            width, sniffed, sniffed_quote, escape = (column[0].as_py() for column in found)
            backslash = "\\" if quote and escape == "\\" else None
            if width > 1:
                yield sniffed, quote, backslash  # quotes may first appear below the sample
                if quote and sniffed_quote == "'":  # more often these are apostrophes
                    yield sniffed, "'", backslash
    for separator in given or ",;\t| ":  # a header that is one name short misleads both
        yield separator, quote, None


def _without_empty_rows(cells: Cells) -> Cells:
    """Drops rows of bare separators, which is how spreadsheets save an empty row."""
    empty = np.ones(len(cells[0]), bool)
    for column in cells:
        empty &= to_numpy(pc.binary_length(pc.utf8_trim_whitespace(column))) == 0
        if not empty.any():
            return cells
    return [column.filter(~empty) for column in cells]
