"""Makes a row of each item that an impression lists."""

import zlib
from operator import itemgetter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from data.errors import DataError, quoted
from data.guessing.notation import LEAST_SHARE_OF_LISTS
from data.log_options import Impressions
from data.reading.cells import (
    ITEM_MARK,
    as_text,
    clean,
    holds_any,
    is_missing,
    is_text,
    matches,
    split_items,
    to_numpy,
)
from data.reading.derived import DerivedReader
from data.reading.table import Cells, Layout, TableReader

REQUEST = "(impression)"  # an input that numbers the impressions, for a log without their ids
MARKED_ITEM = r".+-[01]"
_ONLY_IN_LISTS = f"{ITEM_MARK}|"
_SEPARATORS = f"{_ONLY_IN_LISTS};,^ "
_FEWEST_CLICKS_TO_JUDGE = 20
Items = tuple[pa.Array, NDArray[np.int64]]  # the items of all lists, and the row of each


def separator_in(cells: pa.Array, in_items: str = "") -> str:
    """`in_items` are marks that the items themselves hold, such as the space of `blue shirt`."""
    if is_text(cells) or pa.types.is_dictionary(cells.type):
        texts = pc.utf8_trim_whitespace(as_text(cells))
        marks = [mark for mark in marks_in(texts) if mark not in in_items]
        shares = {mark: pc.mean(pc.match_substring(texts, mark)).as_py() for mark in marks}
        usual = (m for m in marks if m in _ONLY_IN_LISTS or shares[m] >= LEAST_SHARE_OF_LISTS)
        return next(usual, marks[0] if marks else ITEM_MARK)
    return ITEM_MARK


def marks_in(texts: pa.Array) -> str:
    return "".join(mark for mark in _SEPARATORS if holds_any(texts, mark.encode()))


def items_of(cells: pa.Array, separator: str) -> Items:
    is_list = pa.types.is_list(cells.type) or pa.types.is_large_list(cells.type)
    lists = cells if is_list else split_items(cells, separator, brackets=True)
    rows = np.repeat(np.arange(len(lists)), to_numpy(pc.list_value_length(lists).fill_null(0)))
    items = lists.flatten()
    if pa.types.is_integer(items.type):
        present = to_numpy(items.is_valid())
    else:
        present = ~is_missing(items := clean(items))
    return items.filter(present), rows[present]


def are_among(shown: Items, clicked: Items) -> NDArray[np.bool_]:
    """Marks the items that the other list of their row holds too."""
    both = [shown[0], clicked[0]]
    both = both if both[0].type == both[1].type else list(map(clean, both))
    codes = to_numpy(pa.concat_arrays(both).dictionary_encode().indices)
    keys = np.concatenate([shown[1], clicked[1]]) << 32 | codes
    return np.isin(keys[: len(shown[1])], keys[len(shown[1]) :])


