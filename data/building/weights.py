"""Reads the column of row weights, in training and in a file to evaluate."""

import math

import numpy as np
from numpy.typing import NDArray

from data.building.spool import Column
from data.errors import CellError

_LARGEST = 1e20  # sums of weights must fit into a float32


def read_weights(column: Column) -> NDArray[np.float32]:
    numbers = column.numbers("weight")
    if (bad := (numbers < 0) | (numbers > _LARGEST)).any():
        weight = numbers[bad.argmax()]
        fault = "negative" if weight < 0 else f"above the limit of {_LARGEST:g}"
        with column.naming_errors():
            raise CellError(int(bad.argmax()), f"the weight {weight:g} is {fault}. Correct it")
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
