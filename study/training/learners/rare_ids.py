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


class RareIdDropout:
    """An id that `train` holds n times becomes unknown with the chance strength/(strength + n)."""

    def __init__(self, fields: Sequence[EncodedField], train: Rows, strength: float) -> None:
        chances, starts, start, slot = [], dict[str, int](), 0, 0
        # A history repeats each item in many rows, so its items are as rare as where they're shown.
        names = {field.name for field in fields}
        sources = [f.history_of if f.history_of in names else f.name for f in fields]
        for field, source in zip(fields, sources, strict=True):
            slots, slot = train.split.ids[:, slot : slot + field.slots], slot + field.slots
            if source != field.name:
                continue
            counts = np.bincount(slots.ravel(), minlength=field.size + 1)
            chance = strength / (strength + counts)
            chance[field.size] = 0  # an unused slot stays unused
            # In a field of numbers the unknown id means a missing value, and not a new one.
            chances.append(chance * (not field.scaled and not field.order))
            starts[field.name], start = start, start + len(chance)
        offsets = np.repeat([starts[each] for each in sources], [field.slots for field in fields])
        self._chances = torch.from_numpy(np.concatenate(chances)).float().to(train.device)
        self._offsets = torch.tensor(offsets, device=train.device)

    def __call__(self, batch: Batch) -> Batch:
        chances = self._chances.index_select(0, (batch.ids + self._offsets).flatten())
        is_kept = torch.rand_like(chances) >= chances
        return Batch(batch.ids * is_kept.view(batch.ids.shape), batch.values)
