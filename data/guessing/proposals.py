"""The roles that `study.init` proposes. A study file then decides, so these rules may improve."""

import re

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from data.guessing.roles import (
    DOTTED,
    LEAST_SHARE_OF_LISTS,
    Inferred,
    all_match,
    holds_versions,
    is_unique_per_row,
    lists_of_floats,
    named_as_id,
)
from data.options import Role
from data.reading.cells import (
    BRACKETED,
    ITEM_MARK,
    clean,
    is_missing,
    matches,
    split_items,
    to_numpy,
    try_numbers,
)
from data.reading.dates import DATE_SHAPE, ISO, UNIX, date_readings
from data.reading.spool import Column, Counts, SplitColumn

DOUBT = "CHECK: "  # starts the reason of a guess that the evidence doesn't settle

_RECBOLE_TYPES: dict[str, Role] = {
    "token_seq": "multi_valued",
    "float": "numeric",
    "float_seq": "ignore",
}
# Words in a column's name, each also in the plural.
_TIME_WORDS = "(time|date|day|hour|week|month|timestamp|datetime|stamp|epoch|ts|dt|ds|at|when)"
_QUANTITY_WORDS = (
    "(age|count|cnt|n|num|total|sum|avg|mean|min|max|per|price|cost|amount|spend|spent|bid|fee|"
    "income|salary|revenue|balance|budget|quantity|qty|size|length|len|width|height|weight|depth|"
    "distance|duration|tenure|second|sec|minute|hour|day|week|month|year|score|rank|position|pos|"
    "percent|pct|rate|view|click|impression|visit|order|purchase|follower|like|vote|cent)"
)
_CODE_WORDS = (
    "(id|os|channel|type|kind|class|group|segment|cluster|model|make|version|status|state|source|"
    "medium|carrier|browser|platform|language|lang|locale|domain|placement|slot|creative|cat|cate|"
    "category|genre|brand|seller|merchant|vendor|author|artist|occupation|job|province|district|"
    "area|geo|dma|zone|department|dept|network|exchange|page|topic|code)"
)
# What pandas, Spark and R call a saved row index. A nameless first column is called 0.
_INDEX_NAMES = r"0|Unnamed: 0(\.\d)?|index|level_0|_c0|X|\.\.\.1"
_COUNTS_OF = "(count|cnt|n|num|total|sum|avg|mean|per|price|age)"


def words_in(column: Column, pattern: str) -> bool:
    """Whether a word of the column's name, such as `itemPrice` or `item_price`, fits."""
    name = re.sub(r"([a-z])([A-Z])", r"\1 \2", re.sub(r":\w+$", "", column.name)).lower()
    return any(re.fullmatch(f"{pattern}s?", word) for word in re.findall(r"[a-z]+", name))


def guess_role(column: SplitColumn, inferred: Inferred) -> Inferred:
    """Improves on the role that the column would get if the study file gave it none."""
    if inferred.reason == "empty":
        return inferred
    _, colon, kind = column.name.rpartition(":")
    if colon and kind == "token":
        return Inferred("categorical", "its header says token")
    if inferred.role == "dates":
        if not holds_dates(column):
            return Inferred("categorical", f"{DOUBT}version numbers, or else dates")
        return inferred
    if format := digit_date_format(column):
        return Inferred("dates", "Unix times" if format == UNIX else "dates made of digits")
    if holds_raw_times(column):
        return Inferred("ignore", "raw times, which never recur in new rows")
    if colon and kind in _RECBOLE_TYPES:
        return Inferred(_RECBOLE_TYPES[kind], f"its header says {kind}", separator=" ")
    if lists := _guess_lists(column, inferred):
        return lists
    if inferred.reason == "numbers" and words_in(column, "id") and named_as_id(column):
        return Inferred("categorical", "numbers, named like an id")  # such as 1234.1612345678
    if inferred.reason == "many whole numbers":
        if re.fullmatch(_INDEX_NAMES, column.name) and is_unique_per_row(column):
            return Inferred("ignore", "a saved index, which is unique per row")
        return _code_or_quantity(column)
    if (
        inferred.reason == "few whole numbers"
        and len(column.values) > 2
        and words_in(column, _COUNTS_OF)
        and not words_in(column, _CODE_WORDS)
    ):
        return Inferred("numeric", "whole numbers, named like a quantity")
    return inferred


