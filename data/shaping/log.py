"""What turns a log as people have it into one row per item, with the side tables' columns.

A saved model keeps it, so that rows to score are shaped as the training rows were.
"""

from collections.abc import Collection, Iterable
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import pyarrow.parquet

from data.log_options import CLICKED, Impressions, Join
from data.options import ScoringOptions
from data.reading.table import Layout, TableReader
from data.shaping.clock import Clock
from data.shaping.impressions import REQUEST, ImpressionReader
from data.shaping.joins import JoinedReader, SideTable, shortened
from data.shaping.keys import KeyColumn


@dataclass(frozen=True)
class LogShape:
    impressions: Impressions | None = None
    label: str = CLICKED  # of the rows that the impressions give
    sides: list[SideTable] = field(default_factory=list)
    max_values: int = 32  # in a list from a side table
    clock: Clock | None = None
    marks_in_items: str = ""  # these don't part the items of a list

    def shaped(self, table: TableReader, layout: Layout, notation: ScoringOptions) -> TableReader:
        if options := self.impressions:
            has_lists = layout.find(options.item, table.inputs) is None
            lacks_label = layout.find(self.label, table.inputs) is None
            if has_lists or (lacks_label and layout.find(options.clicked or "", table.inputs)):
                table = ImpressionReader(table, options, self.label, layout, self.marks_in_items)
        for side in self.sides:
            moments = None
            if side.has_times and self.clock:
                time = layout.require(self.clock.column, table)
                moments = self.clock.reader(table, time, notation)
            table = JoinedReader(table, side, layout, moments)
        for name in filter(None, (layout.find(each, table.inputs) for each in self.joined)):
            whole = table.inputs[name]  # which a later join of a chain goes on using
            table.inputs[name] = partial(lambda f, c: shortened(f(c), self.max_values), whole)
        return table

    @property
    def joined(self) -> list[str]:
        return [name for side in self.sides for name in side.added]

    def before_joins(self, columns: Iterable[str]) -> list[str]:
        """The columns that a row must have, so that it has these ones after the joins."""
        return [name for name in self._with_keys(columns) if name not in self.joined]

    def in_files(self, columns: Iterable[str]) -> list[str]:
        """The names to look for in a file's header, so that its rows have these columns."""
        names = self.before_joins(columns)
        if not (options := self.impressions):
            return names
        made = (options.position, self.label, REQUEST)
        return [options.shown, *(name for name in names if name not in made)]

    def for_columns(self, columns: Collection[str]) -> Self:
        """Leaves out the side tables' columns that these ones don't need."""
        needed = self._with_keys(columns)
        sides = (side.with_only(needed) for side in self.sides)
        return replace(self, sides=[side for side in sides if side.columns])

    def _with_keys(self, columns: Iterable[str]) -> list[str]:
        needed = list(columns)
        for side in reversed(self.sides):
            if set(side.added) & set(needed):
                needed += [key.name for key in side.keys]
                needed += [self.clock.column] if side.has_times and self.clock else []
        return list(dict.fromkeys(needed))

    def save(self, folder: Path) -> dict[str, Any]:
        """Writes the side tables, and returns the rest for encoder.json."""
        for number, side in enumerate(self.sides):
            pyarrow.parquet.write_table(side.to_arrow(), _side_path(folder, number))
        return {
            "impressions": self.impressions and self.impressions.model_dump(),
            "label": self.label,
            "sides": [
                {
                    "keys": list(map(asdict, side.keys)),
                    "join": side.join.model_dump(),
                    "counted": side.counted,
                }
                for side in self.sides
            ],
            "max_values": self.max_values,
            "clock": self.clock and asdict(self.clock),
            "marks_in_items": self.marks_in_items,
        }

    @classmethod
    def load(cls, folder: Path, document: dict[str, Any]) -> Self:
        sides = [
            SideTable.from_arrow(
                [KeyColumn(**key) for key in side["keys"]],
                Join(**side["join"]),
                side["counted"],
                pyarrow.parquet.ParquetFile(_side_path(folder, number)).read(use_threads=False),
            )
            for number, side in enumerate(document["sides"])
        ]
        impressions, clock = document["impressions"], document["clock"]
        return cls(
            impressions and Impressions(**impressions),
            document["label"],
            sides,
            document["max_values"],
            clock and Clock(**clock),
            document["marks_in_items"],
        )


def _side_path(folder: Path, number: int) -> Path:
    return folder / f"join-{number}.parquet"
