"""The one interface between a trial and whatever learns in it: a network, or trees."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from torch import nn

from data.dataset import EncodedField, Split
from study.training.batches import Rows

Build = Callable[[Sequence[EncodedField]], nn.Module]  # gives a new model for any fields


@dataclass(frozen=True)
class Task:
    fields: Sequence[EncodedField]
    train: Rows
    validation: Rows
    seed: int
    built_in: bool = True  # false for a user's own model
    is_warm: bool = False  # whether the model has been trained before


class Learner(Protocol):
    model: nn.Module
    step: int  # the batches or the trees so far
    epoch_steps: int

    def __init__(self, model: Any, options: Any, task: Task) -> None:
        """`model` and `options` are of the kinds that the learner's family has."""

    @staticmethod
    def peak_bytes(build: Build, options: Any, fields: Sequence[EncodedField], train: Split) -> int:
        """An estimate of the memory that training needs, which is made without training."""

    def train_until(self, last_step: int) -> float:
        """Trains up to step number `last_step`, and returns the training loss."""

    def validation_logits(self) -> NDArray[np.floating[Any]]: ...

    def validated(self, epoch: float, best_epoch: float) -> None:
        """Learns which validation is the best so far. It may be the one just made."""

    def stop(self) -> None:
        """Ends the training, for whatever reason."""

    def best_model(self) -> nn.Module:
        """The model of the best validation, or the last if there was none. `stop` comes first."""

    def parameters(self) -> int | None:
        """The model's size, if it is known by now."""

    def state_dict(self) -> dict[str, Any] | None:
        """What a checkpoint holds, or None if this learner can only start afresh."""

    def load_state_dict(self, state: dict[str, Any]) -> None: ...
