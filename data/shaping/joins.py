"""Adds the columns of a side table to the rows that have its key."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from data.errors import quoted
from data.hashing import combined
from data.log_options import Join
from data.reading.cells import (
    ITEM_MARK,
    TEXT,
    as_dictionary,
    as_text,
    clean,
    holds_any,
    to_numpy,
    with_decimal_point,
)
from data.reading.derived import DerivedReader
from data.reading.spool import Column
from data.reading.table import Cells, Layout, TableReader
from data.shaping.clock import MomentReader, Moments
from data.shaping.keys import MISSING, KeyColumn, Stamps, latest, stamps_of

_KEY, _SINCE = "(key)", "(since)"
_MOST_STRAYS = 0.05  # as a share of the keys


def count_column(name: str) -> str:
    return f"{name}.count"


@dataclass(frozen=True, eq=False)
class SideTable:
    """Has one entry for each key, or for each key and time. Repeated keys have become lists."""

    keys: list[KeyColumn]  # as the log names them
    join: Join  # with its key, and with only the name of its file
    stamps: Stamps  # sorted
    columns: dict[str, pa.Array]  # each entry's text, and then an empty one for no entry
    # Lists whose lengths are added as columns, since a pooled field can't tell how long it was.
    counted: Sequence[str] = ()
    repeated: Sequence[str] = ()  # the columns that became lists; known only from the file
    warnings: Sequence[str] = ()

    @classmethod
    def of(
        cls,
        join: Join,
        keys: dict[str, Column],
        since: Moments | None,
        columns: dict[str, Column],
        single: Collection[str],
    ) -> Self:
        """A column in which a key's rows differ gives lists. But the last row counts where only a
        few stray keys do so, and in the columns that must hold a `single` value."""
        spelt = [KeyColumn.of(name, column.values) for name, column in keys.items()]
        pairs = zip(spelt, keys.values(), strict=True)
        hashes = [key.hashes_of_clean(column.values)[column.codes] for key, column in pairs]
        rows = np.flatnonzero(np.all([each != MISSING for each in hashes], axis=0))
        stamps = stamps_of(combined(hashes), 0 if since is None else since)
        stamps, entries = np.unique(stamps[rows], return_inverse=True)
        gathered, repeated, strays = {}, [], {}
        for name, column in columns.items():
            is_filled = to_numpy(pc.binary_length(column.values))[column.codes[rows]] > 0
            own, owners = rows[is_filled], entries[is_filled]
            last = np.zeros(len(stamps), np.intp)
            np.maximum.at(last, owners, own)
            differing = np.unique(owners[column.codes[own] != column.codes[last[owners]]])
            are_few = len(differing) <= max(1, _MOST_STRAYS * len(stamps))
            if len(differing) and (are_few or name in single):
                strays[name] = last[differing[0]]
                own, owners = last[np.unique(owners)], np.unique(owners)
            elif len(differing):
                repeated.append(name)
            values = column.values.take(column.codes[own])
            gathered[name] = _gathered(values, owners, len(stamps) + 1)
        join = join.model_copy(update={"path": Path(join.path).name})
        warnings = _stray_warnings(join, keys, strays)
        return cls(spelt, join, stamps, gathered, repeated=repeated, warnings=warnings)

    @property
    def has_times(self) -> bool:
        return self.join.time is not None

    @property
    def added(self) -> list[str]:
        """The names of the columns that it gives the log."""
        return [*self.columns, *map(count_column, self.counted)]

    def with_only(self, names: Collection[str]) -> Self:
        counted = [name for name in self.counted if count_column(name) in names]
        columns = {n: each for n, each in self.columns.items() if n in names or n in counted}
        return replace(self, columns=columns, counted=counted)

    def to_arrow(self) -> pa.Table:
        stamps = np.append(self.stamps, 0)
        return pa.table({_KEY: stamps.real.copy(), _SINCE: stamps.imag.copy()} | self.columns)

    @classmethod
    def from_arrow(
        cls, keys: list[KeyColumn], join: Join, counted: list[str], table: pa.Table
    ) -> Self:
        columns = {name: table[name].combine_chunks() for name in table.column_names}
        stamps = to_numpy(columns.pop(_KEY)) + 1j * to_numpy(columns.pop(_SINCE))
        return cls(keys, join, stamps[:-1], columns, counted)

    def look_up(self, keys: list[pa.Array], moments: Moments | None) -> list[pa.DictionaryArray]:
        """Returns each column's cells for these rows. A key may be a list, as in a chain."""
        encoded = [as_dictionary(each) for each in keys]
        codes = [to_numpy(each.indices) for each in encoded]
        if len(keys) == 1 and holds_any(encoded[0].dictionary, ITEM_MARK.encode()):
            return self._look_up_lists(encoded[0].dictionary, codes[0], moments)
        hashes = combined(
            key.hashes_of_clean(clean(each.dictionary))[own]
            for key, each, own in zip(self.keys, encoded, codes, strict=True)
        )
        found = latest(self.stamps, stamps_of(hashes, 0 if moments is None else moments))
        entries, rows = np.unique(found % (len(self.stamps) + 1), return_inverse=True)
        return [_spread(each.take(entries), rows) for each in self.columns.values()]

    def _look_up_lists(
        self, lists: pa.Array, codes: NDArray[np.int32], moments: Moments | None
    ) -> list[pa.DictionaryArray]:
        cases, rows = np.unique(
            codes + 1j * (0 if moments is None else moments), return_inverse=True
        )
        items = pc.split_pattern(lists.take(cases.real.astype(int)), ITEM_MARK)
        owners = to_numpy(pc.list_parent_indices(items))
        found = self.look_up([items.flatten()], None if moments is None else cases.imag[owners])
        return [_spread(_gathered(as_text(each), owners, len(cases)), rows) for each in found]


