"""The role of a column that the study file gives none.

Stored studies depend on these rules, so they may change only to correct a misreading. `guessing.py`
has the better ones that `study.init` writes down. All rows decide whether a column holds numbers,
dates or text, but only training rows are counted.
"""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from data.errors import quoted
from data.options import Role, TableOptions, separator_of
from data.reading.cells import (
    ITEM_MARK,
    PLAIN_NUMBER,
    UNCLEAR_COMMA,
    is_missing,
    matches,
    to_numpy,
    try_numbers,
)
from data.reading.dates import DATE_SHAPE, date_readings
from data.reading.spool import Column, SplitColumn
from data.reading.table import folded

# Below this many rows, any column may be unique by chance.
_FEWEST_UNIQUE_ROWS = 50
_MOSTLY = 0.9
LEAST_SHARE_OF_LISTS = 0.05
_CODE = r"[+-]?(0\d+|\d{16,})"  # as a number, it would lose digits
# $12.50, 12 %, (12), 12- and 12.5 kg, in any script's digits
_DRESSED_NUMBER = (
    r"[(+-]?\p{Sc}? ?-?\p{Nd}+([, .]\p{Nd}{3})*([.,\x{ff0e}]\p{Nd}+)?( ?[)%\p{Sc}-]| \pL{1,3})?"
)
_NAMES_A_THING = re.compile(
    r".*(?<!pa)(?<!val)(?<![^a-z]b)(?<!^b)id|.*(code|zip|hash)|c\d+|(.*[^a-z])?"
    r"(user|item|movie|ad|app|site|tag|shop|store|brand|product|customer|campaign|advertiser"
    r"|publisher|category|device|city|region|country|sku|ip|key)"
)
_PER = re.compile(r"(.*[^a-z])?per[^a-z].*")  # clicks_per_user is a quantity
_NAMES_A_VERSION = re.compile(r"vers|(?<![a-z])(ver|v|os|sdk|build|firmware|release$)(?![a-z])")
DOTTED = r"\d+\.\d+\.\d\d?"  # a version, or a date without a clock
FLOAT_LISTS = "lists of fractional numbers"


@dataclass(frozen=True)
class Inferred:
    role: Role
    reason: str
    warning: str | None = None  # what follows "Column 'name'" in a sentence
    separator: str | None = None  # of a list, where it was guessed


def is_unique_per_row(column: SplitColumn) -> bool:
    return bool(column.counts.sum() >= _FEWEST_UNIQUE_ROWS and column.counts.max() == 1)


def named_as_id(column: Column) -> bool:
    name = folded(column.name)
    return bool(_NAMES_A_THING.fullmatch(name) and not _PER.fullmatch(name))


def all_match(column: Column, pattern: str) -> bool:
    """Whether the column has values, and all that are not missing match the pattern."""
    present = column.values.filter(~is_missing(column.values))
    return bool(
        present and matches(present[:100], pattern).all() and matches(present, pattern).all()
    )


def holds_versions(column: Column) -> bool:
    """Whether values such as 1.2.10 are named as versions, or are mostly impossible as dates."""
    if not all_match(column, DOTTED):
        return False
    name = folded(column.name)
    named = _NAMES_A_VERSION.search(name) and not re.search("date|day|time", name)
    return bool(
        named
        or not (all_match(column, r"\d\d\.\d\d\.\d\d|\d{4}.*") or date_readings(column.values))
    )


def lists_of_floats(items: pa.Array) -> Inferred | None:
    """Embeddings and maps of scores hold no categories."""
    items = items.filter(~is_missing(items))
    if (
        matches(items, rf"(.*=)?{PLAIN_NUMBER}").all()
        and pc.any(pc.match_substring(items, ".")).as_py()
    ):
        advice = "Give each number a column, or list it under `data.multi_valued` if they are ids."
        return Inferred("ignore", FLOAT_LISTS, f"is left out: it holds {FLOAT_LISTS}. {advice}")
    return None


def infer_role(column: SplitColumn, options: TableOptions) -> Inferred:
    if not column.counts[to_numpy(pc.binary_length(column.values)) > 0].any():
        return Inferred("ignore", "empty")
    if all_match(column, DATE_SHAPE):
        if holds_versions(column):
            return Inferred("categorical", "version numbers")
        return Inferred("dates", "dates")
    values, several = column.values.filter(column.counts > 0), "several values per cell"
    if pc.any(pc.match_substring(values, ITEM_MARK)).as_py():
        items = pc.split_pattern(values[:10_000], ITEM_MARK).flatten()
        return lists_of_floats(items) or Inferred("multi_valued", several)
    separator = separator_of(column.name, options.value_separator)
    if to_numpy(pc.match_substring(values, separator)).mean() >= LEAST_SHARE_OF_LISTS:
        return Inferred("multi_valued", several)
    inferred = _number_or_category(column, options.buckets)
    if inferred.role == "categorical" and is_unique_per_row(column):
        warning = (
            "is unique per row, so it is left out. "
            "To keep it, list it under `data.categorical` or `data.numeric`."
        )
        return Inferred(
            "ignore",
            "unique per row",
            warning + (f" It {inferred.warning}" if inferred.warning else ""),
        )
    return inferred


def _number_or_category(column: SplitColumn, buckets: int) -> Inferred:
    present = ~is_missing(column.values)
    numbers = try_numbers(column.values)
    is_text = present & np.isnan(numbers) & ~matches(column.values, UNCLEAR_COMMA)
    if is_text.any() or not present.any():
        warning = None if named_as_id(column) else _stray_text_warning(column, present, is_text)
        return Inferred("categorical", "text", warning)
    if matches(column.values, _CODE).any():
        return Inferred("categorical", "codes with leading zeros or many digits")
    whole = numbers[present] == np.trunc(numbers[present])
    if not whole.all() or not np.isfinite(numbers[present]).all():
        return Inferred("numeric", "numbers")
    if named_as_id(column):
        return Inferred("categorical", "whole numbers, named like an id")
    if np.count_nonzero(column.counts[present]) <= buckets:
        return Inferred("categorical", "few whole numbers")
    if len(numbers) == len(column.codes) and (np.diff(np.sort(numbers)) == 1).all():
        return Inferred("categorical", "row numbers")
    return Inferred("numeric", "many whole numbers")


def _stray_text_warning(
    column: SplitColumn, present: NDArray[np.bool_], is_text: NDArray[np.bool_]
) -> str | None:
    like_numbers = present & (~is_text | matches(column.values, _DRESSED_NUMBER))
    if (
        not is_text.any()
        or column.counts[like_numbers].sum() < _MOSTLY * column.counts[present].sum()
    ):
        return None
    first = int(is_text.argmax())
    value = column.values[first].as_py()
    return (
        "is read as text, though most of its values look like numbers: "
        f"{column.place_of(first)} has {quoted(value)}. If they are quantities, leave bare "
        "numbers in it and list it under `data.numeric`."
    )
