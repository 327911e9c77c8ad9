"""Gives a table's rows the fields of `data.past`."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from data.dataset import full_log_weights
from data.errors import DataError
from data.guessing.names import names_a_request
from data.guessing.notation import Guess
from data.guessing.roles import PASSING
from data.hashing import Hashes, combined, mixed, occurrences
from data.log_options import PastOptions
from data.option_types import as_list, seconds_in
from data.past.choosing import MOST_COLUMNS, MOST_ROWS, choose_keys
from data.past.events import LONGEST_REQUEST, Events, RequestStarts
from data.past.recipe import AFTER_ALL, PastRecipe
from data.past.state import Past
from data.past.tallies import LastItems
from data.past.whole_log import WholeLog, highest_trained
from data.progress import Progress
from data.reading.cells import TEXT
from data.reading.spool import Spool
from data.shaping.clock import SECOND, Clock, Moments, RowTimes
from data.shaping.impressions import REQUEST
from data.shaping.keys import KeyColumn
from data.sources import DataSource
from data.steps.assigning import Assignment
from data.steps.writing import FieldWriter

_FEWEST_TWINS = 0.01  # as a share of the rows
_MOST_NEW_VALUES = 0.1  # of validation's, in a column whose values last
_MOST_LATE_ROWS = 0.05


@dataclass(frozen=True)
class PastStep:
    source: DataSource
    spool: Spool
    writer: FieldWriter  # it has the other fields already
    assignment: Assignment
    labels: NDArray[np.uint8]
    weights: NDArray[np.float32] | None
    groups: NDArray[np.int32] | None  # those that a split by group keeps whole
    has_copies: bool
    times: RowTimes | None

    @property
    def clock(self) -> Clock | None:
        return self.times.clock if self.times else None

    def completed(
        self, options: PastOptions, left_out: Mapping[str, str]
    ) -> tuple[PastOptions, dict[str, Guess[Any]]]:
        """Returns the options with their keys, and the data options that were guessed."""
        guesses = dict[str, Guess[Any]]()
        if options.keys is None:
            # Ids that soon give way to others make no field, but their past may tell a lot.
            passing = [
                n for n, why in left_out.items() if why == PASSING and not names_a_request(n)
            ]
            keys = self._chosen_keys(options, self._candidates([*self._categories, *passing]))
            options = options.model_copy(update={"keys": keys.value})
            guesses["past"] = Guess(options.model_dump(), keys.reason)
        return options, guesses

    def _chosen_keys(self, options: PastOptions, candidates: list[str]) -> Guess[list[Any]]:
        if not candidates:
            return Guess([], "no column of categories has values that come again")
        recipe = self._recipe(options, [[name] for name in candidates])
        rows = self.writer.rows[0]
        if len(rows) > MOST_ROWS:  # whole values of the largest column, so that pairs still repeat
            lots = self._hashes(recipe.columns[0])[rows] / 2.0**64
            rows = rows[lots <= np.quantile(lots, MOST_ROWS / len(rows))][: 2 * MOST_ROWS]
        events, now, _ = self._events(recipe, rows)
        columns = {name: events.values[:, place] for place, name in enumerate(candidates)}
        shares = {each.recipe.column: each.unknown_share or 0 for each in self.writer.encoders}
        steady = [name for name in candidates if shares.get(name, 1) < _MOST_NEW_VALUES]
        keys = choose_keys(recipe, events, now, columns, steady)
        reason = "their past tells most about the training labels"
        return Guess([key if len(key) > 1 else key[0] for key in keys], reason)

    def add_fields(self, options: PastOptions, progress: Progress) -> Past | None:
        """Returns the state in which the log ends."""
        recipe = self._recipe(options, list(map(as_list, options.keys or [])))
        if not (recipe.keys or recipe.history):
            return None
        events, now, order = self._events(recipe, slice(None))
        recipe, is_event = self._counted(recipe, events, order)
        events.weights[~is_event] = 0
        places = np.empty(len(order), np.uint32)  # of each row among the events
        places[order] = np.arange(len(order), dtype=np.uint32)
        trained = places[self.writer.rows[0][:: 1 + len(order) // 200_000]]

        vocabulary = self._items(recipe)
        log, tallies = WholeLog(recipe, events, now), recipe.tallies(vocabulary)
        blocks, folded = list[Any](), []
        for number, keys in enumerate(recipe.keys_of(events.values)):
            progress("Counting the past", number / len(tallies))
            tally = tallies[number]
            block, entries = (
                log.histories(keys, tally) if isinstance(tally, LastItems) else log.count(keys)
            )
            blocks.append(block)
            folded.append(entries)
        highest = [highest_trained(recipe, each[trained]) for each in blocks[: len(recipe.keys)]]
        recipe = recipe.model_copy(update={"highest": highest})

        def ids(number: int, rows: NDArray[np.uint32]) -> NDArray[Any]:
            block = blocks[number][places[rows]]
            return recipe.ids_of(number, block) if number < len(recipe.keys) else block

        for number, field in enumerate(recipe.fields(self.writer.fields)):
            self.writer.add_wide_field(field, partial(ids, number))
        return log.state(recipe, self.clock, vocabulary, folded, is_event)

    def _candidates(self, names: list[str]) -> list[str]:
        """The columns of categories that repeat, those with the most values first."""
        sizes = {}
        for name in dict.fromkeys(names):
            counts = np.bincount(self.spool.column(name).codes[self.writer.rows[0]])
            if 1 < (distinct := np.count_nonzero(counts)) <= counts.sum() / 1.5:
                # The perplexity, for which a column that is nearly always empty is small.
                shares = counts[counts > 0] / counts.sum()
                sizes[name] = -(shares * np.log(shares)).sum(), distinct
        return sorted(sizes, key=sizes.__getitem__, reverse=True)[:MOST_COLUMNS]

    @cached_property
    def _categories(self) -> list[str]:
        recipes = (each.recipe for each in self.writer.encoders)
        return [each.column for each in recipes if each.rule.role == "categorical"]

    def _recipe(self, options: PastOptions, keys: list[list[str]]) -> PastRecipe:
        source, history = self.source, options.history
        if source.label in options.columns:
            raise DataError(f"{source.label!r} is the label, so it can't be in `data.past`.")
        lists = (
            e.recipe.column for e in self.writer.encoders if e.recipe.rule.role == "multi_valued"
        )
        if listed := set(lists) & set(options.columns):
            raise DataError(
                f"{min(listed)!r} holds lists, and a key of `data.past` needs one value."
            )
        if history and not self.clock:
            raise DataError("`data.past.history` needs a split by time, or `data.time`.")
        if options.delay != PastOptions().delay and not self.clock:
            raise DataError(
                "`data.past.delay` needs the rows' times in one column. Name it as `data.time`, or "
                "remove the delay to count the training rows in a seeded order."
            )
        names = [name for key in keys for name in key] + (
            [history.of, history.per] if history else []
        )
        others = source.log.before_joins(self._categories) if self.clock or self.has_copies else []

        def spelt(names: list[str]) -> list[KeyColumn]:
            return [
                KeyColumn.of(n, self.spool.column(n).values, source.date_format)
                for n in dict.fromkeys(names)
            ]

        return PastRecipe(
            keys=keys,
            history=history,
            delay=max(1.0, round(seconds_in(options.delay) * SECOND)) if self.clock else 1.0,
            has_times=self.clock is not None,
            has_requests=source.request is not None,
            request=None if source.request == REQUEST else source.request,
            columns=spelt(names),
            other_columns=spelt([name for name in others if name not in names]),
            joined=source.log.joined,
            # Weights that were scaled to add up to 1 would put every count in the first bucket.
            weight_unit=1.0 if self.weights is None else min(1.0, float(self.weights.mean())),
        )

    def _hashes(self, key: KeyColumn) -> Hashes:
        column = self.spool.column(key.name)
        return key.hashes_of_clean(column.values).take(column.codes)

    def _events(
        self, recipe: PastRecipe, rows: NDArray[np.uint32] | slice
    ) -> tuple[Events, Moments, NDArray[np.uint32]]:
        """Returns the events by time, the moment from which each looks back, and each one's row."""
        source, count = self.source, len(self.labels)
        requests = self._hashes(KeyColumn.for_ids(source.request)) if source.request else None
        moments = self._moments(recipe, requests)[rows]
        by_time = np.argsort(moments, kind="stable")
        order, moments = np.arange(count, dtype=np.uint32)[rows][by_time], moments[by_time]
        labels = self.labels[order]
        weights = full_log_weights(
            labels, None if self.weights is None else self.weights[order], source.negative_rate
        )
        in_order = None if requests is None else requests[order]
        events = recipe.events_of(
            lambda column: self._hashes(column).take(order),
            moments,
            in_order,
            labels,
            weights,
        )
        now = moments
        if not self.clock:
            is_trained = np.isin(order, self.writer.rows[0], kind="table")
            now = np.where(is_trained, moments, AFTER_ALL)
        elif recipe.request:
            now = self._request_starts(events)
        return events, now, order

    def _moments(self, recipe: PastRecipe, requests: Hashes | None) -> Moments:
        """Without times, the rows get a seeded order. Those that must not see each other's labels
        share a moment: the rows of a held-out kind of group, of a request, and copies."""
        if self.times:
            return self.times[:]
        units: NDArray[Any] = np.arange(len(self.labels))
        if self.groups is not None and self.assignment.split.by == "group":
            units = self.groups
        elif requests is not None:
            units = requests
        elif self.has_copies:
            units = combined(map(self._hashes, recipe.columns + recipe.other_columns))
        seeded = combined([units, np.full(len(units), self.source.seed, np.uint64)])
        return np.asarray(mixed(seeded) >> np.uint64(16), np.float64)

    def _request_starts(self, events: Events) -> Moments:
        starts = RequestStarts(events).first_moments(events.requests, events.moments)
        is_late = events.moments - starts > LONGEST_REQUEST
        if is_late.mean() > _MOST_LATE_ROWS:
            raise DataError(
                f"The values of {self.source.request!r} come again more than a day later, in "
                f"{is_late.mean():.0%} of the rows, so they don't each stand for one request. Name "
                "another column as `data.request`, or none."
            )
        return np.where(is_late, events.moments, starts)

    def _counted(
        self, recipe: PastRecipe, events: Events, order: NDArray[np.uint32]
    ) -> tuple[PastRecipe, NDArray[np.bool_]]:
        """An event counts once, unless rows are often alike. Without times, only training's do."""
        is_event: NDArray[np.bool_] = occurrences(events.fingerprints) == 0
        are_alike = not self.clock or is_event.mean() < 1 - _FEWEST_TWINS
        if are_alike and not self.has_copies:
            recipe, is_event[:] = recipe.model_copy(update={"has_twins": True}), True
            events.fingerprints[:] += occurrences(events.fingerprints)
        if not self.clock:
            is_event &= np.isin(order, self.writer.rows[0], kind="table")
        return recipe, is_event

    def _items(self, recipe: PastRecipe) -> Hashes:
        """The hashes of the vocabulary of the history's items."""
        if not (history := recipe.history):
            return np.empty(0, np.uint64)
        fields = (each for each in self.writer.encoders if each.recipe.name == history.of)
        items = next(fields, None)
        if not (items and items.recipe.rule.role == "categorical" and items.recipe.rule.keeps_text):
            raise DataError(
                f"A history holds the ids of {history.of!r}, so that column must be under "
                "`data.categorical`, and must have fewer values than any `data.hash_buckets`."
            )
        key = next(each for each in recipe.columns if each.name == history.of)
        return key.hashes_of_clean(pa.array(items.vocabulary, TEXT))
