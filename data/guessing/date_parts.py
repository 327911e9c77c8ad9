"""Columns such as `year`, `week` and `day`, which tell a row's time only together."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from data.guessing.names import OTHER_DATES, SURE_QUANTITY_WORDS, has_word, words_of
from data.reading.cells import is_missing, try_numbers
from data.reading.spool import Column, Spool

_RANGES = {
    "year": (1900, 2099),
    "month": (1, 12),
    "week": (0, 53),
    "day": (0, 366),
    "hour": (0, 99),
}
_PART = re.compile(
    r"(.*?) ?\b(year|month|week|day|hour)"
    r"(?: ?of ?year|(?<=day) ?of ?month|(?<=hour) ?of ?day)?(?: (?:id|no|nr|num|number))?"
)
_OF_THE_EVENT = re.compile(r"\b(event|log|click|impression|date|iso|calendar|utc|local)\b")
_NO_DATE = f"({OTHER_DATES}|{SURE_QUANTITY_WORDS}|of|this|past|next)"  # as in clicks_per_day


def _subject_and_part(name: str) -> tuple[str, str]:
    """Gives `order` and `month` for `order_month`. The event itself is the empty subject."""
    found = _PART.fullmatch(" ".join(words_of(name)))
    if not found or has_word(found[1], _NO_DATE):
        return "", ""
    return _OF_THE_EVENT.sub("", found[1]).strip(), found[2]


def part_of(name: str) -> str:
    """Returns year, month, week, day or hour, or else nothing."""
    return _subject_and_part(name)[1]


def subject_of(name: str) -> str:
    return _subject_and_part(name)[0]


def joined_parts(spool: Spool, names: Sequence[str]) -> tuple[list[list[str]], set[str]]:
    """Returns the lists of columns that make a time, and the columns that are none alone."""
    subjects: dict[str, list[str]] = {}
    for name in filter(part_of, names):
        subjects.setdefault(subject_of(name), []).append(name)
    found, not_alone = [], set[str]()
    for own in (each for each in subjects.values() if len(each) > 1):
        named, numbers = {}, {}
        for name in own:
            part = part_of(name)
            if part not in named and (values := _values_of_part(spool.column(name))) is not None:
                named[part], numbers[part] = name, values
        lists = [[named[part] for part in parts] for parts in _orders(numbers)]
        found += [each for each in lists if len(each) > 1]
        not_alone.update(name for each in lists if len(each) > 1 for name in each)
        # Beside a month, even one in words, or beside a week, this is a day of the month.
        has_coarser = "month" in map(part_of, own) or max(numbers.get("week", [0])) > 7
        if has_coarser and "day" in named and numbers["day"].max() <= 31:
            not_alone.add(named["day"])
    return found, not_alone


def _values_of_part(column: Column) -> NDArray[np.float64] | None:
    missing = is_missing(column.values)
    if missing.any() and missing[column.codes].mean() > 0.5:  # such as the month of a purchase
        return None
    numbers = np.unique(try_numbers(column.values)[~missing])
    low, high = _RANGES[part_of(column.name)]
    return numbers if np.isin(numbers, np.arange(low, high + 1)).all() else None


def _orders(numbers: dict[str, NDArray[np.float64]]) -> list[list[str]]:
    """Returns each choice of parts that puts the rows in order, with the coarsest part first."""
    year, month, week, day = (part in numbers for part in ("year", "month", "week", "day"))
    most = {part: each.max() for part, each in numbers.items()}
    # Many years beside a few days or weeks are the years of the items.
    ends_a_year = most.get("week", 0) >= 52 or most.get("day", 0) >= 365
    span = np.ptp(numbers["year"]) if year else 0
    years = span > 0 and (ends_a_year or span <= 2)
    coarser = ["year"] * year + ["month"] if month else ["year"] * bool(years)
    hour = ["hour"] * ("hour" in numbers)
    if month and day and most["day"] <= 31:
        return [[*coarser, "day", *hour]]
    # Up to 7, either may be a weekday.
    if day and most["day"] > (31 if week else 7) and coarser:
        return [[*coarser, "day", *hour]]
    if week and (most["week"] > 7 or (years and not month)):
        return [[*coarser, "week"], coarser]
    return [coarser]


def starts_again(column: Column) -> bool:
    """Whether a lone column of days or weeks runs past the end of a month or a year."""
    part, numbers = part_of(column.name), try_numbers(column.values)
    if part not in ("day", "week") or not np.isfinite(numbers).all() or numbers.min() > 2:
        return False
    most = numbers.max()
    ends = [(51, 53)] if part == "week" else [(28, 31), (363, 366)]
    end = next((low for low, high in ends if low <= most <= high), None)
    if end is None:
        return False
    if np.diff(np.sort(numbers)).max() > most / 3:  # as from 25 to 31, and then from 1 to 5
        return True
    # Or the rows are in order but for those ends. Files that each cover the whole are not.
    rows = numbers[column.codes]
    drops = np.flatnonzero(np.diff(rows) < 0)
    is_whole = rows[0] == numbers.min() and rows[-1] == most
    return bool(len(drops) and not is_whole and (rows[drops] - rows[drops + 1] >= end - 2).all())