def _stray_warnings(join: Join, keys: dict[str, Column], rows: dict[str, int]) -> list[str]:
    """`rows` has an example for each column."""
    if not rows:
        return []
    row = min(rows.values())
    key = ", ".join(quoted(each.values[int(each.codes[row])].as_py()) for each in keys.values())
    return [
        f"Some keys, such as {key}, have rows in {join.path} that differ in "
        f"{', '.join(map(repr, rows))}. Each key's last row counts."
    ]


def _spread(values: pa.Array, rows: NDArray[np.intp]) -> pa.DictionaryArray:
    return pa.DictionaryArray.from_arrays(rows, values, safe=False)


def _lengths(lists: pa.DictionaryArray) -> pa.DictionaryArray:
    """A key without an entry gets an empty cell, as in the other columns."""
    lengths = as_text(pc.add(pc.count_substring(lists.dictionary, ITEM_MARK), 1))
    texts = pc.if_else(pc.equal(lists.dictionary, ""), lists.dictionary, lengths)
    return pa.DictionaryArray.from_arrays(lists.indices, texts, safe=False)


def _gathered(values: pa.Array, owners: NDArray[np.intp], count: int) -> pa.Array:
    """Gives each owner its distinct values as one list, the commonest first."""
    items = pc.split_pattern(values, ITEM_MARK)
    table = pa.table(
        {"owner": owners[to_numpy(pc.list_parent_indices(items))], "item": items.flatten()}
    )
    table = table.filter(pc.binary_length(table["item"]).to_numpy() > 0)
    table = table.group_by(["owner", "item"], use_threads=False).aggregate([([], "count_all")])
    table = table.sort_by(
        [("owner", "ascending"), ("count_all", "descending"), ("item", "ascending")]
    )
    offsets = np.searchsorted(table["owner"].to_numpy(), np.arange(count + 1))
    lists = pa.LargeListArray.from_arrays(offsets, table["item"].combine_chunks())
    return pc.binary_join(lists, pa.scalar(ITEM_MARK, TEXT))


class JoinedReader(DerivedReader):
    """A row may bring a side table's column itself, which then fills the gaps of that table.

    The new cells are dictionaries, so the log's decimal mark leaves them alone.
    """

    def __init__(
        self, source: TableReader, side: SideTable, layout: Layout, moments: MomentReader | None
    ) -> None:
        super().__init__(source)
        self._side, self._moments = side, moments
        self._keys = [source.inputs[layout.require(key.name, source)] for key in side.keys]
        self._own = [source.inputs.get(layout.find(n, source.inputs) or "") for n in side.added]
        for name in side.added:
            self._add_input(layout.find(name, source.inputs) or name)

    def derive(self, cells: Cells, start: int) -> Cells:
        moments = self._moments(cells, start) if self._moments else None
        found = self._side.look_up([key(cells) for key in self._keys], moments)
        by_name = dict(zip(self._side.columns, found, strict=True))
        found += [_lengths(by_name[name]) for name in self._side.counted]
        for index, own in enumerate(self._own):
            if own:
                known, brought = as_text(found[index]), with_decimal_point(own(cells), self.decimal)
                filled = pc.if_else(pc.equal(known, ""), as_text(brought), known)
                found[index] = filled.dictionary_encode()
        return [*cells, *found]


def shortened(cells: pa.DictionaryArray, most: int) -> pa.DictionaryArray:
    """Keeps the first items of each list, before a key's thousands are copied for every row."""
    if not holds_any(cells.dictionary, ITEM_MARK.encode()):
        return cells
    lists = pc.list_slice(pc.split_pattern(cells.dictionary, ITEM_MARK), 0, most)
    texts = pc.binary_join(lists, pa.scalar(ITEM_MARK, TEXT))
    return pa.DictionaryArray.from_arrays(cells.indices, texts, safe=False)
