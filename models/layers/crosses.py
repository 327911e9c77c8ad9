"""Cross-product features: a weight for each combination of some fields' values."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, product

import numpy as np
import torch
from torch import Tensor, nn

from models.abilities import Combination
from models.embedding import field_index
from models.errors import ModelError
from models.inputs import Field

_MOST_COMBINATIONS_IN_A_ROW = 4096
_COMBINATIONS_AT_ONCE = 2**20
_NO_KEY = 2**63 - 1


class Cross(nn.Module, ABC):
    """The weights of one cross. A row with multi-valued fields has several combinations."""

    columns: Tensor
    sizes: Tensor

    def __init__(self, fields: Sequence[Field], names: Sequence[str], weights: int) -> None:
        super().__init__()
        chosen = [field_index(fields, name, f"The cross {list(names)}") for name in names]
        self.fields = [fields[i] for i in chosen]
        if (count := math.prod(f.slots for f in self.fields)) > _MOST_COMBINATIONS_IN_A_ROW:
            raise ModelError(
                f"The cross {list(names)} gives a row up to {count:,} combinations, and the limit "
                f"is {_MOST_COMBINATIONS_IN_A_ROW:,}. Cross fewer multi-valued fields."
            )
        starts = list(accumulate((field.slots for field in fields), initial=0))
        columns = list(product(*(range(starts[i], starts[i + 1]) for i in chosen)))
        self.register_buffer("columns", torch.tensor(columns), persistent=False)
        self.register_buffer("sizes", torch.tensor([f.size for f in self.fields]), persistent=False)
        self.table = nn.Embedding.from_pretrained(torch.zeros(weights, 1), freeze=False)

    def forward(self, ids: Tensor) -> Tensor:
        """The sum of each row's weights."""
        combinations = ids[:, self.columns]  # rows × combinations × fields
        positions, found = self.locate(combinations)
        weights: Tensor = self.table(positions).squeeze(2)
        return (weights * (found & (combinations != self.sizes).all(2))).sum(1)

    @abstractmethod
    def locate(self, combinations: Tensor) -> tuple[Tensor, Tensor]:
        """Each combination's position in the table, and whether it has one."""

    @torch.no_grad()
    def strongest(self, ids: np.ndarray, count: int) -> list[Combination]:
        """The `count` largest weights, each with the most frequent combination that has it."""
        weights = self.table.weight.squeeze(1)
        largest = weights.abs().argsort(descending=True, stable=True)[:count]
        wanted = torch.zeros_like(weights, dtype=torch.bool)
        wanted[largest] = weights[largest] != 0
        rows = Counter[tuple[int, ...]]()
        for combinations in self._scan(ids):
            positions, found = self.locate(combinations)
            hits = torch.cat([positions.unsqueeze(1), combinations], 1)[found & wanted[positions]]
            rows.update(map(tuple, hits.tolist()))
        named: dict[int, Combination] = {}
        for (position, *values), frequency in rows.most_common():
            by_field = {f.name: value for f, value in zip(self.fields, values, strict=True)}
            named.setdefault(position, Combination(by_field, weights[position].item(), frequency))
        return list(named.values())

    def _scan(self, ids: np.ndarray) -> Iterator[Tensor]:
        """All the rows' combinations, a piece at a time: combinations × fields."""
        columns = self.columns.cpu().numpy()
        step = _COMBINATIONS_AT_ONCE // len(columns)
        for start in range(0, len(ids), step):
            piece = ids[start : start + step][:, columns].astype(np.int64)
            combinations = torch.from_numpy(piece).flatten(0, 1).to(self.sizes.device)
            yield combinations[(combinations != self.sizes).all(1)]


class HashedCross(Cross):
    """Hashes each combination to a weight, so several combinations may share one."""

    def locate(self, combinations: Tensor) -> tuple[Tensor, Tensor]:
        # No product overflows 63 bits, so torch and ONNX compute the same hash.
        prime = 2**31 - 1
        hashes = torch.zeros_like(combinations[..., 0])
        for ids in combinations.unbind(-1):
            hashes = (hashes + ids + 1) * 1_583_458_089 % prime
        hashes = hashes * (hashes + 742_938_285) % prime  # spreads out consecutive ids
        return hashes % self.table.num_embeddings, torch.ones_like(hashes, dtype=torch.bool)


class CountedCross(Cross):
    """Gives a weight to each of the training rows' most frequent combinations, and to no other."""

    keys: Tensor  # of those combinations, ascending, and then _NO_KEY

    def __init__(
        self, fields: Sequence[Field], names: Sequence[str], weights: int, min_count: int
    ) -> None:
        possible = math.prod(field.size for field in fields if field.name in names)
        super().__init__(fields, names, min(weights, possible))
        if math.prod(field.size + 1 for field in self.fields) >= _NO_KEY:
            raise ModelError(
                f"The cross {list(names)} has too many possible combinations to count "
                f"({possible:.1e}). Cross fewer fields, or set cross_encoding: hashed."
            )
        self.min_count = min_count
        self.register_buffer("keys", torch.full((self.table.num_embeddings,), _NO_KEY))

    def fit(self, ids: np.ndarray) -> None:
        keys, counts = torch.empty(2, 0, dtype=torch.int64)
        for combinations in self._scan(ids):
            new = self._keys(combinations).cpu()
            keys, places = torch.cat([keys, new]).unique(return_inverse=True)
            counts = torch.zeros_like(keys).index_add_(
                0, places, torch.cat([counts, torch.ones_like(new)])
            )
        frequent = counts.argsort(descending=True, stable=True)[: len(self.keys)]
        kept = keys[frequent[counts[frequent] >= self.min_count]].sort().values
        self.keys.fill_(_NO_KEY)
        self.keys[: len(kept)] = kept

    def go_on_from(self, old: "CountedCross", sources: Mapping[str, Tensor]) -> None:
        """Takes the weights of the combinations whose ids all live on. `sources` has the earlier id
        of each id, or 0 if it is new."""
        has_key = old.keys != _NO_KEY
        rest, columns = old.keys[has_key], list[Tensor]()
        for field in reversed(old.fields):
            earlier = sources.get(field.name, torch.arange(field.size))
            now = torch.full((field.size,), -1).index_put_((earlier,), torch.arange(len(earlier)))
            now[0] = 0
            columns.insert(0, now[rest % (field.size + 1)])
            rest = rest // (field.size + 1)
        combinations = torch.stack(columns, 1)
        lives = (combinations >= 0).all(1)
        keys, order = self._keys(combinations[lives]).sort()
        self.keys[: len(keys)] = keys
        self.table.weight[: len(keys)] = old.table.weight[has_key][lives][order]

    def locate(self, combinations: Tensor) -> tuple[Tensor, Tensor]:
        # A binary search for the last key that is no larger. ONNX has no `searchsorted`.
        keys = self._keys(combinations)
        positions, span = torch.zeros_like(keys), len(self.keys)
        while span > 1:
            middle = positions + span // 2
            positions = torch.where(self.keys[middle] <= keys, middle, positions)
            span -= span // 2
        return positions, self.keys[positions] == keys

    def _keys(self, combinations: Tensor) -> Tensor:
        keys = torch.zeros_like(combinations[..., 0])
        for field, ids in zip(self.fields, combinations.unbind(-1), strict=True):
            keys = keys * (field.size + 1) + ids
        return keys
