"""A table of formatted text. It has forms in HTML, LaTeX and Markdown."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from reports.wording import phrases


@dataclass(frozen=True)
class Entry:
    text: str
    number: float | None = None  # the value that the page sorts by
    strong: bool = False
    note: str = ""  # a second line in the page, and a last column in an exported table
    trials: tuple[int, ...] = ()  # those that the text lists; the page links to each


@dataclass(frozen=True)
class Listing:
    name: str
    caption: str
    headers: list[str]  # the first column names each row
    rows: list[list[Entry]]
    order: str = ""  # a sentence before the caption, which the page rewrites when it sorts

    @property
    def numeric(self) -> list[bool]:
        """Which columns hold numbers, and so are aligned right."""
        return [
            any(row[column].number is not None for row in self.rows)
            for column in range(len(self.headers))
        ]

    def with_notes_as_column(self) -> "Listing":
        notes = ["; ".join(entry.note for entry in row if entry.note) for row in self.rows]
        if not any(notes):
            return self
        rows = [
            [*row, Entry(n or phrases.MISSING)] for row, n in zip(self.rows, notes, strict=True)
        ]
        return replace(self, headers=[*self.headers, "Settings"], rows=rows)


class Piece(NamedTuple):
    """Of an exported table's text. By its role, the page keeps it in step with a sorted table."""

    text: str
    role: str = ""  # "order"; or "rows N", which one piece has for each row, in the rows' order


def order_of(table: Listing, escaped: Callable[[str], str]) -> Piece:
    return Piece(table.order and escaped(table.order) + " ", "order")


def joined(pieces: Iterable[Piece]) -> str:
    return "".join(piece.text for piece in pieces)


def figure(value: float | None, written: Callable[[float], str] = phrases.score) -> Entry:
    return Entry(phrases.MISSING if value is None else written(value), value)


def listing(
    name: str, caption: str, records: Iterable[Mapping[str, Entry]], order: str = ""
) -> Listing:
    """Builds a table from rows of header -> entry, and drops the columns that are empty."""
    rows, blank = list(records), Entry(phrases.MISSING)
    headers = [
        header
        for header in dict.fromkeys(header for row in rows for header in row)
        if any(row.get(header, blank).text != phrases.MISSING for row in rows)
    ]
    return Listing(
        name, caption, headers, [[row.get(h, blank) for h in headers] for row in rows], order
    )
