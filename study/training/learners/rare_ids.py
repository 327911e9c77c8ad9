"""Trains each field's unknown id, by giving it a share of the rows of the rare ids.

A value that is new at prediction time resembles those that training saw only once or twice. This
is the word dropout of Kiperwasser and Goldberg (2016).
"""

from collections.abc import Sequence

import numpy as np
import torch

from data.dataset import EncodedField
from models.inputs import Batch
from study.training.batches import Rows
from study.training.learners import drifting_ids


class RareIdDropout:
    """An id that `train` holds n times becomes unknown with the chance strength/(strength + n),
    or with its field's `hidden_share` if that is higher."""

    def __init__(self, fields: Sequence[EncodedField], train: Rows, strength: float) -> None:
        columns, chances = drifting_ids.columns_by_field(fields, train.split.ids), []
        for field in fields:
            chance = np.zeros(field.size + 1)  # an unused slot, the last, stays unused
            if drifting_ids.holds_categories(field):
                by_count = strength / (strength + drifting_ids.counts_of(field, columns))
                chance[:-1] = np.maximum(by_count, drifting_ids.hidden_share(field, columns))
            chances.append(chance)
        offsets = np.repeat(np.cumsum([0, *map(len, chances[:-1])]), [f.slots for f in fields])
        self._chances = torch.from_numpy(np.concatenate(chances)).float().to(train.device)
        self._offsets = torch.tensor(offsets, device=train.device)

    def __call__(self, batch: Batch) -> Batch:
        chances = self._chances.index_select(0, (batch.ids + self._offsets).flatten())
        is_kept = torch.rand_like(chances) >= chances
        return Batch(batch.ids * is_kept.view(batch.ids.shape), batch.values)
