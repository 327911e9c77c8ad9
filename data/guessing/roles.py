"""The role of a column that the study file gives none.

All rows decide whether a column holds numbers, dates or text, but only training rows are counted.
"""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from data.errors import CellError, flag, quoted
from data.guessing import names
from data.guessing.notation import LEAST_SHARE_OF_LISTS, Guess, date_readings, list_separator
from data.guessing.times import (
    all_match,
    digit_date_format,
    holds_raw_times,
    holds_versions,
    holds_written_dates,
)
from data.guessing.whole_numbers import code_or_quantity
from data.options import Role, TableOptions, separator_of
from data.reading.cells import (
    BRACKETED,
    ITEM_MARK,
    PLAIN_NUMBER,
    UNCLEAR_COMMA,
    clean,
    holds_any,
    is_missing,
    matches,
    split_items,
    to_numpy,
    try_numbers,
)
from data.reading.dates import DATE_SHAPE, UNIX
from data.reading.spool import SplitColumn

AS_STORED = "as in the stored run"
UNIQUE = "unique per row"
PASSING = "its values don't come again after the training rows"
_FEWEST_UNIQUE_ROWS = 50  # below this, any column may be unique by chance
_MOST_ROWS_OF_A_REQUEST = 50  # on average
_FEW_DATES = 30
_CODE = r"[+-]?(0\d+|\d{16,})"  # as a number, it would lose digits
# $12.50, 12 %, (12), 12- and 12.5 kg, in any script's digits
_DRESSED_NUMBER = (
    r"[(+-]?\p{Sc}? ?-?\p{Nd}+([, .]\p{Nd}{3})*([.,\x{ff0e}]\p{Nd}+)?( ?[)%\p{Sc}-]| \pL{1,3})?"
)
_STARTS_LIKE_A_NUMBER = r"[(+-]?\p{Sc}? ?-?[.\p{Nd}].*"
_RECBOLE_TYPES: dict[str, Role] = {
    "token_seq": "multi_valued",
    "float": "numeric",
    "float_seq": "ignore",
}


@dataclass(frozen=True)
class RoleGuess(Guess[Role]):
    separator: str | None = None  # of a list, where it is not the study file's
    warning: str | None = None  # what follows "Column 'name'" in a sentence


def guess_role(column: SplitColumn, options: TableOptions) -> RoleGuess:
    guess = _by_values(column, options)
    if guess.value != "ignore" and names.names_an_outcome(column.name):
        reason = "named like something that is known only after the click"
        advice = "If it is known before, give it a role."
        return RoleGuess("ignore", reason, warning=f"is left out: it is {reason}. {advice}")
    if guess.value != "categorical":
        return guess
    if is_unique_per_row(column):
        return RoleGuess("ignore", UNIQUE)
    distinct = np.count_nonzero(column.counts)
    if distinct >= 10 and _never_comes_again(column):
        return RoleGuess("ignore", PASSING)
    if distinct < _FEWEST_UNIQUE_ROWS:
        return guess
    mean = column.counts.sum() / distinct
    is_short = mean <= _MOST_ROWS_OF_A_REQUEST
    in_runs = is_short and _forms_runs(column)
    none_is_popular = is_short and column.counts.max() <= 5 * mean
    if names.names_a_request(column.name) or (
        names.may_name_a_request(column.name) and (in_runs or none_is_popular)
    ):
        return RoleGuess("ignore", "named like a request's id, which never comes again", True)
    if in_runs:  # it stays a field, since a table that is sorted by user looks the same
        reason = "each value's rows are adjacent; if it is a request's id, ignore it"
        return replace(guess, reason=reason, doubtful=True)
    return guess


def role_in_stored_field(column: SplitColumn, size: int, options: TableOptions) -> RoleGuess:
    """Finds the role that makes a field of this size, where a run stored only the size."""
    role: Role = "categorical"
    if _holds_lists(column, options):
        role = "multi_valued"
    elif size <= options.buckets + 1 and (numbers := _quantities(column)) is not None:
        counts = column.counts[~is_missing(column.values)]
        # Few whole numbers give one size in both roles, and those were categories.
        as_categories = np.count_nonzero(counts >= options.min_count) + 1
        are_codes = np.count_nonzero(counts) <= options.buckets or names.names_an_id(column.name)
        if not _are_whole(numbers, column) or not (size == as_categories or are_codes):
            role = "numeric"
    return RoleGuess(role, AS_STORED)