def holds_dates(column: Column) -> bool:
    """Whether the column holds written dates. Values such as 1.2.10 are more often versions."""
    if all_match(column, DOTTED) and not all_match(column, r"(\d\d)+\.\d\d\.\d\d"):
        return words_in(column, _TIME_WORDS) and not holds_versions(column)
    return all_match(column, DATE_SHAPE) and not holds_versions(column)


def holds_raw_times(column: Column) -> bool:
    """Whether it holds times that only give an order, such as a spreadsheet's day numbers."""
    if words_in(column, "(timestamp|ts)"):
        return all_match(column, r"[\d.]+")
    return words_in(column, _TIME_WORDS) and all_match(column, r"[34]\d{4}(\.\d+)?")


def digit_date_format(column: Column) -> str | None:
    """Returns the format of Unix times and of dates such as 20240131."""
    if (
        len(column.values) < 3
        or named_as_id(column)
        or not all_match(column, r"\d{5,19}(\.\d+)?|.*e\+\d+")
    ):
        return None
    for format, moments in date_readings(column.values).items():
        years = moments[~np.isnat(moments)].astype("datetime64[Y]").astype(int) + 1970
        recent = years.min() >= 1995 and years.max() < 2035 and not words_in(column, _CODE_WORDS)
        telling = format in (ISO, UNIX) and recent and not words_in(column, _QUANTITY_WORDS)
        if (telling or words_in(column, _TIME_WORDS)) and format not in ("%Y%m", "%m%Y"):
            return format
    return None


def _guess_lists(column: SplitColumn, inferred: Inferred) -> Inferred | None:
    values = column.values.filter((column.counts > 0) & ~is_missing(column.values))[:10_000]
    if not values or inferred.role == "numeric" or matches(values, f".*{ITEM_MARK}.*").any():
        return None
    if matches(values, BRACKETED).mean() > 0.5:
        items = clean(split_items(values, ITEM_MARK, brackets=True).flatten())
        return lists_of_floats(items) or Inferred("multi_valued", "lists in brackets")
    if inferred.role == "multi_valued" or "look like numbers" in (inferred.warning or ""):
        return None
    for separator in "^;, ":
        lists = pc.split_pattern(values, separator)
        lengths, items = to_numpy(pc.list_value_length(lists)), clean(lists.flatten())
        # Prose and names hold these marks too, but their pieces don't recur in varying numbers.
        recur = len(set(lengths)) > 1 and 2 * len(items.unique()) <= len(values)
        ids = lengths.max() > 2 and matches(items, r"[A-Za-z_]*\d+").all()
        if (lengths > 1).mean() >= LEAST_SHARE_OF_LISTS and (separator == "^" or recur or ids):
            reason = f"{DOUBT * (separator in ', ' and not ids)}lists joined by {separator!r}"
            return Inferred("multi_valued", reason, separator=separator)
    return None


