"""The two things that the past keeps for each value of a key: faded counts, and the last items.

Both are entries that are sorted by key and time. A row finds the last entry that it may see, and
that entry tells all about the ones before it. The buckets are fixed, and not fitted to the training
rows, so a row's ids can't depend on any later label.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from data.hashing import Hashes
from data.shaping.clock import SECOND, Moments
from data.shaping.keys import Stamps, are_first, latest, stamps_of

BUCKETS = 64  # of each statistic
_SPANS = "short-term", "long-term", "all-time"
Floats = NDArray[np.float32]


class Entries(NamedTuple):
    stamps: Stamps
    facts: NDArray[Any]

    def take(self, rows: NDArray[Any]) -> "Entries":
        return Entries(self.stamps[rows], self.facts[rows])

    def merged(self, other: "Entries") -> "Entries":
        both = Entries(*map(np.concatenate, zip(self, other, strict=True)))
        return both.take(np.argsort(both.stamps, kind="stable"))

    def of_keys(self, stamps: Stamps) -> NDArray[np.intp]:
        """The positions of the entries that share their key with one of these stamps."""
        keys = np.unique(stamps.real)
        starts, ends = (np.searchsorted(self.stamps, keys + side) for side in (-1e30j, 1e30j))
        sizes = ends - starts
        return np.asarray(np.arange(sizes.sum()) + np.repeat(ends - sizes.cumsum(), sizes))

    def last_until(self, horizon: float, count: int) -> "Entries":
        """Keeps each key's last entries up to this time."""
        early = np.flatnonzero(self.stamps.imag <= horizon)
        keys = self.stamps.real[early]
        later = np.concatenate([keys[count:], np.full(min(count, len(keys)), -1.0)])
        return self.take(early[keys != later])


class Tally(Protocol):
    kept: int  # so many of a key's last entries tell all about its past

    def running(self, entries: Entries) -> Entries:
        """Makes each of the sorted entries tell of the earlier ones too."""

    def seen(self, entries: Entries, found: NDArray[np.intp]) -> NDArray[Any]:
        """What rows see, given the position of each one's last visible entry, or -1."""


@dataclass(frozen=True)
class Counts(Tally):
    """The rows and positives of each value of a key, faded with several half-lives."""

    half_lives: Sequence[float]  # in microseconds; the last one is infinite
    has_times: bool
    has_requests: bool
    kept = 1

    @property
    def statistics(self) -> tuple[str, ...]:
        kinds = ("rows", "rate", "lift")[: 2 + self.has_requests]
        spans = _SPANS[-len(self.half_lives) :]
        return (
            *(f"{s} {kind}" for kind in kinds for s in spans),
            *("age", "idle") * self.has_times,
        )

    @property
    def growing(self) -> list[bool]:
        """Which statistics may grow beyond all that training saw, as the log goes on."""
        return [name.endswith(("rows", "age", "idle")) for name in self.statistics]

    def entries(self, keys: Hashes, moments: Moments, amounts: Floats) -> Entries:
        shape = len(self.half_lives), amounts.shape[1]
        facts = np.empty(len(keys), [("first", "<f8"), ("last", "<f8"), ("sums", "<f4", shape)])
        facts["first"], facts["last"], facts["sums"] = moments, moments, amounts[:, None]
        return Entries(stamps_of(keys, moments), facts)

    def running(self, entries: Entries) -> Entries:
        """It changes the entries in place."""
        from scipy.linalg.lapack import dtbtrs

        facts, is_first = entries.facts, are_first(entries.stamps)
        if is_first.all():
            return entries
        starts = np.flatnonzero(is_first)
        sizes = np.diff(starts, append=len(facts))
        facts["first"] = np.minimum.reduceat(facts["first"], starts).repeat(sizes)
        gaps, goes_on = np.diff(facts["last"]).clip(0), ~is_first[1:]
        # sum[i] - fading[i] * sum[i - 1] = amount[i] is a banded system, which LAPACK solves.
        band = np.ones((2, len(facts)), order="F")
        for index, half_life in enumerate(self.half_lives):
            band[1, :-1] = -_fading(gaps, half_life) * goes_on
            amounts = np.asfortranarray(facts["sums"][:, index], np.float64)
            facts["sums"][:, index] = dtbtrs(band, amounts, "L", diag="U", overwrite_b=True)[0]
        return entries

    def seen(self, entries: Entries, found: NDArray[np.intp]) -> NDArray[Any]:
        facts = entries.facts if len(entries.facts) else np.zeros(1, entries.facts.dtype)
        seen, is_new = facts.take(found), found < 0
        seen["last"][is_new] = -np.inf
        seen["sums"][is_new] = 0
        return seen

    def buckets(self, seen: NDArray[Any], now: Moments, overall: Floats) -> NDArray[np.uint8]:
        """Returns statistics × rows. `overall` is the positive rate of the whole log until then."""
        is_known = seen["last"] > -np.inf
        age, idle = (np.where(is_known, now - seen[each], 0) for each in ("first", "last"))
        fading = np.stack([_fading(idle, each) for each in self.half_lives]).astype(np.float32)
        rows, positives, *expected = np.ascontiguousarray(seen["sums"].T) * fading
        # A value starts at the overall rate, with as many rows as hold one of the rarer class.
        start = 1 / np.minimum(overall, 1 - overall)
        gain = np.log1p(positives / (start * overall))
        loss = np.log1p((rows - positives).clip(0) / (start * (1 - overall)))
        steps = [2 * np.log2(1 + 8 * rows), _around_zero(gain - loss)]
        steps += [_around_zero(gain - np.log1p(each / (start * overall))) for each in expected]
        if self.has_times:
            seconds = (np.stack([age, idle]) / SECOND).astype(np.float32)
            steps.append(is_known * (1 + 2 * np.log2(1 + seconds)))
        return np.asarray(np.rint(np.concatenate(steps)).clip(0, BUCKETS - 1), np.uint8)


