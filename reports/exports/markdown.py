"""Tables for a README or a pull request."""

import re
from collections.abc import Iterable

from reports.exports.table import Entry, Listing

# An underscore inside a word is no emphasis, and `wide_deep` reads better unescaped.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")


def markdown(tables: Iterable[Listing]) -> str:
    return "\n".join(map(_table, tables))


def escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))


def _table(table: Listing) -> str:
    rows = [
        map(escaped, table.headers),
        ["--:" if numeric else ":--" for numeric in table.numeric],
        *(map(_entry, row) for row in table.rows),
    ]
    return "\n".join([escaped(table.caption), "", *(f"| {' | '.join(row)} |" for row in rows), ""])


def _entry(entry: Entry) -> str:
    return f"**{escaped(entry.text)}**" if entry.strong else escaped(entry.text)
