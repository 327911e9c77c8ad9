"""Reads the column of row weights, in training and in a file to evaluate."""

import math
import re

import numpy as np
from numpy.typing import NDArray

from data.building.spool import Column
from data.cells import (
    ASK_FOR_DECIMAL_MARK,
    UNCLEAR_COMMA,
    booleans_as_digits,
    is_missing,
    try_numbers,
)
from data.errors import CellError, quoted

_LARGEST = 1e20  # sums of weights must fit into a float32


def read_weights(column: Column) -> NDArray[np.float32]:
    numbers = try_numbers(booleans_as_digits(column.values))
    if (bad := ~((numbers >= 0) & (numbers <= _LARGEST))).any():
        index = int(bad.argmax())
        cell = column.values[index].as_py()
        if is_missing(column.values)[index]:
            problem = "the weight is missing. Give it, or remove the row"
        elif re.fullmatch(UNCLEAR_COMMA, cell):
            problem = f"{quoted(cell)} {ASK_FOR_DECIMAL_MARK}"
        elif numbers[index] < 0:
            problem = f"the weight {cell} is negative. Correct it; 0 makes a row count for nothing"
        else:
            problem = f"the weight {quoted(cell)} is no number from 0 to {_LARGEST:g}. Correct it"
        with column.naming_errors():
            raise CellError(index, problem)
    return numbers.astype(np.float32)[column.codes]


def double_correction_warning(
    negatives_mean: float, positives_mean: float, negative_rate: float
) -> list[str]:
    """Warns where the mean weights of the two classes make up for the downsampling already."""
    if negative_rate > 0.8 or not positives_mean:
        return []
    ratio = negatives_mean / positives_mean
    warning = (
        f"Negatives weigh {ratio:.3g} times as much as positives, and the negative rate "
        f"{negative_rate:g} multiplies their weights again. If the weights already make up for the "
        "downsampling, the negative rate should be 1."
    )
    return [warning] * math.isclose(ratio * negative_rate, 1, rel_tol=0.1)
