"""What a model can do beside giving a logit for each row of a batch."""

from typing import Any, NamedTuple, Protocol

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from models.inputs import Batch


class Combination(NamedTuple):
    ids: dict[str, int]  # field name -> id
    weight: float
    rows: int  # training rows that have it


class Abilities(Protocol):
    """A model defines those of these methods that it needs. The others do nothing.

    It may inherit from this class, which has its signatures checked, but need not.
    """

    def fit(self, ids: NDArray[Any]) -> None:
        """Sees the training rows' ids before the first step."""
        return

    def own_optimizers(self) -> list[torch.optim.Optimizer]:
        """For parameters that the study's optimizer must leave alone."""
        return []

    def attention(self, batch: Batch) -> Tensor | None:
        """The rows' mean attention, layers × heads × fields × fields."""
        return None

    def strongest_crosses(self, ids: NDArray[Any], count: int) -> list[Combination]:
        """The combinations in the training rows' ids whose weights are furthest from 0."""
        return []


class _Found(Abilities):
    pass


def abilities_of(model: nn.Module) -> Abilities:
    found = _Found()
    for name in (each for each in vars(Abilities) if not each.startswith("_")):
        # A layer may well be called `attention`, and is then no method.
        if callable(own := getattr(model, name, None)) and not isinstance(own, nn.Module):
            setattr(found, name, own)
    return found
