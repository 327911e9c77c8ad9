"""Reads formats in which each row names its own columns: JSON Lines, libFM, libsvm and libffm."""

import json
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from data.errors import DataError, EmptyFileError, quoted
from data.reading.cells import ITEM_MARK, PLAIN_NUMBER, TEXT, as_text, matches, to_numpy
from data.reading.sql import query
from data.reading.streams import RAGGED_ADVICE, TextFile
from data.reading.table import Cells, Layout, TableReader

LIBFM_ENTRY = rf"[^:\s]+(:[^:\s]+)?:{PLAIN_NUMBER}"
# A single value among lists is a list of one.
_AS_LIST = """coalesce(from_json(try_cast({0} AS JSON), '["TEXT"]'), if({0} > '', [{0}], NULL))"""


class _LineReader(TableReader):
    decimal = "."
    is_keyed = True  # whether the columns are found by going through all rows

    def __init__(self, file: TextFile) -> None:
        self.name, self._file = file.name, file
        if next(self._lines(), None) is None:
            raise EmptyFileError(self.name)

    def _lines(self) -> Iterator[tuple[pa.Array, int, float]]:
        """Yields blocks of lines without blanks and comments, each with its first row's index."""
        rows = 0
        for text, done in self._file.blocks():
            lines = pc.split_pattern(pa.array([text], TEXT), "\n").flatten()
            lines = pc.utf8_trim_whitespace(lines)
            if len(lines := lines.filter(~matches(lines, "(#.*)?"))):
                yield lines, rows, done
            rows += len(lines)

    def place(self, row: int) -> str:
        lines = enumerate(self._file.lines(), 1)
        numbers = (number for number, line in lines if line.lstrip()[:1] not in ("", "#"))
        return f"line {next(islice(numbers, row, None))}"

    def _bad_row(self, row: int, problem: str) -> DataError:
        return DataError(f"{self.name}, {self.place(row)}: {problem}. {RAGGED_ADVICE}")


class JsonLinesReader(_LineReader):
    """Reads one object per line. Every value is text, and {"a": {"b": 1}} has the column a.b."""

    format = "jsonl"

    def __init__(self, file: TextFile, layout: Layout) -> None:
        super().__init__(file)
        self._wanted = layout.wanted
        self.keys: dict[str, tuple[str, bool]] = {}  # each column's JSON pointer, and if a list
        for lines, start, _ in self._lines():
            (valid,) = query("SELECT v[1] = '{' AND json_valid(v) FROM cells", lines)
            if (row := valid.index(False).as_py()) >= 0:
                problem = "the line is no whole JSON object, and JSON Lines has one on each"
                raise self._bad_row(start + row, problem)
            (shapes,) = query("SELECT json_group_structure(v::JSON)::TEXT FROM cells", lines)
            self._add_keys(lines, json.loads(shapes[0].as_py()), "", "")
        self.use_keys(self.keys)

    def _add_keys(self, lines: pa.Array, shape: Any, name: str, pointer: str) -> None:
        if shape == "JSON":  # DuckDB's word for cells of several types
            shape = self._usual_shape(lines, name, pointer)
        if isinstance(shape, dict):
            for key, inner in shape.items():
                step = key.replace("~", "~0").replace("/", "~1")
                self._add_keys(lines, inner, f"{name}.{key}" if name else key, f"{pointer}/{step}")
        elif name and (name not in self.keys or isinstance(shape, list)):
            self.keys[name] = pointer, isinstance(shape, list)

    def _usual_shape(self, lines: pa.Array, name: str, pointer: str) -> Any:
        """Takes the shape of the objects or lists among odd cells, such as "" or [] for none."""
        sql = """SELECT json_type(x) AS kind, count(*), json_group_structure(x)::TEXT
            FROM (SELECT json_extract(v, $pointer) AS x FROM cells)
            WHERE x::TEXT NOT IN ('null', '""', '[]', '{}') GROUP BY kind"""
        kinds, counts, shapes = (each.to_pylist() for each in query(sql, lines, pointer=pointer))
        if "OBJECT" in kinds:
            objects = kinds.index("OBJECT")
            is_wanted = any(each.startswith(f"{name}.") for each in [*self._wanted, *self.keys])
            if is_wanted or 2 * counts[objects] >= sum(counts):
                return json.loads(shapes[objects])
        return [] if "ARRAY" in kinds else "TEXT"

    def use_keys(self, keys: dict[str, tuple[str, bool]]) -> None:
        # A key that is null throughout one block or file may hold objects in another.
        steps = [pointer.split("/") for pointer, _ in keys.values()]
        parents = {"/".join(each[:end]) for each in steps for end in range(2, len(each))}
        self.keys = {name: key for name, key in keys.items() if key[0] not in parents}
        self._set_columns(list(self.keys))

    def blocks(self) -> Iterator[tuple[Cells, float]]:
        pointers = [pointer for pointer, _ in self.keys.values()]
        chosen = ", ".join(
            (_AS_LIST if is_list else "{0}").format(f"x[{number}]")
            for number, (_, is_list) in enumerate(self.keys.values(), 1)
        )
        sql = f"SELECT {chosen} FROM (SELECT json_extract_string(v, $pointers) AS x FROM cells)"
        for lines, _, done in self._lines():
            yield query(sql, lines, pointers=pointers), done


