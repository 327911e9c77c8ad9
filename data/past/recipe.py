"""What a model's past counts, and the fields that it gives."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from data.dataset import EncodedField
from data.hashing import Hashes, combined
from data.log_options import History
from data.past.events import Events, contents_of, fingerprints_of
from data.past.tallies import BUCKETS, Counts, Entries, LastItems, Tally
from data.shaping.clock import DAY, HOUR, Moments
from data.shaping.keys import MISSING, KeyColumn

AFTER_ALL = 2.0**52  # without times, the moment of a row that sees all training rows


class PastRecipe(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    keys: list[list[str]]
    history: History | None
    delay: float  # in microseconds, and at least 1, so that no row sees its own moment
    has_times: bool
    has_requests: bool
    request: str | None  # the column of the requests' ids, if the log has one
    columns: list[KeyColumn]  # those of the keys and the history
    other_columns: list[KeyColumn]  # these only tell events apart
    joined: list[str] = []  # columns of side tables, which may change while an event stays the same
    has_twins: bool = False  # whether distinct events often agree in all columns and in time
    weight_unit: float = 1.0  # the weight that counts as one row
    highest: list[list[int]] = []  # for each key and statistic, the last bucket that is trained

    @cached_property
    def counts(self) -> Counts:
        # Counts that fade much faster than they arrive would always be 0.
        fading = [max(HOUR, self.delay), max(DAY, 7 * self.delay)] * self.has_times
        return Counts([*fading, math.inf], self.has_times, self.has_requests)

    def tallies(self, items: Hashes) -> list[Tally]:
        """One for each field. `items` are the hashes of the vocabulary of the history's items."""
        histories = [LastItems(self.history.last, items)] if self.history else []
        return [*[self.counts] * len(self.keys), *histories]

    def fields(self, others: Sequence[EncodedField]) -> list[EncodedField]:
        names = self.counts.statistics
        size = 1 + BUCKETS * len(names)
        fields = [
            EncodedField(
                f"past({', '.join(key)})", size, len(names), statistics=names, past_of=tuple(key)
            )
            for key in self.keys
        ]
        if history := self.history:
            items = next(each for each in others if each.name == history.of)
            name = f"history({history.of})"
            fields.append(replace(items, name=name, slots=history.last, history_of=history.of))
        return fields

    def ids_of(self, key: int, buckets: NDArray[np.uint8]) -> NDArray[np.uint16]:
        """Turns rows × statistics of buckets into the ids of this key's field."""
        starts = 1 + BUCKETS * np.arange(buckets.shape[1], dtype=np.uint16)
        return np.asarray(np.minimum(buckets, np.array(self.highest[key], np.uint8)) + starts)

    def keys_of(self, values: Hashes) -> Iterator[Hashes]:
        """Yields the rows' keys for each field in turn."""
        for key in self.keys + ([[self.history.per]] if self.history else []):
            columns = [values[:, self._places[name]] for name in key]
            yield combined(columns) if len(key) > 1 else columns[0]

    def clicks_in(self, events: Events, users: Hashes, tally: LastItems) -> Entries:
        assert self.history is not None
        rows = events.clicks()
        items = events.values[rows, self._places[self.history.of]]
        return tally.entries(users[rows], events.moments[rows], items)

    def values_of(self, hashes: Callable[[KeyColumn], Hashes], rows: int) -> Hashes:
        values = np.empty((rows, len(self.columns)), np.uint64, order="F")
        for place, column in enumerate(self.columns):
            values[:, place] = hashes(column)
        return values

    def events_of(
        self,
        hashes: Callable[[KeyColumn], Hashes],
        moments: Moments,
        requests: Hashes | None,
        labels: NDArray[np.uint8],
        weights: NDArray[np.floating] | None,
    ) -> Events:
        """`hashes` reads one column of the rows."""
        values, no_ids = self.values_of(hashes, len(labels)), np.broadcast_to(MISSING, len(labels))
        requests = no_ids if requests is None else requests

        def telling() -> Iterator[Hashes]:
            yield requests if self.request else no_ids
            yield from (values[:, i] for name, i in self._places.items() if name not in self.joined)
            yield from map(hashes, self.other_columns)

        fingerprints = fingerprints_of(moments, contents_of(telling(), labels))
        scaled = np.ones(len(labels), np.float32) if weights is None else weights / self.weight_unit
        return Events(
            moments, values, requests, labels, np.asarray(scaled, np.float32), fingerprints
        )

    @cached_property
    def _places(self) -> dict[str, int]:
        return {column.name: place for place, column in enumerate(self.columns)}