def is_unique_per_row(column: SplitColumn) -> bool:
    return bool(column.counts.sum() >= _FEWEST_UNIQUE_ROWS and column.counts.max() == 1)


def as_dates(column: SplitColumn) -> RoleGuess | None:
    if holds_written_dates(column):
        reason = "dates"
    elif format := digit_date_format(column):
        reason = "Unix times" if format == UNIX else "dates made of digits"
    else:
        return None
    if _are_few_and_far_apart(column):
        return RoleGuess("ignore", "a few dates far apart, for which a weekday would be an id")
    return RoleGuess("dates", reason)


def _are_few_and_far_apart(column: SplitColumn) -> bool:
    """As the starts of campaigns are. A later one is unlike the others of its weekday."""
    known = (column.counts > 0) & ~is_missing(column.values)
    if not 1 < (count := np.count_nonzero(known)) <= min(_FEW_DATES, column.counts.sum() / 100):
        return False
    readings = date_readings(column.values).values()
    spans = [int(np.ptp(each[known].astype("datetime64[D]").astype(int))) for each in readings]
    return bool(spans and min(spans) > 3 * count)


def as_lists(column: SplitColumn, options: TableOptions) -> RoleGuess | None:
    values = _training_sample(column)
    if holds_any(column.values, ITEM_MARK.encode()) and _holds_lists(column, options):
        return _of_items(pc.split_pattern(values, ITEM_MARK).flatten(), "lists")
    if holds_any(values, b"[{(") and matches(values, BRACKETED).mean() > 0.5:
        items = clean(split_items(values, ITEM_MARK, brackets=True).flatten())
        return _of_items(items, "lists in brackets")
    if _holds_lists(column, options):
        return RoleGuess("multi_valued", "several values per cell")
    return None


def as_joined_lists(column: SplitColumn) -> RoleGuess | None:
    mark = list_separator(_training_sample(column))
    return RoleGuess("multi_valued", mark.reason, mark.doubtful, mark.value) if mark else None


def _by_values(column: SplitColumn, options: TableOptions) -> RoleGuess:
    if not column.counts[to_numpy(pc.binary_length(column.values)) > 0].any():
        return RoleGuess("ignore", "empty")
    kind = column.name.rpartition(":")[2] if ":" in column.name else ""  # as in RecBole's headers
    if kind == "token":
        return RoleGuess("categorical", "its header says token")
    if dates := as_dates(column):
        return dates
    if all_match(column.values, DATE_SHAPE):
        if holds_any(column.values, ITEM_MARK.encode()):
            return RoleGuess("ignore", "lists of dates")
        if holds_versions(column):
            return RoleGuess("categorical", "version numbers")
        return RoleGuess("categorical", "version numbers, or else dates", doubtful=True)
    if holds_raw_times(column):
        return RoleGuess("ignore", "raw times, which never recur in new rows")
    if kind in _RECBOLE_TYPES:
        return RoleGuess(_RECBOLE_TYPES[kind], f"its header says {kind}", separator=" ")
    if lists := as_lists(column, options):
        return lists
    if not _mostly(column, _STARTS_LIKE_A_NUMBER):  # converting text to numbers is slow
        return as_joined_lists(column) or RoleGuess("categorical", "text")
    numbers = try_numbers(column.values)
    if (is_text := _is_text(column, numbers)).any():
        return _of_text(column, is_text, options)
    return _of_numbers(column, numbers, options.buckets)


def _of_numbers(column: SplitColumn, numbers: NDArray[np.float64], buckets: int) -> RoleGuess:
    name = column.name
    if matches(column.values, _CODE).any():
        return RoleGuess("categorical", "codes with leading zeros or many digits")
    if not _are_whole(numbers, column):
        if names.has_word(name, "id") and names.names_an_id(name):  # such as 1234.1612345678
            return RoleGuess("categorical", "numbers, named like an id")
        return RoleGuess("numeric", "numbers")
    if names.names_an_id(name):
        return RoleGuess("categorical", "whole numbers, named like an id")
    if np.count_nonzero(column.counts[~np.isnan(numbers)]) <= buckets:
        if names.names_a_quantity(name) and len(numbers) > 2:
            return RoleGuess("numeric", "whole numbers, named like a quantity")
        return RoleGuess("categorical", "few whole numbers")
    if len(numbers) == len(column.codes) and (
        names.names_an_index(name) or (np.diff(np.sort(numbers)) == 1).all()
    ):
        return RoleGuess("categorical", "row numbers")
    return RoleGuess(**vars(code_or_quantity(column, numbers)))