class LibfmReader(_LineReader):
    """Reads `label index:value ...`, and libffm's `label field:index:value ...`.

    The label is column 0. An entry's column is its libffm field (`field3`), or its position if all
    rows have equally many; either gives an input of indexes and one of values (`field3.value`).
    Where rows differ in length, as in libsvm, each index is a column of values (`index17`).
    """

    format = "libfm"
    has_header = False

    def __init__(self, file: TextFile, layout: Layout) -> None:
        super().__init__(file)
        first = self._split(next(self._lines())[0])
        self._labelled = ":" not in first[0][0].as_py()
        lengths = to_numpy(pc.list_value_length(first))
        # One or two rows of another length are damage. Rows to score are read as training's were.
        ragged = len(lengths) - np.bincount(lengths).max() > 2
        named = [name.rstrip("0123456789") for name in layout.wanted if name != "0"]
        # `key` is what names an entry's column: its "index", its "field", or "" for its position.
        self.key = "index" if "index" in named or (ragged and "" not in named) else ""
        if pc.any(pc.match_substring_regex(first.flatten(), ":.*:")).as_py():
            self.key = "field"
        self.keys = {str(position) for position in range(1, lengths[0] + 1 - self._labelled)}
        self.is_keyed = bool(self.key)
        if self.key:
            self.keys = {name.removesuffix(".value") for name in layout.wanted if self.key in name}
            for lines, start, _ in self._lines():
                self.keys.update(self._entries(lines, start)[2].unique().to_pylist())
        self.use_keys(self.keys)

    def use_keys(self, keys: set[str]) -> None:
        self.keys = keys
        self._set_columns(["0"] * self._labelled + sorted(keys, key=lambda key: (len(key), key)))
        for position, name in list(enumerate(self.columns))[self._labelled :]:
            if self.key != "index":
                self.inputs[name] = partial(_part, position, f":[^{ITEM_MARK}]*")
                self.inputs[f"{name}.value"] = partial(_part, position, f"[^{ITEM_MARK}]*:")

    def _split(self, lines: pa.Array) -> pa.Array:
        uncommented = pc.list_element(pc.split_pattern(lines, "#", max_splits=1), 0)
        return pc.utf8_split_whitespace(pc.utf8_trim_whitespace(uncommented))

    def _entries(self, lines: pa.Array, start: int) -> tuple[pa.Array, Any, pa.Array, pa.Array]:
        """Returns the rows as lists, and then each entry's row, column and cell."""
        rows = self._split(lines)
        lists = pc.list_slice(rows, 1) if self._labelled else rows
        entries, owners = lists.flatten(), to_numpy(pc.list_parent_indices(lists))
        valid = matches(entries, "[^:]+:" * (1 + (self.key == "field")) + PLAIN_NUMBER)
        if not valid.all():
            entry = quoted(entries[int(valid.argmin())].as_py())
            raise self._bad_row(start + owners[valid.argmin()], f"{entry} is no libFM entry")
        if not self.key:
            if (ragged := np.bincount(owners, minlength=len(rows)) != len(self.keys)).any():
                problem = "each position is a field, so all rows need the same number of entries"
                raise self._bad_row(start + int(ragged.argmax()), problem)
            return rows, owners, None, entries
        parts = pc.split_pattern(entries, ":", max_splits=1)
        keys = pc.utf8_replace_slice(pc.list_element(parts, 0), 0, 0, self.key)
        return rows, owners, keys, pc.list_element(parts, 1)

    def blocks(self) -> Iterator[tuple[Cells, float]]:
        for lines, start, done in self._lines():
            rows, owners, keys, entries = self._entries(lines, start)
            cells = [pc.list_element(rows, 0)] if self._labelled else []
            for position, name in enumerate(self.columns[self._labelled :]):
                if keys is None:
                    cells.append(entries.take(np.arange(position, len(entries), len(self.keys))))
                    continue
                chosen = to_numpy(pc.equal(keys, name))
                offsets = np.searchsorted(owners[chosen], np.arange(len(rows) + 1))
                lists = pa.LargeListArray.from_arrays(offsets, entries.filter(chosen))
                if self.key == "index":  # libsvm leaves out zeros
                    lists = pc.replace_substring_regex(as_text(lists), "^$", "0")
                cells.append(lists)
            yield cells, done


def _part(position: int, dropped: str, cells: Cells) -> pa.Array:
    return pc.replace_substring_regex(as_text(cells[position]), dropped, "")
