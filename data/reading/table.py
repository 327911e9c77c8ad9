"""What every file format offers, and how a column is found by its name."""

import difflib
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import pyarrow as pa

from data.cells import with_decimal_point
from data.errors import MAX_COLUMNS, DataError, quoted


@lru_cache(maxsize=2 * MAX_COLUMNS)
def folded(name: str) -> str:
    """`Site Id` and `site_id` are one name."""
    return "_".join(unicodedata.normalize("NFC", name).casefold().split())


def positions(count: int) -> list[str]:
    return [str(position) for position in range(count)]


def no_such_column(name: str, columns: Sequence[str], origin: str) -> str:
    near = difflib.get_close_matches(name, columns, n=1)
    listed = ", ".join(map(quoted, columns[:50])) + (", ..." if len(columns) > 50 else "")
    advice = f"Is it {near[0]!r}?" if near else "Add it, or check its name."
    return f"{origin} has no column {name!r}; it has {listed}. {advice}"


@dataclass(frozen=True)
class Layout:
    """What a reader may expect of a file."""

    wanted: list[str]  # the header is the row that names these
    aliases: dict[str, list[str]] = field(default_factory=dict)
    headerless: list[list[str]] = field(default_factory=list)  # names, by number of columns
    lists: list[str] = field(default_factory=list)  # columns in which 1,234 is no number

    def find(self, name: str, columns: Sequence[str]) -> int | None:
        """The position of a column, under an alias or in another letter case if need be."""
        if name in columns:
            return columns.index(name)
        present = [folded(column) for column in columns]
        return next((present.index(s) for s in self._spellings(name) if s in present), None)

    def count_in(self, names: Sequence[str], cells: Sequence[str]) -> int:
        """How many of these names a row holds."""
        present = set(map(folded, cells))
        return sum(not present.isdisjoint(self._spellings(name)) for name in names)

    def _spellings(self, name: str) -> Iterator[str]:
        return map(folded, (name, *self.aliases.get(name, ())))

    def require(self, name: str, columns: Sequence[str], origin: str) -> int:
        position = self.find(name, columns)
        if position is None:
            raise DataError(no_such_column(name, columns, origin))
        return position


@dataclass(frozen=True)
class RowBlock:
    cells: list[pa.Array]  # one array per column, as the file has them
    done: float  # the fraction of the table read so far

    def __len__(self) -> int:
        return len(self.cells[0])


class TableReader(ABC):
    name: str  # for messages
    columns: list[str]
    has_header = True
    _decimal: str | None = None
    _lists: Container[int | None] = ()

    @abstractmethod
    def batches(self) -> Iterator[RowBlock]:
        """All rows in order, but for empty ones."""

    @abstractmethod
    def place(self, row: int) -> str:
        """Where the row with this index is, such as "line 7". For messages: it may be slow."""

    @property
    def inputs(self) -> list[str]:
        """The columns that fields can be made from."""
        return self.columns

    def input(self, batch: RowBlock, position: int) -> pa.Array:
        """One of `inputs`, free of this file's own notation."""
        mark = None if position in self._lists else self._decimal
        return with_decimal_point(batch.cells[position], mark)

    def use_decimal_mark(self, mark: str | None, layout: Layout) -> None:
        self._decimal = mark
        self._lists = {layout.find(name, self.columns) for name in layout.lists}

    def _set_columns(self, header: Sequence[str]) -> None:
        if len(header) > MAX_COLUMNS:
            raise DataError(
                f"{self.name} has {len(header):,} columns; the limit is {MAX_COLUMNS:,}. "
                "Keep each category in one column, not one column per value."
            )
        self.columns = [name.strip() or str(position) for position, name in enumerate(header)]
        seen = set()
        for name in self.columns:
            if name in seen:
                raise DataError(f"{self.name} has two columns called {name!r}. Rename one.")
            seen.add(name)
