"""Tables as Markdown."""

import re
from collections.abc import Iterable, Iterator

from reports.exports.listing import Entry, Listing, Piece, joined, order_of

# Markdown leaves an underscore inside a word alone, so `wide_deep` is not escaped.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")


def markdown(tables: Iterable[Listing]) -> str:
    return joined(pieces(tables))


def escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))


def pieces(tables: Iterable[Listing]) -> Iterator[Piece]:
    for number, table in enumerate(each.with_notes_as_column() for each in tables):
        yield Piece("\n" * bool(number))
        yield order_of(table, escaped)
        yield Piece(f"{escaped(table.caption)}\n\n{_row(map(escaped, table.headers))}")
        yield Piece(_row("--:" if numeric else ":--" for numeric in table.numeric))
        yield from (Piece(_row(map(_entry, row)), "rows 0") for row in table.rows)


def _row(texts: Iterable[str]) -> str:
    return f"| {' | '.join(texts)} |\n"


def _entry(entry: Entry) -> str:
    return f"**{escaped(entry.text)}**" if entry.strong else escaped(entry.text)
