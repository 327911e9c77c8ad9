"""Trains each field's unknown id, by giving it a share of the rows of the rare ids.

A value that is new at prediction time resembles those that training saw only once or twice. This
is the word dropout of Kiperwasser and Goldberg (2016).
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from data.dataset import EncodedField
from models.inputs import Batch
from study.training.batches import Rows

# A field drifts if validation's unknown share is this far above what a random split would give.
DRIFT = 0.1

Columns = dict[str, NDArray[Any]]  # each field's ids, as rows × slots


class RareIdDropout:
    """An id that `train` holds n times becomes unknown with the chance strength/(strength + n),
    or with its field's `passing_share` if that is higher."""

    def __init__(self, fields: Sequence[EncodedField], train: Rows, strength: float) -> None:
        columns, chances = _columns(fields, train.split.ids), []
        for field in fields:
            chance = np.zeros(field.size + 1)  # an unused slot, the last, stays unused
            if _holds_categories(field):
                counts = _counts(field, columns)
                chance[:-1] = np.maximum(
                    strength / (strength + counts), passing_share(field, fields, columns)
                )
            chances.append(chance)
        offsets = np.repeat(np.cumsum([0, *map(len, chances[:-1])]), [f.slots for f in fields])
        self._chances = torch.from_numpy(np.concatenate(chances)).float().to(train.device)
        self._offsets = torch.tensor(offsets, device=train.device)

    def __call__(self, batch: Batch) -> Batch:
        chances = self._chances.index_select(0, (batch.ids + self._offsets).flatten())
        is_kept = torch.rand_like(chances) >= chances
        return Batch(batch.ids * is_kept.view(batch.ids.shape), batch.values)


def without_drifting_ids(
    fields: Sequence[EncodedField], ids: NDArray[Any], seed: int
) -> NDArray[Any]:
    """For trees, which see each row once: hides each field's `passing_share` of the rows."""
    columns = _columns(fields, ids)
    shares = [passing_share(field, fields, columns) for field in fields]
    if not any(shares):
        return ids
    hidden, random = np.array(ids), np.random.default_rng(seed)
    for field, own, share in zip(fields, _columns(fields, hidden).values(), shares, strict=True):
        if share:
            own[(random.random(len(own)) < share)[:, None] & (own < field.size)] = 0
    return hidden


def passing_share(field: EncodedField, fields: Sequence[EncodedField], columns: Columns) -> float:
    """How often to hide even a common id, so that the model learns to read its past instead.

    That is as often as validation's values are unknown, in a field that drifts and whose past is
    known in most rows. Without such a past, the model would learn to recognise a hidden id by its
    attributes, such as a user by age and occupation, and would mistake new ids for old ones.
    """
    name = field.history_of or field.name
    pasts = (each for each in fields if name in each.past_of)
    stands_in = _holds_categories(field) and any(_is_mostly_known(p, columns) for p in pasts)
    return drift(field, _counts(field, columns)) if stands_in else 0.0


def drift(field: EncodedField, counts: NDArray[np.intp]) -> float:
    # Good and Turing: random new rows hold new values as often as these rows hold single ones.
    by_chance = (counts[0] + (counts[1:] == 1).sum()) / counts.sum()
    return field.unknown_share if field.unknown_share > by_chance + DRIFT else 0.0


def _is_mostly_known(past: EncodedField, columns: Columns) -> bool:
    slot, buckets = past.statistics.index("all-time rows"), (past.size - 1) // past.slots
    no_rows = 1 + slot * buckets  # the slot's lowest id
    return bool((columns[past.name][:, slot] > no_rows).mean() > 0.5)


def _holds_categories(field: EncodedField) -> bool:
    """In a field of numbers the unknown id means a missing value, and not a new one."""
    return not (field.scaled or field.order or field.statistics)


def _columns(fields: Sequence[EncodedField], ids: NDArray[Any]) -> Columns:
    ends = np.cumsum([field.slots for field in fields])
    return {f.name: ids[:, end - f.slots : end] for f, end in zip(fields, ends, strict=True)}


def _counts(field: EncodedField, columns: Columns) -> NDArray[np.intp]:
    # A history repeats each item in many rows, so it is counted where it is shown.
    ids = columns.get(field.history_of or field.name, columns[field.name])
    return np.bincount(ids.ravel(), minlength=field.size)[: field.size]
