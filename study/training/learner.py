"""The one interface between a trial and whatever learns in it: a network, or trees."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from torch import nn


class Learner(Protocol):
    model: nn.Module
    step: int  # the batches or the trees so far
    epoch_steps: int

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
