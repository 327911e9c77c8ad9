"""Reads the rows' weights, and refuses those that would make every figure wrong."""

import math

import numpy as np
from numpy.typing import NDArray

from data.errors import CellError, DataError
from data.options import SPLITS
from data.reading.spool import Column

_LARGEST = 1e20  # sums of weights must fit into a float32


def read_weights(column: Column) -> NDArray[np.float32]:
    numbers = column.numbers("weight")
    if (bad := (numbers < 0) | (numbers > _LARGEST)).any():
        weight = numbers[bad.argmax()]
        fault = "negative" if weight < 0 else f"above the limit of {_LARGEST:g}"
        with column.naming_errors():
            raise CellError(int(bad.argmax()), f"the weight {weight:g} is {fault}. Correct it")
    return numbers.astype(np.float32)[column.codes]


def refuse_double_correction(
    negatives_mean: float, positives_mean: float, negative_rate: float
) -> None:
    """Refuses a negative rate for which the two classes' mean weights make up already."""
    ratio = negatives_mean / positives_mean if positives_mean else 0
    if negative_rate <= 0.8 and math.isclose(ratio * negative_rate, 1, rel_tol=0.1):
        raise DataError(
            f"Negatives weigh {ratio:.3g} times as much as positives, which makes up for the "
            f"downsampling, and the negative rate {negative_rate:g} would do so again. Make "
            "`data.negative_rate` 1. If the weights mean something else, list their column under "
            "`data.trusted`."
        )


def refuse_dominant_rows(
    column: Column,
    weights: NDArray[np.float32],
    labels: NDArray[np.uint8],
    parts: NDArray[np.uint8],
) -> None:
    """Refuses weights under which a few rows stand for a whole class in a split."""
    cells, exact = 2 * parts + labels, weights.astype(np.float64)
    rows, totals, squares = (np.bincount(cells, each) for each in (exact > 0, exact, exact**2))
    for cell in np.flatnonzero(rows >= 20):
        effective = totals[cell] ** 2 / squares[cell]  # Kish's effective sample size
        if effective < np.clip(rows[cell] / 100, 2, 50):
            heaviest = int(np.where(cells == cell, weights, 0).argmax())
            table, row = column.locate(heaviest)
            kind = f"{('negative', 'positive')[cell % 2]} rows of the {SPLITS[cell // 2]} split"
            raise table.bad_cell(
                row,
                column.name,
                f"the weight {weights[heaviest]:g} is so large that the {rows[cell]:,.0f} {kind} "
                f"count as {effective:.1f}. Correct or cap the weights. If they are right, list "
                f"{column.name!r} under `data.trusted`",
            )
