"""Converts a column of labels, such as yes and no or ratings, to 0 and 1."""

import difflib
import operator
import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from data.errors import CellError, DataError, flag, quoted
from data.options import THRESHOLD, LabelValue, Positive
from data.reading.cells import TEXT, clean, to_numpy, try_numbers
from data.reading.spool import Column, Counts

# Negative, then positive.
_PAIRS = (("0", "1"), ("-1", "1"), ("false", "true"), ("no", "yes"), ("n", "y"), ("f", "t"))
# Among fewer rows, the last label may be the sum of the others by chance.
_FEWEST_TO_TOTAL = 20
_COMPARISONS = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}


def read_labels(
    column: Column, positive: Positive, is_trusted: bool, may_lack: bool
) -> NDArray[np.uint8]:
    """With `may_lack`, some of the positive values may be absent, as in newer rows."""
    counts = np.bincount(column.codes, minlength=len(column.values))
    is_positive = _positive_values(column, positive, counts, is_whole=True)
    if isinstance(positive, list) and not is_trusted:
        _refuse_typos(column, positive, is_positive, may_lack)
        _refuse_twins(column, is_positive)
    return is_positive.astype(np.uint8)[column.codes]


class LabelStream:
    """Reads labels block by block, and refuses a third value in whichever block it comes."""

    def __init__(self, positive: Positive, is_trusted: bool = False) -> None:
        self._positive, self._is_trusted = positive, is_trusted
        self._accepted = pa.array([], TEXT)

    def read(self, block: Column) -> NDArray[np.uint8]:
        known = len(self._accepted)
        merged = pa.concat_arrays([self._accepted, block.values]).dictionary_encode()
        codes = to_numpy(merged.indices)[known:][block.codes]
        counts = np.bincount(codes, minlength=len(merged.dictionary))
        counts[:known] += len(codes)  # so that an error names a new value
        block = replace(block, values=merged.dictionary, codes=codes)
        is_positive = _positive_values(block, self._positive, counts, is_whole=False)
        if isinstance(self._positive, list) and not self._is_trusted:
            _refuse_twins(block, is_positive)
        if not threshold_of(self._positive):
            self._accepted = block.values
        return np.asarray(is_positive[codes], np.uint8)


def threshold_of(positive: Positive) -> re.Match[str] | None:
    return THRESHOLD.fullmatch(positive) if isinstance(positive, str) else None


def _positive_values(
    column: Column, positive: Positive, counts: Counts, is_whole: bool
) -> NDArray[np.bool_]:
    with column.naming_errors():
        if (empty := to_numpy(pc.equal(column.values, ""))).any():
            raise CellError(int(empty.argmax()), "the label is missing. Give it, or remove the row")
        if threshold := threshold_of(positive):
            return np.asarray(_COMPARISONS[threshold[1]](_numbers(column), float(threshold[2])))
        return _by_value(column, positive, counts, is_whole)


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
    respelled = clean(pa.array(numbers + 0.0))  # adding 0.0 turns -0 into 0
    return to_numpy(pc.if_else(np.isnan(numbers), pc.utf8_lower(values), respelled))


def _wanted(positive: LabelValue | list[LabelValue]) -> list[str]:
    if isinstance(positive, bool):  # some YAML writers make true of yes
        return [pair[positive] for pair in _PAIRS]
    values = positive if isinstance(positive, list) else [positive]
    return list(_spellings(clean(pa.array([str(value) for value in values], TEXT))))


def _by_value(
    column: Column, positive: Positive, counts: Counts, is_whole: bool
) -> NDArray[np.bool_]:
    labels = _spellings(column.values)
    commonest = column.values.take(np.argsort(-counts, kind="stable")[:10]).to_pylist()
    seen = ", ".join(map(quoted, commonest)) + ", ..." * (len(labels) > 10)
    if positive is None:
        pair = max(_PAIRS, key=lambda pair: counts[np.isin(labels, pair)].sum())
        if (other := ~np.isin(labels, pair)).any():
            example = [pair[1] if pair[1] in labels else commonest[-1]]
            raise _bad_label(
                column,
                other,
                f"is neither {pair[0]} nor {pair[1]}; the labels are {seen}. Correct it, or say "
                f"which labels are positive, as in {flag('positive', example)}. For ratings, "
                '`data.positive` also takes a threshold such as "> 3"',
            )
        return np.asarray(labels == pair[1])
    is_positive = np.isin(labels, _wanted(positive))
    # A block may lack positives, but can't hold two negative values unless a list allows it.
    may_lack = not is_whole and (isinstance(positive, list) or len(set(labels)) == 1)
    if not is_positive.any() and not may_lack:
        raise CellError(0, f"no label is {positive!r}, only {seen}. Correct `data.positive`")
    if not isinstance(positive, list):
        negative = labels[np.where(is_positive, -1, counts).argmax()]
        if (third := ~is_positive & (labels != negative)).any():
            listed = column.values.filter(is_positive).to_pylist() + _twins(column, is_positive)
            raise _bad_label(
                column,
                third,
                f"is a third value; the labels are {seen}. Correct it, or list the positive ones, "
                f"which makes all others negative: {flag('positive', listed)}",
            )
    return is_positive


def _twins(column: Column, is_positive: NDArray[np.bool_]) -> list[str]:
    """Returns the negative labels that differ from a positive one by punctuation or one letter."""

    def alike(one: str, other: str) -> bool:
        if re.findall(r"[\d<>=+]|^-", one) != re.findall(r"[\d<>=+]|^-", other):
            return False
        one, other = (re.sub(r"[\W_]", "", text.lower()) for text in (one, other))
        similar = difflib.SequenceMatcher(None, one, other).ratio() > 0.8
        return one == other or (similar and abs(len(one) - len(other)) <= 1)

    positives = column.values.filter(is_positive).to_pylist()[:100]
    others = column.values.filter(~is_positive & np.isnan(try_numbers(column.values)))
    return [label for label in others.to_pylist()[:100] if any(alike(label, p) for p in positives)]


def _refuse_typos(
    column: Column, positive: list[LabelValue], is_positive: NDArray[np.bool_], may_lack: bool
) -> None:
    labels, occurring = _spellings(column.values), column.values.filter(is_positive).to_pylist()
    others = column.values.filter(~is_positive).to_pylist()[:100]
    for value, spelling in zip(positive, _wanted(positive), strict=True):
        if spelling not in labels:
            absent = f"The positive value {value!r} never occurs in {column.name!r}."
            if near := difflib.get_close_matches(str(value), others, n=1):
                advice = f"Is it {near[0]!r}? Then pass {flag('positive', occurring + near)}."
                raise DataError(f"{absent} {advice}")
            if not may_lack:
                raise DataError(f"{absent} Correct it, or remove it from `data.positive`.")


def _refuse_twins(column: Column, is_positive: NDArray[np.bool_]) -> None:
    if twins := _twins(column, is_positive):
        occurring = column.values.filter(is_positive).to_pylist()
        raise DataError(
            f"The label {quoted(twins[0])} is nearly a positive one. To count it as positive, pass "
            f"{flag('positive', occurring + twins)}. If it is negative, list {column.name!r} under "
            "`data.trusted`."
        )


def _bad_label(column: Column, bad: NDArray[np.bool_], problem: str) -> CellError:
    index = int(bad.argmax())
    return CellError(index, f"the label {quoted(column.values[index].as_py())} {problem}")
