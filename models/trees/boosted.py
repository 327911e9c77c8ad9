"""What both tree libraries offer to a trial. Once grown, trees score like any other module."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from models.errors import ModelError
from models.inputs import Batch, Field
from models.options import ModelOptions
from models.trees.columns import Columns, columns_of

ROWS_PER_THREAD = 1024


def scoring_threads(rows: int) -> int:
    """A request is scored on one thread. The libraries' threads wait for each other many times in
    a call, and each wait takes milliseconds if another program has one of the cores."""
    return max(1, min(torch.get_num_threads(), rows // ROWS_PER_THREAD))


class Examples(NamedTuple):
    columns: Columns
    labels: NDArray[np.uint8]
    weights: NDArray[np.float32] | None


class BoostedTrees(nn.Module, ABC):
    """It is trained by `start`, then `grow` any number of times, then `stop` and `keep`."""

    # Fitted to the library's peak with its default options: the bytes that it needs anyway, and
    # those for each training row, for each category in that row, and for each number in it.
    TRAINING_BYTES: ClassVar[tuple[int, int, int, int]]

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
    def grow(self, rounds: int) -> float:
        """Each round adds a tree, if it finds a split. Returns the training loss."""

    @abstractmethod
    def validation_logits(self) -> NDArray[np.float64]: ...

    @abstractmethod
    def stop(self) -> None:
        """Frees what only training needs."""

    @abstractmethod
    def keep(self, rounds: int) -> None:
        """Drops all but the trees of the first rounds."""

    @abstractmethod
    def leaves(self) -> int: ...

    @abstractmethod
    def logits(self, columns: Columns) -> NDArray[np.float64]: ...

    @abstractmethod
    def to_bytes(self) -> bytes: ...

    @abstractmethod
    def from_bytes(self, content: bytes) -> None: ...
