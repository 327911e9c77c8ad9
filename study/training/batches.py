"""Serves the rows of one split as batches of tensors."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from data.dataset import Split
from models.inputs import Batch

SCORING_ROWS = 4096


class Rows:
    """One split's rows. With `resident` they are copied to the device once, not batch by batch."""

    def __init__(self, split: Split, device: torch.device, resident: bool = False) -> None:
        self.split, self.device = split, device
        self._arrays = [np.asarray(each) for each in (split.ids, split.values, split.labels)]
        self._tensors: list[Tensor] | None = None
        if resident:
            # CUDA can't index the narrow unsigned types.
            ids, *rest = self._arrays
            copies = [ids.astype(np.int32), *map(np.array, rest)]
            self._tensors = [torch.from_numpy(each).to(device) for each in copies]

    def __len__(self) -> int:
        return len(self.split)

    def order(self, seed: int, epoch: int) -> Tensor:
        """The rows' order in an epoch. The seed and epoch fix it, so no checkpoint stores it."""
        order = np.arange(len(self), dtype=np.int32)
        np.random.default_rng([seed, epoch]).shuffle(order)
        return torch.from_numpy(order).to(self.device if self._tensors else "cpu")

    def take(self, rows: Tensor) -> tuple[Batch, Tensor]:
        if self._tensors:
            ids, values, labels = (each[rows.to(self.device)] for each in self._tensors)
        else:
            taken = (each.take(rows.numpy(), axis=0) for each in self._arrays)
            ids, values, labels = (torch.from_numpy(each).to(self.device) for each in taken)
        return Batch(ids.long(), values), labels.float()

    def weights(self, rows: Tensor) -> Tensor | None:
        """What these rows count in the training loss, or None if all rows count alike."""
        return None if self._weights is None else self._weights[rows].to(self.device)

    @cached_property
    def _weights(self) -> Tensor | None:
        if (weights := training_weights(self.split)) is None:
            return None
        return torch.from_numpy(weights).to(self.device if self._tensors else "cpu")

    def in_order(self) -> Iterator[Batch]:
        for rows in torch.arange(len(self), dtype=torch.int32).split(SCORING_ROWS):
            yield self.take(rows)[0]


def training_weights(split: Split) -> NDArray[np.float32] | None:
    """Scaled to a mean of 1, so that decay and other penalties don't depend on their unit."""
    if split.weights is None:
        return None
    return np.array(split.weights / split.weights.mean(dtype=np.float64), np.float32)


def in_parts(batch: Batch) -> Iterator[Batch]:
    return map(Batch, batch.ids.split(SCORING_ROWS), batch.values.split(SCORING_ROWS))


@torch.no_grad()
def logits_of(model: nn.Module, batches: Iterator[Batch]) -> NDArray[np.float32]:
    return torch.cat([model(batch) for batch in batches]).float().cpu().numpy()
