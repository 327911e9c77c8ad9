"""A delimited file's separator and quotes, from DuckDB's sniffer."""

import csv
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import duckdb

from data.limits import MAX_LINE_BYTES
from data.options import ReadingOptions
from data.reading.table import Layout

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
