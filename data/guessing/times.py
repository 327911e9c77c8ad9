"""Which columns hold dates, and which of them tell when each row happened."""

import math
import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from data.errors import DataError, flag
from data.guessing.date_parts import joined_parts, starts_again, subject_of
from data.guessing.names import (
    CODE_WORDS,
    OTHER_DATES,
    QUANTITY_WORDS,
    TIME_WORDS,
    has_word,
    names_a_version,
    names_an_id,
    words_of,
)
from data.guessing.notation import date_readings
from data.reading.cells import ITEM_MARK, holds_any, is_missing, matches, try_numbers
from data.reading.dates import DATE_SHAPE, ISO, UNIX
from data.reading.spool import Column, Spool

DOTTED = r"\d+\.\d+\.\d\d?"  # a version, or a date without a clock
_DIGIT_DATE = r"\d{5,19}(\.\d+)?|.*e\+\d+"
# Dates on which a row was stored. They stand in for the event's time only if there is no other.
BOOKKEEPING_DATES = (
    "(update.*|modif.*|load.*|ingest.*|insert.*|export.*|process.*|sync.*|etl|snapshot.*|dump.*|"
    "extract.*)"
)
_NAMES_A_DAY_NUMBER = re.compile(
    r"((event|log|click|impression|unix|epoch) )?(day|week)( (id|no|nr|num|number|index|idx|key))?"
)


def all_match(values: pa.Array, pattern: str) -> bool:
    """Whether there are values, and all that are not missing match the pattern."""
    for some in (values[:100], values):  # the first few nearly always settle it
        missing = is_missing(some)
        if not (matches(some, pattern) | missing).all():
            return False
    return not missing.all()


def holds_versions(column: Column) -> bool:
    """Whether values such as 1.2.10 are named as versions, or are mostly impossible as dates."""
    values = column.values
    return all_match(values, DOTTED) and (
        names_a_version(column.name)
        or not (all_match(values, r"\d\d\.\d\d\.\d\d|\d{4}.*") or date_readings(values))
    )


def holds_written_dates(column: Column) -> bool:
    """Values such as 1.2.10 are more often versions, and count only under a name of times."""
    if holds_any(column.values, ITEM_MARK.encode()):  # lists of dates
        return False
    if all_match(column.values, DOTTED) and not all_match(column.values, r"(\d\d)+\.\d\d\.\d\d"):
        return has_word(column.name, TIME_WORDS) and not holds_versions(column)
    return all_match(column.values, DATE_SHAPE) and not holds_versions(column)


def digit_date_format(column: Column) -> str | None:
    """Returns the format of Unix times and of dates such as 20240131."""
    name, values = column.name, column.values
    if len(values) < 3 or names_an_id(name) or not all_match(values, _DIGIT_DATE):
        return None
    for format, moments in date_readings(values).items():
        years = moments[~np.isnat(moments)].astype("datetime64[Y]").astype(int) + 1970
        recent = years.min() >= 1995 and years.max() < 2035 and not has_word(name, CODE_WORDS)
        telling = format in (ISO, UNIX) and recent and not has_word(name, QUANTITY_WORDS)
        if (telling or has_word(name, TIME_WORDS)) and format not in ("%Y%m", "%m%Y"):
            return format
    return None


def holds_raw_times(column: Column) -> bool:
    """Whether it holds times that only give an order, such as a spreadsheet's day numbers."""
    if has_word(column.name, "(timestamp|ts)"):
        return all_match(column.values, r"[\d.]+")
    return has_word(column.name, TIME_WORDS) and all_match(column.values, r"[34]\d{4}(\.\d+)?")


def event_times(spool: Spool, names: Sequence[str]) -> list[str | list[str]]:
    """Returns the columns that may tell when each row happened, the likeliest first."""
    found, not_alone = joined_parts(spool, names)
    found += [[n] for n in names if n not in not_alone and _holds_event_times(spool, n)]
    found = [each for each in found if any(_varies(spool, name) for name in each)]

    def merit(columns: list[str]) -> tuple[bool, bool, int]:
        moments = math.prod(len(spool.column(name).values) for name in columns)
        return not has_word(columns[0], BOOKKEEPING_DATES), not subject_of(columns[0]), moments

    ranked = sorted(found, key=merit, reverse=True) if len(found) > 1 else found
    cyclic = [each for each in ranked if len(each) == 1 and _is_cyclic(spool, each[0])]
    if cyclic and cyclic == ranked:
        raise DataError(
            f"Column {cyclic[0][0]!r} seems to start again at a new month or year, so it doesn't "
            "put the rows in order. Add a column of the month or the year. If it does count on, "
            f"pass {flag('split', {'by': 'time', 'column': cyclic[0][0]})}."
        )
    return [each if len(each) > 1 else each[0] for each in ranked if each not in cyclic]


def _is_cyclic(spool: Spool, name: str) -> bool:
    return has_word(name, "(day|week)") and starts_again(spool.column(name))


def _varies(spool: Spool, name: str) -> bool:
    return len(spool.head(name)) > 1 or len(spool.column(name).values) > 1  # the head is one file's


def _holds_event_times(spool: Spool, name: str) -> bool:
    head = spool.head(name)  # it spares loading most columns
    if holds_any(head, ITEM_MARK.encode()):
        return False
    if has_word(name, OTHER_DATES) or not (
        has_word(name, TIME_WORDS) or all_match(head, f"{DATE_SHAPE}|{_DIGIT_DATE}")
    ):
        return False
    if matches(head, DATE_SHAPE).all() and not matches(head, DOTTED).any():
        return True
    column = spool.column(name)
    missing = is_missing(column.values)
    if missing.any() and missing[column.codes].mean() > 0.5:  # such as the time of a purchase
        return False
    if holds_written_dates(column) or digit_date_format(column) or holds_raw_times(column):
        return True
    if not has_word(column.name, "(time|date|day|week|month|dt|ds)"):
        return False
    numbers = try_numbers(column.values)
    if np.isnan(numbers[~missing]).any():
        return False
    words = words_of(column.name)
    if words[-1] in ("date", "dt", "ds") or words in (["date", "id"], ["date", "key"]):
        return bool(np.nanmax(numbers) > 1)  # a flag such as has_date is none
    # Up to 7 it may be a weekday.
    if _NAMES_A_DAY_NUMBER.fullmatch(" ".join(words)) and np.nanmax(numbers) > 7:
        return True
    # A `time` may be a duration, unless the rows are in its order.
    return len(numbers) > 2 and bool((np.diff(numbers[column.codes]) >= 0).all())
