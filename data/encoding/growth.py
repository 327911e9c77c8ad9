"""Carries a field's vocabulary on: new values get ids, and those long unseen give theirs up."""

from collections import Counter
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from data.encoding.fields import FieldEncoder
from data.encoding.rules import Calendar, Categories, Category, Rule
from data.reading.cells import as_text, to_numpy


class Grown(NamedTuple):
    encoder: FieldEncoder
    sources: NDArray[np.int64]  # for each id, the one that it had before, or 0 if it is new
    idle_hours: list[int]


def can_grow(encoder: FieldEncoder) -> bool:
    """The buckets of numbers stay as they are."""
    return isinstance(encoder.recipe.rule, Category | Categories | Calendar)


@dataclass(frozen=True)
class WatchedField(FieldEncoder):
    """Encodes as its field does, and counts the values of the block that it was given last."""

    _block: list[Any] = field(default_factory=list)
    _seen: set[int] = field(default_factory=set)
    _new: Counter[str] = field(default_factory=Counter)

    @classmethod
    def of(cls, encoder: FieldEncoder) -> Self:
        return cls(**{each.name: getattr(encoder, each.name) for each in fields(encoder)})

    def ids(self, values: pa.Array, rule: Rule) -> NDArray[np.int64]:
        ids = super().ids(values, rule)
        self._block[:] = values, rule, ids
        return ids

    def count(self, rows: NDArray[np.bool_]) -> None:
        values, rule, ids = self._block
        self._seen.update(np.unique(ids[rows]).tolist())
        if not (rows := rows & (ids == 0).any(axis=1)).any():
            return
        tokens = rule.tokens(values.filter(rows))
        if isinstance(rule, Categories):
            # A list that was split at another separator than the rule's has other items.
            lengths = to_numpy(pc.list_value_length(tokens)).clip(1, self.slots)
            tokens = tokens.filter(lengths == (ids[rows] < self.field.size).sum(1)).flatten()
        tokens = as_text(tokens)
        unknown = tokens.filter(self._look_up(self.by_token, tokens) == 0).value_counts()
        self._new.update(dict(zip(*(each.to_pylist() for each in unknown.flatten()), strict=True)))

    def grown(
        self, min_count: int, idle_hours: list[int] | None, hours: int, most_idle: float
    ) -> Grown:
        """`hours` have passed since the last refit. Few ids change: a new value takes the place of
        one that is dropped, and only the places that are still empty are filled from the end."""
        known = len(self.vocabulary)
        idle = np.array(idle_hours or [0] * known, np.int64) + hours
        idle[[each - 1 for each in self._seen if 0 < each <= known]] = 0
        common = ((token, n) for token, n in self._new.items() if token and n >= min_count)
        added = [token for token, _ in sorted(common, key=lambda each: (-each[1], each[0]))]
        tokens, idle = self.vocabulary + added, np.r_[idle, np.zeros(len(added), np.int64)]
        kept = np.flatnonzero((idle <= most_idle) | isinstance(self.recipe.rule, Calendar))
        places = np.arange(len(kept))
        places[np.setdiff1d(places, kept)] = kept[kept >= len(kept)]
        plain = FieldEncoder(
            **{each.name: getattr(self, each.name) for each in fields(FieldEncoder)}
        )
        return Grown(
            replace(plain, vocabulary=[tokens[each] for each in places]),
            np.r_[0, np.where(places < known, places + 1, 0)],
            idle[places].tolist(),
        )
