"""The role of a column that was given none.

Whether a column holds numbers, dates or text is a fact about the file, so every row has a say in
it. Whatever is counted is counted on training rows.
"""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from data.building.spool import Column
from data.cells import (
    ITEM_MARK,
    has_unclear_comma,
    is_missing,
    look_like_dates,
    matches,
    to_numpy,
    try_numbers,
)
from data.errors import quoted
from data.options import Role, TableOptions
from data.reading.table import folded
from data.sources import Counts

# Below this many rows, any column may be unique by chance.
_FEWEST_UNIQUE_ROWS = 50
_MOSTLY = 0.9
_LEAST_SHARE_OF_LISTS = 0.05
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


@dataclass(frozen=True)
class Inferred:
    role: Role
    reason: str
    warning: str | None = None


def is_unique_per_row(column: Column, counts: Counts) -> bool:
    return bool(counts.sum() >= _FEWEST_UNIQUE_ROWS and counts.max() == 1)


def infer_role(column: Column, counts: Counts, options: TableOptions) -> Inferred:
    if not counts[to_numpy(pc.binary_length(column.values)) > 0].any():
        return Inferred("ignore", "empty")
    present = ~is_missing(column.values)
    if present.any() and look_like_dates(column.values)[present].all():
        return Inferred("dates", "dates")
    if _holds_lists(column.values.filter(counts > 0), options.value_separator):
        return Inferred("multi_valued", "several values per cell")
    inferred = _number_or_category(column, counts, options.buckets)
    if inferred.role == "categorical" and is_unique_per_row(column, counts):
        warning = (
            f"Column {column.name!r} is unique per row, so it is left out. "
            "To keep it, list it under `data.categorical` or `data.numeric`."
        )
        return Inferred("ignore", "unique per row", f"{warning} {inferred.warning or ''}".strip())
    return inferred


def _holds_lists(values: pa.Array, separator: str) -> bool:
    if pc.any(pc.match_substring(values, ITEM_MARK)).as_py():
        return True
    return bool(to_numpy(pc.match_substring(values, separator)).mean() >= _LEAST_SHARE_OF_LISTS)


def _number_or_category(column: Column, counts: Counts, buckets: int) -> Inferred:
    present = ~is_missing(column.values)
    numbers = try_numbers(column.values)
    is_text = present & np.isnan(numbers) & ~has_unclear_comma(column.values)
    name = folded(column.name)
    named_as_id = _NAMES_A_THING.fullmatch(name) and not _PER.fullmatch(name)
    if is_text.any() or not present.any():
        warning = None if named_as_id else _stray_text_warning(column, counts, present, is_text)
        return Inferred("categorical", "text", warning)
    if matches(column.values, _CODE).any():
        return Inferred("categorical", "codes with leading zeros or many digits")
    whole = numbers[present] == np.trunc(numbers[present])
    if not whole.all() or not np.isfinite(numbers[present]).all():
        return Inferred("numeric", "numbers")
    if named_as_id:
        return Inferred("categorical", "whole numbers, named like an id")
    if np.count_nonzero(counts[present]) <= buckets:
        return Inferred("categorical", "few whole numbers")
    if len(numbers) == len(column.codes) and (np.diff(np.sort(numbers)) == 1).all():
        return Inferred("categorical", "row numbers")
    return Inferred("numeric", "many whole numbers")


def _stray_text_warning(
    column: Column, counts: Counts, present: NDArray[np.bool_], is_text: NDArray[np.bool_]
) -> str | None:
    like_numbers = present & (~is_text | matches(column.values, _DRESSED_NUMBER))
    if not is_text.any() or counts[like_numbers].sum() < _MOSTLY * counts[present].sum():
        return None
    first = int(is_text.argmax())
    value = column.values[first].as_py()
    return (
        f"Column {column.name!r} is read as text, though most of its values look like numbers: "
        f"{column.place_of(first)[1]} has {quoted(value)}. If they are quantities, leave bare "
        "numbers in it and list it under `data.numeric`."
    )
