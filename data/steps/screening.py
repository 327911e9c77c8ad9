"""Chooses the columns that tell rows apart, and tests the rows for copies."""

from collections.abc import Iterable
from pathlib import Path

from data.guessing.names import has_word
from data.guessing.times import BOOKKEEPING_DATES, digit_date_format, holds_written_dates
from data.reading.files import partition_values
from data.reading.spool import Column, Spool
from data.shaping.copies import Columns, CopyTest, Keys
from data.shaping.originals import row_keys
from data.shaping.splits import at_random
from data.sources import DataSource
from data.steps.assigning import Assignment, Labels


class CopyScreen:
    """Is given each column that makes a field, while that column is in memory."""

    def __init__(
        self, source: DataSource, spool: Spool, labels: Labels, assignment: Assignment
    ) -> None:
        self._source, self._spool, self._labels = source, spool, labels
        self._times = assignment.times
        parts = assignment.parts
        if not source.holds_out and len(parts) >= 3:  # the test compares splits
            parts = at_random(len(parts), assignment.split.fractions, source.seed)
        self._test = CopyTest(parts, labels)
        self._in_folders = partition_values(Path(source.tables[0].name)).keys()
        self._tested, self._stamps, self._untested = list[str](), list[str](), list[str]()

    def add(self, column: Column, tells_label: bool = False) -> None:
        # Beside a column that gives the label away, all rows that are alike look like copies.
        if self._is_stamp(column):
            self._stamps.append(column.name)
        elif tells_label:
            self._untested.append(column.name)
        else:
            self._test.add(column.codes)
            self._tested.append(column.name)

    def keys_if_copied(self) -> Keys | None:
        """Returns keys that copies share, or None if the table holds no copies."""
        # Rows of different moments or users are no copies, even where those columns give no field.
        for name in filter(None, (*self._times, self._source.group)):
            if name not in self._tested + self._stamps:
                self.add(self._spool.column(name))
        tested, stamps = self._codes(self._tested), self._codes(self._stamps)
        names = self._tested + self._untested
        if self._stamps and self._tested and self._test.finds_restamped_copies(tested, stamps):
            return row_keys(self._codes(names), self._labels)
        if self._source.has_copies or self._test.finds_copies(tested, stamps):
            return row_keys(self._codes(names + self._stamps), self._labels)
        return None

    def _is_stamp(self, column: Column) -> bool:
        """Whether it may only tell when or where a row was stored."""
        name = column.name
        if name in self._in_folders:
            return name != self._source.group
        return has_word(name, BOOKKEEPING_DATES) and bool(
            name in self._times or holds_written_dates(column) or digit_date_format(column)
        )

    def _codes(self, names: Iterable[str]) -> Columns:
        return lambda: (self._spool.column(name).codes for name in names)
