"""What the readers of all formats have in common, and how a column is found by its name."""

import difflib
import unicodedata
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from operator import itemgetter

import pyarrow as pa

from data.errors import MAX_COLUMNS, DataError, quoted

Cells = list[pa.Array]  # some rows, as one array per column
Blocks = Callable[[], Iterable[Cells]]  # each call reads a table from its start


@lru_cache(maxsize=2 * MAX_COLUMNS)
def folded(name: str) -> str:
    """Makes one name of `Site Id` and `site_id`."""
    return "_".join(unicodedata.normalize("NFC", name).casefold().split())


@lru_cache(maxsize=4)
def _by_folded_name(columns: tuple[str, ...]) -> dict[str, str]:
    return {folded(column): column for column in reversed(columns)}


class NoHeaderError(DataError):
    """No row of a text file names any of the wanted columns."""


def no_such_column(name: str, columns: Sequence[str], origin: str) -> str:
    near = difflib.get_close_matches(name, columns, n=1)
    listed = ", ".join(map(quoted, columns[:50])) + (", ..." if len(columns) > 50 else "")
    advice = f"Is it {near[0]!r}?" if near else "Add it, or check its name."
    return f"{origin} has no column {name!r}; it has {listed}. {advice}"


@dataclass(frozen=True)
class Layout:
    """The columns that a reader should expect in a file."""

    wanted: list[str]  # the header is the row that names these
    aliases: dict[str, list[str]] = field(default_factory=dict)
    headerless: list[list[str]] = field(default_factory=list)  # the names, for each known width
    lists: list[str] = field(default_factory=list)  # columns in which 1,234 is no number
    fixed_order: bool = False  # whether `headerless` also applies under a header of other names

    def find(self, name: str, columns: Collection[str]) -> str | None:
        """Returns the column of this name, under an alias or in another letter case if need be."""
        if name in columns:
            return name
        present = _by_folded_name(tuple(columns))
        spellings = map(folded, (name, *self.aliases.get(name, ())))
        return next((present[each] for each in spellings if each in present), None)

    def require(self, name: str, table: "TableReader") -> str:
        if (found := self.find(name, table.inputs)) is None:
            raise DataError(no_such_column(name, list(table.inputs), table.name))
        return found


class TableReader(ABC):
    name: str  # for messages
    columns: list[str]  # as the file has them
    # What fields can be made of: most columns, their parts, and values in folder names.
    inputs: dict[str, Callable[[Cells], pa.Array]]
    format: str | None = None  # as the option of that name has it
    has_header = True
    separator: str | None = None
    decimal: str | None = None
    sample_rows = 0  # in training, this many rows decide the decimal mark

    @abstractmethod
    def blocks(self) -> Iterator[tuple[Cells, float]]:
        """Yields all rows that are not empty, in blocks, each with the fraction read so far."""

    @abstractmethod
    def place(self, row: int) -> str:
        """Says where the row with this index is, such as "line 7". It may read the file again."""

    def bad_cell(self, row: int, column: str, problem: str) -> DataError:
        return DataError(f"{self.name}, {self.place(row)}, column {column!r}: {problem}.")

    def _set_columns(self, header: Sequence[str]) -> None:
        if len(header) > MAX_COLUMNS:
            raise DataError(
                f"{self.name} has {len(header):,} columns; the limit is {MAX_COLUMNS:,}. "
                "Keep each category in one column, not one column per value."
            )
        self.columns = [name.strip() or str(position) for position, name in enumerate(header)]
        self.inputs = {name: itemgetter(position) for position, name in enumerate(self.columns)}
        if len(self.inputs) < len(self.columns):
            name = Counter(self.columns).most_common(1)[0][0]
            raise DataError(f"{self.name} has two columns called {name!r}. Rename one.")
