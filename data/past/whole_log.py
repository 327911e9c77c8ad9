"""Gives each row of a whole log its past, and leaves the state in which the log ends."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from data.hashing import Hashes
from data.past.events import Events
from data.past.recipe import PastRecipe
from data.past.state import REMEMBERED_EVENTS, Past
from data.past.tallies import BUCKETS, Entries, LastItems, overall_rates
from data.shaping.clock import Clock, Moments, usual_end
from data.shaping.keys import latest, stamps_of
from data.threads import in_threads

_SLICE_ROWS = 1 << 16  # so that a slice's arrays stay in the CPU's cache
_TRAINED_SHARE = 0.995


class WholeLog:
    """`events` are sorted by time, and those that must not count have no weight. `now` is the
    moment from which each row looks back."""

    def __init__(self, recipe: PastRecipe, events: Events, now: Moments) -> None:
        self._recipe, self._events, self._now = recipe, events, now
        self._amounts = events.amounts(recipe.has_requests)
        self._end = usual_end(events.moments) if recipe.has_times else float(events.moments[-1])
        weights, self.horizon = (
            events.running_weights(),
            self._end - recipe.delay * recipe.has_times,
        )
        self._overall = overall_rates(weights, events.moments, now - recipe.delay)
        self._early = int(np.searchsorted(events.moments, self.horizon, side="right"))
        self._folded_weights = weights[self._early].copy()

    def count(self, keys: Hashes) -> tuple[NDArray[np.uint8], Entries]:
        """Returns rows × statistics of buckets, and the folded entries."""
        counts, moments, delay = self._recipe.counts, self._events.moments, self._recipe.delay
        buckets = np.empty((len(keys), len(counts.statistics)), np.uint8)
        order, keys = _by_key(keys)
        distinct = 1 + np.count_nonzero(keys[1:] != keys[:-1])
        like = counts.entries(keys[:0], moments[:0], self._amounts[:0])
        folded, filled = Entries(*(np.empty(distinct, each.dtype) for each in like)), 0

        def count_slice(whole_keys: slice) -> Entries:
            own, rows = keys[whole_keys], order[whole_keys]
            amounts = self._amounts.take(rows, axis=0)
            entries = counts.running(counts.entries(own, moments.take(rows), amounts))
            for start in range(0, len(rows), _SLICE_ROWS):  # one key may have half of all rows
                part = slice(start, start + _SLICE_ROWS)
                now = self._now.take(rows[part])
                seen = counts.seen(
                    entries, latest(entries.stamps, stamps_of(own[part], now - delay))
                )
                buckets[rows[part]] = counts.buckets(seen, now, self._overall.take(rows[part])).T
            return entries.last_until(self.horizon, counts.kept)

        for last in in_threads(count_slice, _slices(keys)):
            for target, new in zip(folded, last, strict=True):
                target[filled : filled + len(new)] = new
            filled += len(last.stamps)
        return buckets, Entries(*(each[:filled] for each in folded))

    def histories(self, users: Hashes, tally: LastItems) -> tuple["Histories", Entries]:
        clicks = self._recipe.clicks_in(self._events, users, tally)
        entries = tally.running(clicks.take(_by_key(users[self._events.clicks()])[0]))
        order, users = _by_key(users)
        found = np.empty(len(users), np.int32)
        for start in range(0, len(users), _SLICE_ROWS):
            part = slice(start, start + _SLICE_ROWS)
            cutoffs = self._now.take(order[part]) - self._recipe.delay
            found[order[part]] = latest(entries.stamps, stamps_of(users[part], cutoffs))
        return Histories(tally, entries, found), entries.last_until(self.horizon, tally.kept)

    def state(
        self,
        recipe: PastRecipe,
        clock: Clock | None,
        items: Hashes,
        folded: list[Entries],
        is_event: NDArray[np.bool_],
    ) -> Past:
        events, early = self._events, self._early
        marks = events.fingerprints[:early][is_event[:early]] if clock else events.fingerprints[:0]
        marks.sort()
        is_recent = is_event[early:] & (events.moments[early:] <= self._end)
        recent = events.take(early + np.flatnonzero(is_recent))
        return Past(
            recipe,
            clock,
            items,
            folded,
            self._folded_weights,
            marks[-REMEMBERED_EVENTS:],
            recent,
            self.horizon,
            float(events.moments[0]),
            self._end,
            self._reach() if clock else 0.0,
        )

    def _reach(self) -> float:
        """A half-life past the delay, or as stale as the counts of one training row in 100 were."""
        moments, delay = self._events.moments, self._recipe.delay
        some = moments[:: 1 + len(moments) // 100_000]
        last = np.searchsorted(moments, some - delay, side="right") - 1
        stale = (some - moments[last])[last >= 0]
        usual = float(np.quantile(stale, 0.99)) if len(stale) else 0.0
        return max(usual, delay + self._recipe.counts.half_lives[0])


@dataclass(frozen=True)
class Histories:
    """Each row's last items. They are spelt out only as they are written, since they are wide."""

    tally: LastItems
    entries: Entries
    found: NDArray[np.int32]

    def __getitem__(self, rows: NDArray[Any]) -> NDArray[Any]:
        return self.tally.seen(self.entries, self.found[rows].astype(np.intp))


def highest_trained(recipe: PastRecipe, buckets: NDArray[np.uint8]) -> list[int]:
    """Later rows have ages and counts that no training row had. They get the last usual bucket."""
    top = np.quantile(buckets, _TRAINED_SHARE, axis=0, method="higher")
    return list(np.where(recipe.counts.growing, top, BUCKETS - 1).tolist())


def _by_key(keys: Hashes) -> tuple[NDArray[np.uint32], Hashes]:
    """Returns the stable order of the keys as stamps hold them, and the keys in that order.

    Sorting numbers is many times faster than finding their order. So each row's index replaces the
    last bits of its key, and only keys that differ in those bits alone need a second look.
    """
    low = np.uint64((1 << max(11, len(keys).bit_length())) - 1)
    packed = keys & ~low
    packed |= np.arange(len(keys), dtype=np.uint32)
    packed.sort()
    packed &= low
    order = packed.astype(np.uint32)
    np.take(keys, order, out=packed, mode="clip")
    packed &= ~np.uint64((1 << 11) - 1)
    if (packed[1:] < packed[:-1]).any():
        again = np.argsort(packed, kind="stable")
        order, packed = order[again], packed[again]
    return order, packed


def _slices(keys: Hashes) -> Iterator[slice]:
    """Cuts sorted keys into slices that each hold all rows of their keys."""
    cuts = np.unique(np.searchsorted(keys, keys[::_SLICE_ROWS]))
    return (slice(*each) for each in pairwise([*cuts.tolist(), len(keys)]))
