"""What both tree libraries offer to a trial. Once grown, trees score like any other module."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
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
# Each warm refit adds trees. So that scoring stays fast, only those of the last few are kept.
MOST_WARM_REFITS = 7


def scoring_threads(rows: int) -> int:
    """A request is scored on one thread. The libraries' threads wait for each other many times in
    a call, and each wait takes milliseconds if another program has one of the cores."""
    return max(1, min(torch.get_num_threads(), rows // ROWS_PER_THREAD))


class Examples(NamedTuple):
    columns: Columns
    labels: NDArray[np.uint8]
    weights: NDArray[np.float32] | None
    baseline: NDArray[np.float64] | None = None  # the logits to which the trees add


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
        self.earlier = nn.ModuleList()  # the trees that a warm refit went on from, oldest first

    def forward(self, batch: Batch) -> Tensor:
        ids, values = batch.ids.cpu().numpy(), batch.values.cpu().numpy()
        logits, earlier = (
            self.logits(columns_of(self.fields, ids, values)),
            self.baseline(ids, values),
        )
        return torch.from_numpy(logits if earlier is None else logits + earlier).float()

    def baseline(
        self, ids: NDArray[Any], values: NDArray[np.float32]
    ) -> NDArray[np.float64] | None:
        logits = [each(ids, values) for each in self.earlier]
        return np.sum(logits, axis=0) if logits else None

    def go_on_from(self, old: "BoostedTrees", sources: Mapping[str, Tensor]) -> None:
        """Takes `old` apart. `sources` has the earlier id of each id, or 0 if it is new."""
        sizes = torch.tensor([field.size for field in old.fields])
        stages = [
            *old.earlier,
            _EarlierTrees(
                old, old.fields, sizes, torch.cat([torch.arange(n + 1) for n in sizes.tolist()])
            ),
        ]
        old.earlier = nn.ModuleList()
        del stages[1 : max(1, len(stages) - MOST_WARM_REFITS + 1)]
        starts = (sizes + 1).cumsum(0) - sizes - 1
        places = torch.cat(
            [
                start
                + torch.cat([sources.get(f.name, torch.arange(f.size)), torch.tensor([f.size])])
                for f, start in zip(old.fields, starts, strict=True)
            ]
        )
        for each in stages:
            assert isinstance(each, _EarlierTrees)
            self.earlier.append(
                _EarlierTrees(each.trees, self.fields, each.sizes, each.ids[places])
            )

    def _load_from_state_dict(self, state: Any, prefix: str, *rest: Any) -> None:
        """Only the saved state says how many earlier trees there are."""
        while (key := f"{prefix}earlier.{len(self.earlier)}.") + "sizes" in state:
            sizes, ids = state[key + "sizes"], state[key + "ids"]
            own = [replace(f, size=n) for f, n in zip(self.fields, sizes.tolist(), strict=True)]
            self.earlier.append(
                _EarlierTrees(type(self)(own, self.options), self.fields, sizes, ids)
            )
        super()._load_from_state_dict(state, prefix, *rest)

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


class _EarlierTrees(nn.Module):
    """Trees that were grown for another vocabulary. They get each row in the ids that they know."""

    sizes: Tensor  # of their own fields
    ids: Tensor  # for each present field in turn, their id for each of its ids and its unused slot

    def __init__(
        self, trees: BoostedTrees, fields: Sequence[Field], sizes: Tensor, ids: Tensor
    ) -> None:
        super().__init__()
        self.trees = trees
        self.register_buffer("sizes", sizes)
        self.register_buffer("ids", ids.int())
        starts = np.cumsum([0, *(field.size + 1 for field in fields[:-1])])
        self._starts = np.repeat(starts, [field.slots for field in fields])

    def forward(self, ids: NDArray[Any], values: NDArray[np.float32]) -> NDArray[np.float64]:
        own = self.ids.numpy()[ids + self._starts]
        return self.trees.logits(columns_of(self.trees.fields, own, values))
