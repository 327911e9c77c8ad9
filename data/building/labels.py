"""Converts a column of labels, such as yes and no or ratings, to 0 and 1."""

import operator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from data.building.spool import Column
from data.cells import TEXT, clean, to_numpy, try_numbers
from data.errors import CellError, quoted
from data.options import THRESHOLD, LabelValue, Positive

# Negative, then positive.
_PAIRS = (("0", "1"), ("-1", "1"), ("false", "true"), ("no", "yes"), ("n", "y"), ("f", "t"))
# Among fewer rows, the last label may be the sum of the others by chance.
_FEWEST_TO_TOTAL = 20
_COMPARISONS = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}


def read_labels(column: Column, positive: Positive) -> NDArray[np.uint8]:
    with column.naming_errors():
        if (empty := to_numpy(pc.equal(column.values, ""))).any():
            raise CellError(int(empty.argmax()), "the label is missing. Give it, or remove the row")
        if isinstance(positive, str) and (threshold := THRESHOLD.fullmatch(positive)):
            is_positive = _COMPARISONS[threshold[1]](_numbers(column), float(threshold[2]))
        else:
            is_positive = _by_value(column, positive)
    return np.asarray(is_positive, np.uint8)[column.codes]


def _numbers(column: Column) -> NDArray[np.float64]:
    numbers = try_numbers(column.values)
    if (bad := ~np.isfinite(numbers)).any():
        raise _bad_label(column, bad, "is no number, so it can't meet a threshold. Correct it")
    last, others = numbers[column.codes[-1]], numbers[column.codes[:-1]]
    if len(others) >= _FEWEST_TO_TOTAL and last > others.max() and np.isclose(last, others.sum()):
        raise _bad_label(column, numbers == last, "is the sum of all others. Remove the totals")
    return numbers


def _spellings(values: pa.Array) -> NDArray[np.object_]:
    """Gives each label one spelling: Yes becomes yes, and +1 and 1e0 become 1."""
    numbers = try_numbers(values)
    return np.where(np.isnan(numbers), to_numpy(pc.utf8_lower(values)), _texts(numbers + 0.0))


def _texts(numbers: NDArray[np.float64]) -> NDArray[np.object_]:
    return to_numpy(clean(pa.array(numbers)))


def _by_value(column: Column, positive: Positive) -> NDArray[np.bool_]:
    labels = _spellings(column.values)
    counts = np.bincount(column.codes, minlength=len(labels))
    seen = ", ".join(quoted(column.values[i].as_py()) for i in np.argsort(-counts)[:6].tolist())
    if positive is None:
        pair = max(_PAIRS, key=lambda pair: counts[np.isin(labels, pair)].sum())
        if (other := ~np.isin(labels, pair)).any():
            raise _bad_label(
                column,
                other,
                f"is neither {pair[0]} nor {pair[1]}; the commonest are {seen}. Correct it, or "
                "say what is positive with `data.positive` (`--positive` for init): a value, a "
                'list of values, or a threshold such as "> 3"',
            )
        return np.asarray(labels == pair[1])
    wanted: list[LabelValue] = positive if isinstance(positive, list) else [positive]
    spellings = _spellings(clean(pa.array([str(value) for value in wanted], TEXT))).tolist()
    if isinstance(positive, bool):  # some YAML writers make true of yes
        spellings = [pair[positive] for pair in _PAIRS]
    is_positive = np.isin(labels, spellings)
    if not is_positive.any():
        raise CellError(0, f"no label is {positive!r}, only {seen}. Correct `data.positive`")
    if not isinstance(positive, list):
        negative = labels[np.where(is_positive, -1, counts).argmax()]
        if (third := ~is_positive & (labels != negative)).any():
            raise _bad_label(
                column,
                third,
                f"is a third value, beside {positive!r} and {quoted(negative)}. Correct it, or "
                f"make all others negative with a list: `data.positive: [{positive}]`",
            )
    return is_positive


def _bad_label(column: Column, bad: NDArray[np.bool_], problem: str) -> CellError:
    index = int(bad.argmax())
    return CellError(index, f"the label {quoted(column.values[index].as_py())} {problem}")
