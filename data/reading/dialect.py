"""A delimited file's separator and quotes, from DuckDB's sniffer."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import duckdb

from data.limits import MAX_LINE_BYTES
from data.options import ReadingOptions


@dataclass(frozen=True)
class Dialect:
    separator: str
    quote: str | None = '"'
    escape: str | None = None


def sniff(lines: list[str], options: ReadingOptions) -> Dialect:
    """The sniffer gets a copy of the first lines: it would take a file's name for a glob."""
    settings: dict[str, object] = {"delim": options.separator} if options.separator else {}
    with tempfile.TemporaryDirectory() as folder, duckdb.connect(config={"threads": 1}) as db:
        sample = Path(folder) / "sample.csv"
        sample.write_text("".join(line for line in lines if line.strip()), encoding="utf-8")
        # A ragged row must not sway it: the reader will name that row.
        query = (
            "SELECT Delimiter, Quote, Escape FROM sniff_csv($path, ignore_errors = true, "
            "all_varchar = true, comment = '', max_line_size = $size, buffer_size = $size * 2"
            + (", delim = $delim)" if settings else ")")
        )
        settings |= {"path": str(sample), "size": 2 * MAX_LINE_BYTES}
        try:
            separator, quote, escape = db.execute(query, settings).fetchall()[0]
        except duckdb.InvalidInputException:
            # No dialect fits. Reading it as plain CSV finds the line to blame.
            separator, quote, escape = options.separator or ",", '"', ""
    if not options.quotes:
        return Dialect(separator, quote=None)
    # Quotes may first appear below the sample.
    return Dialect(separator, "'" if quote == "'" else '"', "\\" if escape == "\\" else None)
