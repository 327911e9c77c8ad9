"""A table as it is read, whether in the page, in LaTeX or in Markdown."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from reports import wording


@dataclass(frozen=True)
class Entry:
    text: str
    number: float | None = None  # what it is sorted by
    strong: bool = False
    note: str = ""  # a second line, in the page only


@dataclass(frozen=True)
class Listing:
    name: str
    caption: str
    headers: list[str]
    rows: list[list[Entry]]

    @property
    def numeric(self) -> list[bool]:
        """Which columns are set flush right."""
        return [
            any(row[column].number is not None for row in self.rows)
            for column in range(len(self.headers))
        ]


def figure(value: float | None, written: Callable[[float], str] = wording.score) -> Entry:
    return Entry(wording.MISSING if value is None else written(value), value)


def table(name: str, caption: str, records: Iterable[Mapping[str, Entry]]) -> Listing:
    """A column for each header under which some record has something to say."""
    rows, blank = list(records), Entry(wording.MISSING)
    headers = [
        header
        for header in dict.fromkeys(header for row in rows for header in row)
        if any(row.get(header, blank).text != wording.MISSING for row in rows)
    ]
    return Listing(name, caption, headers, [[row.get(h, blank) for h in headers] for row in rows])