def _fading(elapsed: Moments, half_life: float) -> NDArray[np.float64]:
    if math.isinf(half_life):
        return np.ones(len(elapsed))
    return np.exp2(np.maximum(elapsed / -half_life, -60))  # smaller numbers are slow to multiply


def _around_zero(log_odds: Floats) -> Floats:
    """The steps are 0.03 near 0, where most values are, and widen to both sides."""
    return np.asarray(BUCKETS // 2 + 6 * np.arcsinh(5 * log_odds))


@dataclass(frozen=True, eq=False)
class LastItems(Tally):
    """Each user's last positive items. Their entries hold hashes, which outlast a vocabulary."""

    kept: int
    vocabulary: Hashes  # of the ids 1, 2, ...

    def entries(self, users: Hashes, moments: Moments, items: Hashes) -> Entries:
        facts = np.zeros(len(users), [("item", "<u8"), ("id", "<i4"), ("count", "<i4")])
        facts["item"] = items
        return Entries(stamps_of(users, moments), facts)

    def running(self, entries: Entries) -> Entries:
        # The items of one moment are ordered by their hashes, and not as the log lists them.
        stamps, facts = entries
        runs = np.cumsum(np.concatenate([[True], stamps[1:] != stamps[:-1]])[: len(stamps)])
        tied = np.flatnonzero(np.bincount(runs)[runs] > 1)
        facts[tied] = facts[tied[np.lexsort((facts["item"][tied], runs[tied]))]]
        known, first = np.unique(self.vocabulary, return_index=True)
        facts["id"] = np.append(1 + first, 0)[pd.Index(known).get_indexer(pd.Index(facts["item"]))]
        places = np.arange(len(facts))
        facts["count"] = 1 + places - np.maximum.accumulate(places * are_first(stamps))
        return entries

    def seen(self, entries: Entries, found: NDArray[np.intp]) -> NDArray[Any]:
        """Returns rows × slots, the newest item first."""
        unused, slots = len(self.vocabulary) + 1, np.arange(self.kept)
        rows, found = pd.factorize(found)  # the rows of a request have one history
        ids = np.full((len(found), self.kept), unused, np.min_scalar_type(unused))
        ids[:, 0] = 0
        if len(some := found[found >= 0, None]):
            own = entries.facts["id"][np.maximum(some - slots, 0)]
            ids[found >= 0] = np.where(slots < entries.facts["count"][some], own, unused)
        return ids.take(rows, axis=0)


def overall_rates(weights: NDArray[np.float64], moments: Moments, cutoffs: Moments) -> Floats:
    """The positive rate of all events up to each cutoff. `weights` are their running weights."""
    counts = np.searchsorted(moments, cutoffs, side="right")
    rates = (weights[counts, 1] + 0.5) / (weights[counts, 0] + 1)
    return np.asarray(rates.clip(1e-6, 1 - 1e-6), np.float32)


def visible(tally: Tally, folded: Entries, recent: Entries, wanted: Stamps) -> NDArray[Any]:
    """`recent` includes the folded entries of its own keys."""
    if len(wanted) > 1 and (wanted == wanted[0]).all():  # as for the user of a request
        return visible(tally, folded, recent, wanted[:1]).repeat(len(wanted), axis=0)
    seen, found = tally.seen(folded, latest(folded.stamps, wanted)), latest(recent.stamps, wanted)
    if len(newer := np.flatnonzero(found >= 0)):
        seen[newer] = tally.seen(recent, found[newer])
    return seen