def _of_text(column: SplitColumn, is_text: NDArray[np.bool_], options: TableOptions) -> RoleGuess:
    if names.names_an_id(column.name) or not _mostly(column, _DRESSED_NUMBER, ~is_text):
        return as_joined_lists(column) or RoleGuess("categorical", "text")
    first = int(is_text.argmax())
    value = quoted(column.values[first].as_py())
    if np.count_nonzero(column.counts) > options.buckets:  # as categories, they would be lost
        raise CellError(
            first,
            f"{value} is no plain number, though most of the column looks like numbers. If they "
            "are quantities, leave bare numbers in it. If they are categories, pass "
            + flag("categorical", [*options.categorical, column.name]),
        )
    warning = (
        "is read as text, though most of its values look like numbers: "
        f"{column.place_of(first)} has {value}. If they are quantities, leave bare numbers in it."
    )
    return RoleGuess("categorical", "text that looks like numbers", warning=warning)


def _of_items(items: pa.Array, reason: str) -> RoleGuess:
    """Embeddings and maps of scores hold no categories."""
    if (
        all_match(items, rf"(.*=)?{PLAIN_NUMBER}")
        and pc.any(pc.match_substring(items, ".")).as_py()
    ):
        reason = "lists of fractional numbers"
        advice = "Give each number a column, or list it under `data.multi_valued` if they are ids."
        return RoleGuess("ignore", reason, warning=f"is left out: it holds {reason}. {advice}")
    return RoleGuess("multi_valued", reason)


def _training_sample(column: SplitColumn) -> pa.Array:
    values = column.values.take(np.flatnonzero(column.counts)[:10_000])
    return values.filter(~is_missing(values))


def _holds_lists(column: SplitColumn, options: TableOptions) -> bool:
    """Whether cells were lists in their file, or enough of them hold the value separator."""
    separator = separator_of(column.name, options.value_separator)
    if not holds_any(column.values, (ITEM_MARK + separator).encode()):
        return False
    values = column.values.filter(column.counts > 0)
    marked, joined = (to_numpy(pc.match_substring(values, m)) for m in (ITEM_MARK, separator))
    return bool(marked.any() or joined.mean() >= LEAST_SHARE_OF_LISTS)


def _is_text(column: SplitColumn, numbers: NDArray[np.float64]) -> NDArray[np.bool_]:
    is_text = np.isnan(numbers) & ~is_missing(column.values)
    if holds_any(column.values, b","):
        is_text &= ~matches(column.values, UNCLEAR_COMMA)
    return np.asarray(is_text)


def _quantities(column: SplitColumn) -> NDArray[np.float64] | None:
    numbers = try_numbers(column.values)
    return None if (_is_text(column, numbers) | matches(column.values, _CODE)).any() else numbers


def _are_whole(numbers: NDArray[np.float64], column: SplitColumn) -> bool:
    present = numbers[~is_missing(column.values)]
    return bool(np.isfinite(present).all() and (present == np.trunc(present)).all())


def _mostly(column: SplitColumn, pattern: str, also: NDArray[np.bool_] | bool = False) -> bool:
    """Whether nine in ten training rows that have a value match the pattern, or are `also`."""
    rows = column.counts * ~is_missing(column.values)
    return bool(rows[matches(column.values, pattern) | also].sum() >= 0.9 * rows.sum() > 0)


def _forms_runs(column: SplitColumn) -> bool:
    """Whether nearly every value has all its rows next to each other."""
    codes = column.codes
    return bool(np.count_nonzero(codes[1:] != codes[:-1]) < 1.1 * len(column.values))


def _never_comes_again(column: SplitColumn) -> bool:
    """Whether validation knows next to none of the values. One request may straddle the cut."""
    rows = np.bincount(column.split_codes[1], minlength=len(column.values))
    rows *= to_numpy(pc.binary_length(column.values)) > 0
    known = rows[column.counts > 0]
    few_values = np.count_nonzero(known) <= max(1, np.count_nonzero(rows) / 100)
    return bool(rows.sum() >= _FEWEST_UNIQUE_ROWS and few_values and known.sum() < rows.sum() / 5)
