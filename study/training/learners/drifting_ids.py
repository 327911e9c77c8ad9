"""Which ids training hides because they will soon be gone, such as the articles of a news site.

A model that sometimes lacks an id learns to do without it. But if the id's attributes give it away,
as age and occupation do a user, the model learns to recognise it by those, and then mistakes new
ids for old ones. Such an id is hidden only where its past offers something better to learn.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from data.dataset import EncodedField

# A field drifts if validation's unknown share is this far above what a random split would give.
DRIFT = 0.1
_SAMPLED_ROWS = 50_000
_MOST_CHANGES = 0.05  # of an attribute between one id's rows, as a share of those between any rows
_TELLING_SHARE = 1 / 3  # of an id's entropy; attributes that hold more give the id away

Columns = dict[EncodedField, NDArray[Any]]  # each field's ids, as rows × slots


def columns_by_field(fields: Sequence[EncodedField], ids: NDArray[Any]) -> Columns:
    ends = np.cumsum([field.slots for field in fields])
    return {field: ids[:, end - field.slots : end] for field, end in zip(fields, ends, strict=True)}


def holds_categories(field: EncodedField) -> bool:
    """In a field of numbers the unknown id means a missing value, and not a new one."""
    return not (field.scaled or field.order or field.statistics)


def counts_of(field: EncodedField, columns: Columns) -> NDArray[np.intp]:
    ids = columns[_shown_as(field, columns)]
    return np.bincount(ids.ravel(), minlength=field.size)[: field.size]


def drift(field: EncodedField, counts: NDArray[np.intp]) -> float:
    # Good and Turing: random new rows hold new values as often as these rows hold single ones.
    by_chance = (counts[0] + (counts[1:] == 1).sum()) / counts.sum()
    return field.unknown_share if field.unknown_share > by_chance + DRIFT else 0.0


def hidden_share(field: EncodedField, columns: Columns) -> float:
    """How often to hide even a common id: as often as validation's are unknown, or never."""
    field = _shown_as(field, columns)
    if field.unknown_share <= DRIFT or field.slots > 1 or not holds_categories(field):
        return 0.0
    if not (share := drift(field, counts_of(field, columns))):
        return 0.0
    pasts = (each for each in columns if field.name in each.past_of)
    has_a_past = any(_is_mostly_known(each, columns[each]) for each in pasts)
    return share if has_a_past or not _is_given_away(field, columns) else 0.0


def without_drifting_ids(
    fields: Sequence[EncodedField], ids: NDArray[Any], seed: int
) -> NDArray[Any]:
    """For trees, which see each row once: hides each field's share in seeded rows."""
    columns = columns_by_field(fields, ids)
    shares = {field: share for field in fields if (share := hidden_share(field, columns))}
    if not shares:
        return ids
    hidden, random = np.array(ids), np.random.default_rng(seed)
    columns = columns_by_field(fields, hidden)
    for field, share in shares.items():
        own = columns[field]
        own[(random.random(len(own)) < share)[:, None] & (own < field.size)] = 0
    return hidden


def _shown_as(field: EncodedField, columns: Columns) -> EncodedField:
    """A history repeats each item in many rows, so it goes by the field that shows the items."""
    return next((each for each in columns if each.name == field.history_of), field)


def _is_mostly_known(past: EncodedField, ids: NDArray[Any]) -> bool:
    slot, buckets = past.statistics.index("all-time rows"), (past.size - 1) // past.slots
    no_rows = 1 + slot * buckets  # the slot's lowest id
    return bool((ids[:, slot] > no_rows).mean() > 0.5)


def _is_given_away(field: EncodedField, columns: Columns) -> bool:
    """Its attributes are the fields that stay the same in all rows of one id."""
    count = len(columns[field])
    rows = np.random.default_rng(0).choice(count, min(count, _SAMPLED_ROWS), replace=False)
    ids = columns[field][rows, 0]
    rows, ids = rows[ids > 0], ids[ids > 0]
    order = np.argsort(ids, kind="stable")
    is_same_id = ids[order[1:]] == ids[order[:-1]]
    attributes = [np.zeros_like(ids)]
    for other in columns:
        if other != field and not other.is_past:
            values = columns[other][rows, 0]
            changes = (values[order[1:]] != values[order[:-1]])[is_same_id].sum()
            by_chance = (values[1:] != values[:-1])[is_same_id].sum()
            if changes <= _MOST_CHANGES * by_chance:
                attributes.append(values)
    return _entropy(np.column_stack(attributes)) > _TELLING_SHARE * _entropy(ids)


def _entropy(rows: NDArray[Any]) -> float:
    shares = np.unique(rows, axis=0, return_counts=True)[1] / len(rows)
    return float(-(shares * np.log(shares)).sum())
