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


class RareIdDropout:
    """An id that `train` holds n times becomes unknown with the chance strength/(strength + n).

    In a field that drifts, such as the articles of a news site, even a common id will soon be gone.
    So each is hidden at least as often as validation's values are unknown.
    """

    def __init__(self, fields: Sequence[EncodedField], train: Rows, strength: float) -> None:
        slots = [field.slots for field in fields]
        columns = dict(
            zip(
                (f.name for f in fields),
                np.split(train.split.ids, np.cumsum(slots)[:-1], 1),
                strict=True,
            )
        )
        chances = []
        for field in fields:
            chance = np.zeros(field.size + 1)  # an unused slot, the last, stays unused
            # In a field of numbers the unknown id means a missing value, and not a new one.
            if not (field.scaled or field.order or field.statistics):
                # A history repeats each item in many rows, so it is counted where it is shown.
                ids = columns.get(field.history_of or field.name, columns[field.name])
                counts = np.bincount(ids.ravel(), minlength=field.size)[: field.size]
                chance[:-1] = np.maximum(strength / (strength + counts), drift(field, counts))
            chances.append(chance)
        offsets = np.repeat(np.cumsum([0, *map(len, chances[:-1])]), slots)
        self._chances = torch.from_numpy(np.concatenate(chances)).float().to(train.device)
        self._offsets = torch.tensor(offsets, device=train.device)

    def __call__(self, batch: Batch) -> Batch:
        chances = self._chances.index_select(0, (batch.ids + self._offsets).flatten())
        is_kept = torch.rand_like(chances) >= chances
        return Batch(batch.ids * is_kept.view(batch.ids.shape), batch.values)


def without_drifting_ids(
    fields: Sequence[EncodedField], ids: NDArray[Any], seed: int
) -> NDArray[Any]:
    """For trees, which see each row once: hides a seeded share of each drifting field's ids."""
    hidden, random, end = ids, np.random.default_rng(seed), 0
    for field in fields:
        slots, end = slice(end, end + field.slots), end + field.slots
        if field.unknown_share > DRIFT and not (field.scaled or field.order):
            counts = np.bincount(ids[:, slots].ravel(), minlength=field.size)[: field.size]
            if share := drift(field, counts):
                hidden = np.array(ids) if hidden is ids else hidden
                own = hidden[:, slots]
                own[(random.random(len(own)) < share)[:, None] & (own < field.size)] = 0
    return hidden


def drift(field: EncodedField, counts: NDArray[np.intp]) -> float:
    # Good and Turing: random new rows hold new values as often as these rows hold single ones.
    by_chance = (counts[0] + (counts[1:] == 1).sum()) / counts.sum()
    return field.unknown_share if field.unknown_share > by_chance + DRIFT else 0.0
