"""What both tree libraries offer to a trial. Once grown, trees score like any other module."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from models.errors import ModelError
from models.inputs import Batch, Field
from models.options import ModelOptions
from models.trees.columns import Columns, columns_of


class Examples(NamedTuple):
    columns: Columns
    labels: NDArray[np.uint8]
    weights: NDArray[np.float32] | None


class BoostedTrees(nn.Module, ABC):
    """It is trained by `start`, then `add_tree` any number of times, then `stop` and `keep`."""

    def __init__(self, fields: Sequence[Field], options: ModelOptions) -> None:
        super().__init__()
        if not fields:
            raise ModelError("A model needs at least one field, and the data has none.")
        self.fields, self.options = tuple(fields), options

    def forward(self, batch: Batch) -> Tensor:
        columns = columns_of(self.fields, batch.ids.cpu().numpy(), batch.values.cpu().numpy())
        return torch.from_numpy(self.logits(columns)).float()

    def get_extra_state(self) -> Tensor:
        """The library's own file as a tensor of bytes, so that it is saved like any weights."""
        return torch.frombuffer(bytearray(self.to_bytes()), dtype=torch.uint8)

    def set_extra_state(self, state: Any) -> None:
        self.from_bytes(state.numpy().tobytes())

    @abstractmethod
    def start(
        self, train: Examples, validation: Examples, learning_rate: float, most: int, seed: int
    ) -> None: ...

    @abstractmethod
    def add_tree(self) -> None: ...

    @abstractmethod
    def training_loss(self) -> float: ...

    @abstractmethod
    def validation_logits(self) -> NDArray[np.float64]: ...

    @abstractmethod
    def stop(self) -> None:
        """Frees what only training needs."""

    @abstractmethod
    def keep(self, trees: int) -> None:
        """Drops all but the first trees."""

    @abstractmethod
    def leaves(self) -> int: ...

    @abstractmethod
    def logits(self, columns: Columns) -> NDArray[np.float64]: ...

    @abstractmethod
    def to_bytes(self) -> bytes: ...

    @abstractmethod
    def from_bytes(self, content: bytes) -> None: ...
