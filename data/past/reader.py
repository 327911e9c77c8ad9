"""Reads from a table what the past needs: of rows to score, and of labelled rows to count."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from data.errors import CellError
from data.hashing import Hashes
from data.options import ScoringOptions
from data.past.events import Events
from data.past.recipe import AFTER_ALL
from data.past.state import Past
from data.reading.cells import with_decimal_point
from data.reading.table import Cells, Layout, TableReader
from data.shaping.keys import KeyColumn


class PastReader:
    """`start` is always the index of a block's first row in the table."""

    def __init__(
        self, past: Past, table: TableReader, layout: Layout, notation: ScoringOptions
    ) -> None:
        self._past, self._table, self._layout = past, table, layout
        self._decimal = notation.decimal
        self._time = layout.require(past.clock.column, table) if past.clock else ""
        self._moments = past.clock.reader(table, self._time, notation) if past.clock else None

    def _hashes(self, cells: Cells, key: KeyColumn) -> Hashes:
        column = self._table.inputs[self._layout.require(key.name, self._table)](cells)
        return key.hashes(with_decimal_point(column, self._decimal))

    def ids(self, cells: Cells, start: int) -> NDArray[np.int64]:
        recipe, rows = self._past.recipe, len(cells[0])
        values = recipe.values_of(partial(self._hashes, cells), rows)
        if not self._moments:
            return self._past.ids(values, np.full(rows, AFTER_ALL), None)
        request = recipe.request and self._layout.find(recipe.request, self._table.inputs)
        requests = self._hashes(cells, KeyColumn.for_ids(request)) if request else None
        try:
            return self._past.ids(values, self._moments(cells, start), requests)
        except CellError as error:
            raise self._table.bad_cell(start + error.index, self._time, error.problem) from None

    def events(
        self,
        cells: Cells,
        start: int,
        request: str | None,
        labels: NDArray[np.uint8],
        weights: NDArray[np.float64] | None,
    ) -> Events:
        assert self._moments is not None
        hashes, moments = partial(self._hashes, cells), self._moments(cells, start)
        requests = hashes(KeyColumn.for_ids(request)) if request else None
        return self._past.recipe.events_of(hashes, moments, requests, labels, weights)
