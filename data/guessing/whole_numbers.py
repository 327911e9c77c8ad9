"""Tells codes from quantities in a column of many distinct whole numbers."""

import numpy as np
from numpy.typing import NDArray

from data.guessing.names import CODE_WORDS, QUANTITY_WORDS, SURE_QUANTITY_WORDS, has_word
from data.guessing.notation import Guess
from data.options import Role
from data.reading.spool import Counts, SplitColumn


def code_or_quantity(column: SplitColumn, numbers: NDArray[np.float64]) -> Guess[Role]:
    """Judges by the name, and then by the training rows. `numbers` are the column's values."""
    code, quantity = has_word(column.name, CODE_WORDS), has_word(column.name, QUANTITY_WORDS)
    if has_word(column.name, SURE_QUANTITY_WORDS) or (quantity and not code):
        return Guess("numeric", "whole numbers, named like a quantity")
    seen = np.flatnonzero((column.counts > 0) & ~np.isnan(numbers))
    seen = seen[np.argsort(numbers[seen])]
    numbers, rows, positives = numbers[seen], column.counts[seen], column.positives[seen]
    differ, uneven = _adjacent_numbers_differ(rows, positives), _has_uneven_frequencies(rows)
    trend, is_steady = _trend(rows, positives)
    if code and not quantity:
        return Guess("categorical", "whole numbers, named like a code", is_steady and not differ)
    if _tails_off_at_both_ends(numbers, rows):  # as ages do
        reason = "quantities: middling numbers are the commonest"
        return Guess("numeric", reason, differ or not trend)
    if differ and (uneven or not is_steady):
        return Guess("categorical", "codes: adjacent numbers differ in positive rate", is_steady)
    if trend:
        # Ids are often given out by age or popularity, so they can have a trend too. With few
        # rows for each number, the comparison of adjacent ones can't rule them out.
        may_be_ids = np.ptp(numbers) < 5 * len(rows) and np.median(rows) < 20 < len(rows) / 10
        reason = "quantities: the positive rate follows the number"
        return Guess("numeric", reason, bool(differ or uneven or may_be_ids))
    is_round = np.bincount((numbers % 10).astype(int)).max() > len(rows) / 2  # as prices are
    counts_up = numbers[0] in (0, 1) and numbers[-1] < 1.3 * len(rows)
    if (uneven and not is_round) or (counts_up and 2 <= rows.mean() > rows.var() / 2):
        return Guess("categorical", "probably codes, by how often each occurs", doubtful=True)
    return Guess("numeric", "whole numbers; if they are codes, make it categorical", doubtful=True)


def _adjacent_numbers_differ(rows: Counts, positives: Counts) -> bool:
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