class ImpressionReader(DerivedReader):
    """The items take the place of their list, and their labels that of the clicked ones.

    Rows to score may lack the labels. They may also have one item each, in the items' column.
    """

    def __init__(
        self, source: TableReader, options: Impressions, label: str, layout: Layout, in_items: str
    ) -> None:
        super().__init__(source)
        self._options, self._in_items = options, in_items
        own_item = layout.find(options.item, source.columns)
        self._shown = own_item or layout.require(options.shown, source)
        self._labels = layout.find(options.clicked or options.label or "", source.columns)
        self._has_marks = not (options.clicked or options.label or own_item)
        self._adds_position = bool(options.position and not own_item)
        renamed = {self._shown: options.item} | ({self._labels: label} if self._labels else {})
        added = [label] * self._has_marks + [str(options.position)] * self._adds_position
        self.columns = [renamed.get(name, name) for name in source.columns] + added
        if len(set(self.columns)) < len(self.columns):
            name = max(self.columns, key=self.columns.count)
            raise DataError(
                f"{self.name} has a column {name!r} already, and `data.impressions` would add "
                "another. Give the new one another name with `label` or `impressions.position`."
            )
        if self._shown not in source.columns:
            raise DataError(f"{self.name}: the shown items need a whole column, not a part of one.")
        self.inputs = {renamed.get(name, name): each for name, each in source.inputs.items()}
        self.inputs |= {name: itemgetter(self.columns.index(name)) for name in renamed.values()}
        self.lists_items = own_item is None
        for name in added + [REQUEST] * self.lists_items:
            self._add_input(name)

    def rows_of(self, cells: Cells) -> NDArray[np.int64]:
        """For each item of a block of the source, the row that lists it."""
        return self._items(cells)[1]

    def _items(self, cells: Cells) -> Items:
        shown = self.source.inputs[self._shown](cells)
        if not self.lists_items:
            return clean(shown), np.arange(len(shown))
        return items_of(shown, separator_in(shown, self._in_items))

    def derive(self, cells: Cells, start: int) -> Cells:
        items, rows = self._items(cells)
        if holds_any(items, b".") and (are_dots := matches(items, r"\.{2,3}")).any():
            cut = int(are_dots.argmax())
            problem = "the list was cut short when it was printed. Export the log as Parquet"
            raise self.source.bad_cell(start + int(rows[cut]), self._shown, problem)
        added = []
        if self._has_marks:
            items, marks = self._unmarked(items, rows, start)
            added.append(marks)
        if self._adds_position:
            added.append(pa.array(1 + np.arange(len(rows)) - np.searchsorted(rows, rows)))
        if self.lists_items:
            # Each file, and each frame, numbers its impressions from another start.
            origin = zlib.crc32(repr([self.name, *(each[:1].tolist() for each in cells)]).encode())
            added.append(pa.array((origin << 31) + start + rows))
        new = {self._shown: items}
        if self._labels:
            new[self._labels] = self._labels_of((items, rows), cells, start)
        columns = zip(self.source.columns, cells, strict=True)
        return [new[name] if name in new else each.take(rows) for name, each in columns] + added

    def _unmarked(
        self, items: pa.Array, rows: NDArray[np.int64], start: int
    ) -> tuple[pa.Array, pa.Array]:
        """MIND's test file has no marks. Its labels are then missing."""
        if not (marked := matches(as_text(items), MARKED_ITEM)).any():
            return items, pa.nulls(len(items), pa.large_string())
        if not marked.all():
            index = int(marked.argmin())
            problem = (
                f"the item {quoted(str(items[index]))} ends in neither -0 nor -1. Correct it, "
                "or name the column of clicked items in `data.impressions.clicked`"
            )
            raise self.source.bad_cell(start + int(rows[index]), self._shown, problem)
        return pc.utf8_slice_codeunits(items, 0, -2), pc.utf8_slice_codeunits(items, -1)

    def _labels_of(self, shown: Items, cells: Cells, start: int) -> pa.Array:
        name = str(self._labels)
        column = self.source.inputs[name](cells)
        in_items = "" if self._options.label else self._in_items + marks_in(shown[0])
        listed = items_of(column, separator_in(column, in_items))
        if self._options.label:
            lengths = [np.bincount(each[1], minlength=len(column)) for each in (listed, shown)]
            if (differ := lengths[0] != lengths[1]).any():
                row = int(differ.argmax())
                problem = f"there are {lengths[0][row]} labels for {lengths[1][row]} items"
                raise self.source.bad_cell(start + row, name, f"{problem}. Give each item one")
            return listed[0]
        was_shown = are_among(listed, shown)
        if (
            self.lists_items
            and len(was_shown) >= _FEWEST_CLICKS_TO_JUDGE
            and was_shown.mean() < 0.5
        ):
            index = int(was_shown.argmin())
            problem = (
                f"the clicked item {quoted(str(listed[0][index]))} is not among the shown ones, "
                "and neither are most others. Spell the items alike in both columns"
            )
            raise self.source.bad_cell(start + int(listed[1][index]), name, problem)
        return pa.array(are_among(shown, listed).astype(np.int8))

    def place(self, row: int) -> str:
        start = 0
        for cells, _ in self.source.blocks():
            if row < len(rows := self.rows_of(cells)):
                break
            row, start = row - len(rows), start + len(cells[0])
        return self.source.place(start + int(rows[row]))