def _code_or_quantity(column: SplitColumn) -> Inferred:
    """Judges many distinct whole numbers by their name, and then by the training rows."""
    numbers = try_numbers(column.values)
    seen = np.flatnonzero((column.counts > 0) & ~np.isnan(numbers))
    seen = seen[np.argsort(numbers[seen])]
    numbers, rows = numbers[seen], column.counts[seen]
    code, quantity = words_in(column, _CODE_WORDS), words_in(column, _QUANTITY_WORDS)
    if words_in(column, _COUNTS_OF) or (quantity and not code):
        return Inferred("numeric", "whole numbers, named like a quantity")
    positives = column.positives[seen]
    differ, uneven = _neighbours_differ(rows, positives), _has_uneven_frequencies(rows)
    trend, is_steady = _trend(rows, positives)
    if code and not quantity:
        doubt = DOUBT * (is_steady and not differ)
        return Inferred("categorical", f"{doubt}whole numbers, named like a code")
    if _tails_off_at_both_ends(numbers, rows):  # as ages do
        doubt = DOUBT * (differ or not trend)
        return Inferred("numeric", f"{doubt}quantities: middling numbers are the commonest")
    if differ and (uneven or not is_steady):
        doubt = DOUBT * is_steady
        return Inferred(
            "categorical", f"{doubt}codes: neighbouring numbers differ in positive rate"
        )
    if trend:
        # Ids are often given out by age or popularity, so they can have a trend too. With few
        # rows for each number, the comparison of neighbours can't rule them out.
        may_be_ids = np.ptp(numbers) < 5 * len(rows) and np.median(rows) < 20 < len(rows) / 10
        doubt = DOUBT * bool(differ or uneven or may_be_ids)
        return Inferred("numeric", f"{doubt}quantities: the positive rate follows the number")
    is_round = np.bincount((numbers % 10).astype(int)).max() > len(rows) / 2  # as prices are
    counts_up = numbers[0] in (0, 1) and numbers[-1] < 1.3 * len(rows)
    if (uneven and not is_round) or (counts_up and 2 <= rows.mean() > rows.var() / 2):
        return Inferred("categorical", f"{DOUBT}probably codes, by how often each occurs")
    return Inferred("numeric", f"{DOUBT}whole numbers; if they are codes, make it categorical")


def _neighbours_differ(rows: Counts, positives: Counts) -> bool:
    """Whether adjacent values differ in positive rate nearly as much as unrelated values do."""

    def excess(order: NDArray[np.intp]) -> tuple[float, int]:
        """Returns the mean χ² of successive pairs, less the 1 of chance, and their number."""
        (n, m), (a, b) = ((each[order][:-1], each[order][1:]) for each in (rows * 1.0, positives))
        spread = n * m * (a + b) * (n + m - a - b)
        informative = (spread > 0) & (n + m > 2)
        chi2 = ((n + m - 1) * (a * m - b * n) ** 2)[informative] / spread[informative]
        # Clipping keeps a few common values from deciding for all.
        return float((chi2.clip(max=15) - 1).sum() / max(1, len(chi2))), len(chi2)

    near, pairs = excess(np.arange(len(rows)))
    far, _ = excess(np.random.RandomState(0).permutation(len(rows)))
    return bool(near * np.sqrt(pairs) > 5 and near > 0.4 * far)


def _trend(rows: Counts, positives: Counts) -> tuple[bool, bool]:
    """Whether the positive rate differs between 15 quantiles, and whether it rises or falls."""
    below, rate = np.cumsum(rows) - rows, positives.sum() / rows.sum()
    bins, ranks = below * 15 // rows.sum(), (below + rows / 2) / rows.sum() - 0.5
    surplus, variances = positives - rows * rate, rows * rate * (1 - rate) + 1e-9
    chi2 = (np.bincount(bins, surplus) ** 2 / (np.bincount(bins, variances) + 1e-9)).sum()
    linear = (ranks @ surplus) ** 2 / (ranks**2 @ variances + 1e-9)
    is_steady = bool(linear > max(13, chi2 / 2))  # chance passes 13 and 40 once in 3,000 columns
    return bool(chi2 > 40) or is_steady, is_steady


def _tails_off_at_both_ends(numbers: NDArray[np.float64], rows: Counts) -> bool:
    tenth = max(1, len(rows) // 10)
    ends = max(rows[: (tenth + 1) // 2].mean(), rows[-tenth:].mean())
    return bool(numbers[0] > 1 and np.ptp(numbers) < 1.3 * len(rows) and ends < np.median(rows) / 3)


def _has_uneven_frequencies(rows: Counts) -> bool:
    """A quantity has a smooth histogram, while codes are popular or rare at random."""
    before, middle, after = rows[:-2], rows[1:-1], rows[2:]
    total = before + middle + after
    bumps = ((middle - np.sqrt(before * after)) ** 2 / total)[total >= 12]
    return bool(len(bumps) >= 15 and np.median(bumps) > 1)
