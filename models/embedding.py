"""The first layer of every model, which turns ids into vectors. Your own models can use it."""

from collections.abc import Sequence
from itertools import accumulate

import torch
from torch import Tensor, nn

from models.errors import ModelError
from models.fast import library, lookup
from models.inputs import Batch, Field


class FieldEmbedding(nn.Module):
    """Looks up a vector for each field of each row. All fields share one `nn.Embedding`, `table`.

    A multi-valued field gets the mean of its values' vectors, and a scaled field's vector is
    multiplied by the field's number.

    Args:
        fields: The fields that the model was given.
        size: The length of each vector.

    Example:
        >>> embedding = FieldEmbedding([Field("user", 100), Field("item", 50)], size=8)
        >>> embedding(Batch(ids=torch.tensor([[3, 7]]), values=torch.empty(1, 0))).shape
        torch.Size([1, 2, 8])
    """

    offsets: Tensor

    def __init__(self, fields: Sequence[Field], size: int) -> None:
        super().__init__()
        if not fields:
            raise ModelError("A model needs at least one field, and the data has none.")
        self.fields = tuple(fields)
        self.slots = [field.slots for field in fields]
        self.plain = all(field.slots == 1 and not field.scaled for field in fields)
        *starts, rows = accumulate((field.size for field in fields), initial=0)
        offsets = [s for s, field in zip(starts, fields, strict=True) for _ in range(field.slots)]
        self.register_buffer("offsets", torch.tensor(offsets), persistent=False)
        weight = nn.init.xavier_uniform_(torch.empty(rows, size))
        self.table = nn.Embedding.from_pretrained(weight, freeze=False)

    def forward(self, batch: Batch) -> Tensor:
        """Returns rows × fields × size."""
        ids, shares = (batch.ids, None) if self.plain else self._slot_shares(batch)
        ids = ids + self.offsets
        if library.serves(self.table.weight) and not self.table.sparse:
            return lookup.weighted_sums(self.table.weight, ids, shares, self.slots)
        vectors: Tensor = self.table(ids)  # rows × slots × size
        if shares is None:
            return vectors
        vectors = vectors * shares.unsqueeze(2)
        if len(self.fields) == ids.shape[1]:
            return vectors
        return torch.stack([slots.sum(1) for slots in vectors.split(self.slots, 1)], 1)

    def _slot_shares(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Each slot's id, and its weight in its field's vector. Both are rows × slots."""
        ids, shares = [], []
        values = iter(batch.values.split(1, 1))
        for field, slots in zip(self.fields, batch.ids.split(self.slots, 1), strict=True):
            share = torch.ones_like(slots, dtype=self.table.weight.dtype)
            if field.slots > 1:
                used = slots != field.size
                share = share * used / used.sum(1, keepdim=True)
                # An unused slot repeats the first, so that a sparse update touches no other row.
                slots = torch.where(used, slots, slots[:, :1])
            ids.append(slots)
            shares.append(share * next(values) if field.scaled else share)
        return torch.cat(ids, 1), torch.cat(shares, 1)


class FieldLinear(nn.Module):
    """The linear term of a model: the sum of a weight for each of a row's ids, plus a bias.

    Args:
        fields: The fields that the model was given.

    Example:
        >>> linear = FieldLinear([Field("user", 100), Field("item", 50)])
        >>> linear(Batch(ids=torch.tensor([[3, 7]]), values=torch.empty(1, 0))).shape
        torch.Size([1])
    """

    def __init__(self, fields: Sequence[Field]) -> None:
        super().__init__()
        self.weights = FieldEmbedding(fields, 1)
        # A linear model needs no random start, which would only add noise.
        nn.init.zeros_(self.weights.table.weight)
        self.bias = nn.Parameter(torch.zeros(1))

    def forward(self, batch: Batch) -> Tensor:
        """Returns one number for each row."""
        weights: Tensor = self.weights(batch)
        return weights.sum((1, 2)) + self.bias


def field_index(fields: Sequence[Field], name: str, asker: str) -> int:
    """The position of the field `name`. `asker` describes the option, for the error message."""
    names = [field.name for field in fields]
    if name not in names:
        raise ModelError(
            f"{asker} names {name!r}, which is no field. The fields: {', '.join(names)}."
        )
    return names.index(name)
