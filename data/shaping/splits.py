"""Assigns each row to training (0), validation (1) or test (2)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from data.errors import DataError
from data.options import SPLITS, SplitOptions, fewest_of_a_class
from data.reading.spool import Column
from data.shaping.times import extent, ranks_of, read_times, splits_at

Parts = NDArray[np.uint8]


def at_random(rows: int, fractions: Sequence[float], seed: int) -> Parts:
    cuts, keys = list(_cuts(rows, fractions)), _shuffle_keys(rows, seed)
    return _parts(keys, *np.partition(keys, cuts)[cuts])


def in_order(rows: int, fractions: Sequence[float]) -> Parts:
    return _parts(np.arange(rows), *_cuts(rows, fractions))


def by_group(
    codes: NDArray[np.int32], name: str, split: SplitOptions, seed: int
) -> tuple[Parts, list[str]]:
    used = np.bincount(codes) > 0
    ranks = _shuffle_keys(int(used.sum()), seed).argsort().argsort()[np.cumsum(used) - 1][codes]
    parts = _parts(ranks, *_cuts_between_ranks(ranks, split.fractions, name))
    return parts, _lopsided_warning(parts, split, name)


def by_time(
    column: Column, labels: NDArray[np.uint8], split: SplitOptions, date_format: str | None
) -> tuple[Parts, list[str]]:
    """Holds out the latest rows, and keeps the rows of one moment together."""
    times, warnings = read_times(column, date_format)
    if split.at:
        parts = splits_at(split.at, column, times, date_format)[column.codes]
        if not (rows := np.bincount(parts, minlength=len(SPLITS))).all():
            raise DataError(
                f"`data.split.at` is {split.at}, which leaves no rows for the "
                f"{SPLITS[rows.argmin()]} split: {extent(column, times)}. Give the times at which "
                "validation and test begin."
            )
        return parts, warnings
    ranks = ranks_of(times)[column.codes]
    nearest = _cuts_between_ranks(ranks, split.fractions, column.name)
    cuts = _with_enough_positives(nearest, ranks, labels, split)
    parts = _parts(ranks, *cuts)
    if cuts == nearest:
        return parts, warnings + _lopsided_warning(parts, split, column.name)
    moved = (
        f"The cuts in {column.name!r} were moved from the fractions {split.fractions}, to give "
        f"each split enough rows of both classes. There are {_sizes(parts)}."
    )
    return parts, [*warnings, moved]


def with_whole_requests(parts: Parts, requests: NDArray[np.int32], by: str, name: str) -> Parts:
    """Gives each request the split in which it begins. Files may each number theirs from 1."""
    if by == "files":
        return parts
    rows = parts if by == "time" else np.arange(len(requests), dtype=np.uint32)
    first = np.full(int(requests.max()) + 1, rows.max(), rows.dtype)
    np.minimum.at(first, requests, rows)
    whole = first[requests] if by == "time" else parts[first[requests]]
    moved = np.count_nonzero(whole != parts) / np.count_nonzero(parts)
    if (by == "time" and moved > 0.25) or not np.bincount(whole, minlength=len(SPLITS)).all():
        raise DataError(
            f"The values of {name!r} come again all through the rows, so no split can keep each "
            "together. Name a column as `data.request` whose values stand for one request each."
        )
    return np.asarray(whole)


def drawn(units: NDArray[Any], share: float, seed: int) -> NDArray[np.bool_]:
    """Marks the rows of a seeded share of the units."""
    lots = np.random.PCG64([seed, 1]).random_raw(int(units.max()) + 1)
    return np.asarray(lots[units] < share * 2.0**64)


def _with_enough_positives(
    cuts: tuple[int, int], ranks: NDArray[np.intp], labels: NDArray[np.uint8], split: SplitOptions
) -> tuple[int, int]:
    """Moves the cuts as little as it must, or leaves them if no place will do.

    A split should have half its fraction of the rarer class, up to ten times `min_positives`.
    Training keeps at least half its fraction of the rows.
    """
    moments, fractions = int(ranks.max()) + 1, np.array(split.fractions)
    counts = np.bincount(2 * ranks + labels, minlength=2 * moments).reshape(-1, 2)
    before = np.concatenate([[[0, 0]], counts.cumsum(0)]).T  # classes × cuts: the earlier rows
    totals = before[:, -1]
    earliest = min(cuts[0], int(np.searchsorted(before.sum(0), fractions[0] * len(ranks) / 2)))

    def first_with(rows: NDArray[Any]) -> int:
        return max(int(np.searchsorted(before[each], rows[each])) for each in (0, 1))

    def last_with(rows: NDArray[Any]) -> int:
        return min(int(np.searchsorted(before[each], rows[each], "right")) - 1 for each in (0, 1))

    fewest = [fewest_of_a_class(round(f * len(ranks)), split.min_positives) for f in fractions]
    least = np.repeat(np.array(fewest)[:, None], 2, axis=1)  # splits × classes
    share = np.minimum(10 * split.min_positives, (fractions * totals.min() / 2).astype(int))
    wanted = np.maximum(least, np.outer(share, totals == totals.min()))
    for training, validation, test in (wanted, least) if split.min_positives else ():
        first = max(earliest, first_with(training))
        if first < moments:
            low, high = first_with(before[:, first] + validation), last_with(totals - test)
            if low <= high:
                second = min(max(cuts[1], low), high)
                return max(first, min(cuts[0], last_with(before[:, second] - validation))), second
    return cuts


def _shuffle_keys(count: int, seed: int) -> NDArray[np.uint64]:
    """Uses raw random numbers, which stay the same in every NumPy version. Shuffles may not."""
    return np.random.PCG64(seed).random_raw(count)


def _cuts(rows: int, fractions: Sequence[float]) -> tuple[int, int]:
    if rows < 3:
        raise DataError(f"There are {rows} rows, too few to split. Use more, or a larger `sample`.")
    test, validation = (max(1, round(rows * share)) for share in (fractions[2], fractions[1]))
    first = max(1, rows - validation - test)
    return first, min(rows - 1, max(first + 1, rows - test))


def _cuts_between_ranks(
    ranks: NDArray[np.intp], fractions: Sequence[float], name: str
) -> tuple[int, int]:
    """Cuts near the fractions, keeps rows of equal rank together, and leaves no split empty."""
    ends = np.cumsum(np.bincount(ranks))
    if len(ends) < 3:
        raise DataError(
            f"Column {name!r} has {len(ends)} distinct values, and three splits need three."
        )
    first, second = (int(np.abs(ends - cut).argmin()) + 1 for cut in _cuts(len(ranks), fractions))
    first = min(first, len(ends) - 2)
    return first, min(max(second, first + 1), len(ends) - 1)


def _parts(keys: NDArray[Any], validation_from: Any, test_from: Any) -> Parts:
    return np.asarray((keys >= validation_from).astype(np.uint8) + (keys >= test_from), np.uint8)


def _sizes(parts: Parts) -> str:
    rows = np.bincount(parts, minlength=len(SPLITS))
    return f"{rows[0]:,} training, {rows[1]:,} validation and {rows[2]:,} test rows"


def _lopsided_warning(parts: Parts, split: SplitOptions, column: str) -> list[str]:
    """Warns if a split has at most half or at least twice the rows that were asked for."""
    if (np.abs(np.log2(np.bincount(parts) / len(parts) / split.fractions)) < 1).all():
        return []
    return [
        f"The split has {_sizes(parts)}, far from the fractions {split.fractions}, because rows "
        f"with the same {column!r} stay together."
    ]
