"""The past that a saved model holds: it takes in later events, and gives rows their fields."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from data.errors import CellError, DataWarning
from data.hashing import Hashes, are_in, occurrences
from data.past import twins
from data.past.events import Events, RequestStarts
from data.past.recipe import PastRecipe
from data.past.tallies import Entries, LastItems, Tally, overall_rates, visible
from data.shaping.clock import Clock, Moments, spelt_duration
from data.shaping.keys import stamps_of

FILE_NAME = "past.npz"
REMEMBERED_EVENTS = 10_000_000
_LONGEST_PAUSE = 20  # within the events, as a multiple of the reach
MOST_RECENT_EVENTS = 200_000  # beyond these, the older ones are folded as the next ones come


@dataclass(frozen=True, eq=False)
class Past:
    """Events up to the `horizon` are folded into one entry per key. The later ones are kept as they
    are, since a row may see only some of them. A state never changes, so threads may share one."""

    recipe: PastRecipe
    clock: Clock | None
    items: Hashes  # the vocabulary of the history's items
    folded: list[Entries]  # for each field
    folded_weights: NDArray[np.float64]  # of all folded events, and of the positive ones
    remembered: Hashes  # the sorted fingerprints of the newest folded events
    recent: Events  # sorted by time
    horizon: float
    start: float  # the time of the first event
    end: float
    reach: float  # how long after the last event its counts still give right probabilities
    log: Sequence[Events] = ()  # from which alone rows are scored that are older than the horizon
    traces: Hashes = field(default_factory=lambda: np.empty(0, np.uint64))  # see `twins`

    @property
    def columns(self) -> list[str]:
        """Those that a row needs."""
        return [each.name for each in self.recipe.columns] + (
            [self.clock.column] if self.clock else []
        )

    @property
    def holds_from(self) -> float:
        """An earlier row must not see all the folded events."""
        return self.horizon + self.recipe.delay

    @property
    def log_start(self) -> float:
        return float(min((each.moments.min(initial=np.inf) for each in self.log), default=np.inf))

    def ids(self, values: Hashes, moments: Moments, requests: Hashes | None) -> NDArray[np.int64]:
        """Returns rows × slots of all the past's fields."""
        now = moments if requests is None else self._request_starts.of(requests, moments)
        # A request that goes on across the state's end looks back from there.
        now = np.where(moments > self.holds_from, np.maximum(now, self.holds_from), now)
        is_older = now < self.holds_from
        if self.clock and not is_older.all():
            self._require_current(np.where(is_older, self.end, now), self.clock)
        ids = self._ids_at(values, now)
        if self.clock and len(older := np.flatnonzero(is_older)):
            self._require_log(now, older, self.clock)
            own = None if requests is None else requests[older]
            ids[older] = self._of_log_alone.ids(values[older], moments[older], own)
        return ids

    def _ids_at(self, values: Hashes, now: Moments) -> NDArray[np.int64]:
        recipe, cutoffs = self.recipe, now - self.recipe.delay
        overall = overall_rates(self._running_weights, self.recent.moments, cutoffs)
        fields = zip(self._tallies, self.folded, self._running, recipe.keys_of(values), strict=True)
        ids = [
            visible(tally, old, new, stamps_of(keys, cutoffs)) for tally, old, new, keys in fields
        ]
        if count := len(recipe.keys):  # all at once, since a request is small
            seen = np.concatenate(ids[:count])
            buckets = recipe.counts.buckets(seen, np.tile(now, count), np.tile(overall, count))
            ids[:count] = map(recipe.ids_of, range(count), np.split(buckets.T, count))
        return np.concatenate(ids, axis=1, dtype=np.int64)

    def _require_current(self, now: Moments, clock: Clock) -> None:
        """A log may have pauses. But one event with a wrong date must not let stale rows pass."""
        moments, counts = self.recent.moments, np.searchsorted(self.recent.moments, now, "right")
        last = (
            moments.take(counts - 1, mode="clip") if len(moments) else np.full(len(now), self.end)
        )
        excess = now - last - self.reach * np.where(now > self.end, 1, _LONGEST_PAUSE)
        if excess[row := int(excess.argmax())] > 0:
            raise CellError(
                row,
                f"the time {clock.spelt(now[row])} is {spelt_duration(now[row] - last[row])} after "
                f"the last event that the model knows, {clock.spelt(last[row])}. Its faded counts "
                f"give wrong probabilities after {spelt_duration(self.reach)}. Give it the "
                "labelled rows since then with `--log` (in Python, `observe`), or refit it",
            )

    def _require_log(self, now: Moments, older: NDArray[np.intp], clock: Clock) -> None:
        row = int(older[now[older].argmin()])
        if now[row] < self.log_start:
            raise CellError(
                row,
                f"the time {clock.spelt(now[row])} is older than the model's counts, which hold "
                f"from {clock.spelt(self.holds_from)} on. They have events that "
                "this row couldn't have seen. Give the labelled rows up to that time with `--log` "
                "(in Python, `log=`), and it is scored from those alone",
            )

    @cached_property
    def _of_log_alone(self) -> "Past":
        assert self.clock is not None
        if (start := self.log_start) > self.start:
            warnings.warn(
                "Rows that are older than the model's counts are scored from the log alone. It "
                f"begins at {self.clock.spelt(start)}, and the study's began at "
                f"{self.clock.spelt(self.start)}, so their counts are lower than in training. Give "
                "the earlier files too with `--log`.",
                DataWarning,
                stacklevel=2,
            )
        nothing, folded = slice(0), [each.take(np.arange(0)) for each in self.folded]
        blank = replace(self, folded=folded, folded_weights=np.zeros(2), log=())
        blank = replace(blank, remembered=self.remembered[nothing], traces=self.traces[nothing])
        blank = replace(blank, recent=self.recent.take(nothing), horizon=-np.inf)
        return replace(blank, start=start, end=start).with_log(self.log)

    def with_log(self, files: Sequence[Events]) -> Self:
        """For scoring rows of any age. No event is folded."""
        state, events = self._new(files)
        return replace(state._with(events), log=files)

    def observed(self, files: Sequence[Events]) -> Self:
        """For going on for ever. Rows that are as new as these events can still be scored."""
        state, events = self._new(files)
        if len(events) and len(self.recent) > MOST_RECENT_EVENTS:
            oldest = events.moments[events.moments > self.horizon].min(initial=self.end)
            # The median keeps one event with a wrong date from moving the horizon into the future.
            state = state.folded_until(min(oldest - self.reach, np.median(self.recent.moments)))
        state = state._with(events)
        _ = state._running, state._running_weights, state._request_starts  # or a row would wait
        return state

    def _new(self, files: Sequence[Events]) -> tuple[Self, Events]:
        """Returns the state that has noted these files, and the events that it has yet to count."""
        files, traces = [Events.none(len(self.recipe.columns)), *files], self.traces
        if self.recipe.has_twins:
            events, traces = twins.numbered(files, traces, self.recipe.request is not None)
        else:
            events = Events.joined(files)
        marks = events.fingerprints
        is_new = ~are_in(marks, self.remembered) & ~are_in(marks, np.sort(self.recent.fingerprints))
        if (
            len(self.remembered) >= REMEMBERED_EVENTS
            and (forgotten := marks < self.remembered[0]).any()
        ):
            is_new &= ~forgotten
            warnings.warn(
                f"{forgotten.sum():,} rows of the log are older than the {REMEMBERED_EVENTS:,} "
                "newest events, which the model can recognise. They count as known already.",
                DataWarning,
                stacklevel=2,
            )
        late = np.count_nonzero(
            is_new & (events.moments <= self.horizon) & (events.moments >= self.start)
        )
        if late > max(100, len(self.remembered) / 5):
            warnings.warn(
                f"{late:,} rows of the log are from the time that the model has counted, and are "
                "new to it. If they are its own rows, they are written differently and now count "
                "twice: leave them out.",
                DataWarning,
                stacklevel=2,
            )
        return replace(self, traces=traces), events.take(is_new & (occurrences(marks) == 0))

    def _with(self, events: Events) -> Self:
        """The events must be new."""
        if not len(events):
            return self
        later = events.moments[events.moments > self.end]
        if self.clock and len(later) and later.min() > self.end + self.reach:
            warnings.warn(
                f"The model has no events from {self.clock.spelt(self.end)} to "
                f"{self.clock.spelt(later.min())}, so the rows soon after that gap get counts that "
                "are too low. If the log has rows in between, give them too with `--log`.",
                DataWarning,
                stacklevel=2,
            )
        both = Events.joined([self.recent, events])
        recent = both.take(np.argsort(both.moments, kind="stable"))
        return replace(self, recent=recent, end=max(self.end, float(recent.moments[-1])))

    def folded_until(self, horizon: float) -> Self:
        if horizon <= self.horizon:
            return self
        count = int(np.searchsorted(self.recent.moments, horizon, side="right"))
        folded = []
        for tally, old, running in zip(self._tallies, self.folded, self._running, strict=True):
            untouched = np.delete(np.arange(len(old.stamps)), old.of_keys(running.stamps))
            folded.append(old.take(untouched).merged(running.last_until(horizon, tally.kept)))
        marks = np.concatenate([self.remembered, self.recent.fingerprints[:count]])
        return replace(
            self,
            folded=folded,
            folded_weights=self._running_weights[count],
            remembered=np.sort(marks)[-REMEMBERED_EVENTS:],
            recent=self.recent.take(np.arange(count, len(self.recent))),
            horizon=float(horizon),
        )

    def without_idle_keys(self, since: float) -> Self:
        folded = []
        for old, running in zip(self.folded, self._running, strict=True):
            stamps = np.concatenate([old.stamps, running.stamps])
            folded.append(old.take(old.of_keys(stamps[stamps.imag >= since])))
        return replace(self, folded=folded)

    @cached_property
    def _tallies(self) -> list[Tally]:
        return self.recipe.tallies(self.items)

    @cached_property
    def _running(self) -> list[Entries]:
        """For each field, the entries of the recent events, which go on from the folded ones."""
        recipe, events, running = self.recipe, self.recent, []
        amounts, fields = events.amounts(recipe.has_requests), recipe.keys_of(events.values)
        for tally, folded, keys in zip(self._tallies, self.folded, fields, strict=True):
            if isinstance(tally, LastItems):
                new = recipe.clicks_in(events, keys, tally)
            else:
                new = recipe.counts.entries(keys, events.moments, amounts)
            earlier = folded.take(folded.of_keys(new.stamps))
            running.append(tally.running(earlier.merged(new)))
        return running

    @cached_property
    def _running_weights(self) -> NDArray[np.float64]:
        return self.folded_weights + self.recent.running_weights()

    @cached_property
    def _request_starts(self) -> RequestStarts:
        return RequestStarts(self.recent)

    def save(self, folder: Path) -> dict[str, Any]:
        """Writes the arrays, and returns the rest for encoder.json."""
        arrays = {f"recent.{name}": each for name, each in self.recent.arrays().items()}
        for number, entries in enumerate(self.folded):
            arrays |= {f"{number}.{name}": each for name, each in entries._asdict().items()}
        arrays |= {name: getattr(self, name) for name in ("items", "folded_weights", "remembered")}
        np.savez(folder / FILE_NAME, allow_pickle=False, **arrays)
        times = {name: getattr(self, name) for name in ("horizon", "start", "end", "reach")}
        statistics = self.recipe.counts.statistics  # for those who read the file
        return {"recipe": self.recipe.model_dump(), "times": times, "statistics": statistics}

    @classmethod
    def load(cls, folder: Path, document: dict[str, Any], clock: Clock | None) -> Self:
        recipe = PastRecipe(**document["recipe"])
        with np.load(folder / FILE_NAME) as file:
            fields = range(len(recipe.tallies(file["items"])))
            return cls(
                recipe,
                clock if recipe.has_times else None,
                file["items"],
                [Entries(file[f"{number}.stamps"], file[f"{number}.facts"]) for number in fields],
                file["folded_weights"],
                file["remembered"],
                Events(**{name: file[f"recent.{name}"] for name in Events.none(0).arrays()}),
                **document["times"],
            )
