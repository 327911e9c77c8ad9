"""Which columns hold dates, and which of them tell when each row happened."""

import math
import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from data.guessing.names import (
    CODE_WORDS,
    QUANTITY_WORDS,
    TIME_WORDS,
    has_word,
    names_a_version,
    names_an_id,
    words_of,
)
from data.guessing.notation import date_readings
from data.reading.cells import is_missing, matches, try_numbers
from data.reading.dates import DATE_SHAPE, ISO, UNIX
from data.reading.spool import Column, Spool

DOTTED = r"\d+\.\d+\.\d\d?"  # a version, or a date without a clock
_DIGIT_DATE = r"\d{5,19}(\.\d+)?|.*e\+\d+"
# The columns that make one time together, each with the shape of its values.
DATE_PARTS = {"year": r"(19|20)\d\d", "month": r"0?[1-9]|1[0-2]", "day": r"\d\d?", "hour": r"\d\d?"}
# Dates of the user or the item, not of the event.
_OTHER_DATES = (
    "(birth.*|born|dob|sign.*|regist.*|join.*|since|release.*|launch.*|publish.*|expir.*|first|"
    "last|prev.*|open.*|account|member.*|end|due)"
)
# Dates on which a row was stored. They stand in for the event's time only if there is no other.
_BOOKKEEPING_DATES = "(update.*|modif.*|load.*|ingest.*|insert.*|export.*|process.*|sync.*|etl)"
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
    parts = _date_parts(spool, names)
    has_months = any(words_of(name) == ["month"] for name in names)
    found = [parts] if parts else []
    found += [[n] for n in names if n not in parts and _holds_event_times(spool, n, has_months)]
    found = [each for each in found if any(_varies(spool, name) for name in each)]

    def merit(columns: list[str]) -> tuple[bool, int]:
        moments = math.prod(len(spool.column(name).values) for name in columns)
        return not has_word(columns[0], _BOOKKEEPING_DATES), moments

    ranked = sorted(found, key=merit, reverse=True) if len(found) > 1 else found
    return [each if len(each) > 1 else each[0] for each in ranked]


def _varies(spool: Spool, name: str) -> bool:
    return len(spool.head(name)) > 1 or len(spool.column(name).values) > 1  # the head is one file's


def _date_parts(spool: Spool, names: Sequence[str]) -> list[str]:
    by_word, parts = {name.lower(): name for name in names}, []
    for word, shape in DATE_PARTS.items():
        if word not in by_word or not all_match(spool.head(by_word[word]), shape):
            break
        parts.append(by_word[word])
    return parts if len(parts) > 1 else []


def _holds_event_times(spool: Spool, name: str, has_months: bool) -> bool:
    head = spool.head(name)  # it spares loading most columns
    if has_word(name, _OTHER_DATES) or not (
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
    # Up to 7 it may be a weekday, and up to 31 a day of the month beside it.
    if _NAMES_A_DAY_NUMBER.fullmatch(" ".join(words)) and np.nanmax(numbers) > 7 + 24 * has_months:
        return True
    # A `time` may be a duration, unless the rows are in its order.
    return len(numbers) > 2 and bool((np.diff(numbers[column.codes]) >= 0).all())
