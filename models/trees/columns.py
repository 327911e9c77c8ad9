"""Turns encoded rows into the columns that trees split on."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from models.inputs import Field, histories

# Ids are numbered by falling count, so these are a multi-valued field's commonest values.
COUNTED_VALUES = 64


class Columns(NamedTuple):
    categories: list[NDArray[np.integer[Any]]]
    numbers: list[NDArray[np.float32]]  # NaN where the value is missing
    lengths: list[NDArray[np.float32]]  # of the multi-valued fields

    @property
    def in_order(self) -> list[NDArray[Any]]:
        """Trees of format 2 know no lengths, and can ignore them only because they come last."""
        return [*self.categories, *self.numbers, *self.lengths]


def columns_of(fields: Sequence[Field], ids: NDArray[Any], values: NDArray[np.float32]) -> Columns:
    """A bucketed number becomes its bucket's rank. A multi-valued field gives its first value as a
    category, a count of each of its commonest values, and its length. The past gives numbers."""
    columns, scaled, items = Columns([], [], []), iter(values.T), histories(fields)
    starts = list(accumulate((field.slots for field in fields), initial=0))
    for index, field in enumerate(fields):
        own = ids[:, starts[index] : starts[index + 1]]
        if index in items:
            columns.numbers.extend(_of_history(own, ids[:, starts[items[index]]], field.size))
            continue
        if field.statistics:
            columns.numbers.extend(np.ascontiguousarray(own.T, np.float32))
            continue
        if field.scaled:
            columns.numbers.append(np.where(own[:, 0] == 0, np.float32("nan"), next(scaled)))
        elif field.order:
            ranks = np.full(field.size, np.nan, np.float32)
            ranks[list(field.order)] = np.arange(len(field.order))
            columns.numbers.append(ranks[own[:, 0]])
        else:
            columns.categories.append(own[:, 0].astype(np.int32))
        if field.slots > 1:
            counted = range(1, min(field.size, COUNTED_VALUES + 1))
            columns.numbers.extend((own == id).sum(1, dtype=np.float32) for id in counted)
            columns.lengths.append((own != field.size).sum(1, dtype=np.float32))
    return columns


def _of_history(history: NDArray[Any], shown: NDArray[Any], unused: int) -> list[NDArray[Any]]:
    """Its length, how often it holds the shown item, and the newest place at which it does."""
    is_shown = (history == shown[:, None]) & (shown != 0)[:, None]
    repeats = is_shown.sum(1, dtype=np.float32)
    place = np.where(repeats > 0, is_shown.argmax(1), np.nan).astype(np.float32)
    length = (history != unused).sum(1, dtype=np.float32)
    return [length, repeats, place]
