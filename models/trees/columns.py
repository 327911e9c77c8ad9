"""Turns encoded rows into the columns that trees split on."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from models.inputs import Field

# Ids are numbered by falling count, so these are a multi-valued field's commonest values.
COUNTED_VALUES = 64


class Columns(NamedTuple):
    categories: list[NDArray[np.integer[Any]]]
    numbers: list[NDArray[np.float32]]  # NaN where the value is missing


def columns_of(fields: Sequence[Field], ids: NDArray[Any], values: NDArray[np.float32]) -> Columns:
    """A bucketed number becomes its bucket's rank. A multi-valued field gives its first value as a
    category, and a count of each of its commonest values."""
    columns, slot, scaled = Columns([], []), 0, iter(values.T)
    for field in fields:
        own, slot = ids[:, slot : slot + field.slots], slot + field.slots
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
    return columns
