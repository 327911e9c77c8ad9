"""The first layer of every model, which turns ids into vectors. Your own models can use it."""

from collections.abc import Sequence
from itertools import accumulate, groupby

import torch
from torch import Tensor, nn

from models.errors import ModelError
from models.fast import library, lookup
from models.inputs import Batch, Field, histories

KNOT_SPACING = 4
STATISTIC_SHARE = 1 / 3  # of each statistic's vector in its field's; set on a news log and Frappe


class FieldEmbedding(nn.Module):
    """Looks up a vector for each field of each row. All fields share one `nn.Embedding`, `table`.

    A multi-valued field gets the mean of its values' vectors, and a scaled field's vector is
    multiplied by the field's number. A history gets the mean of its known items' vectors, or zeros.

    Args:
        fields: The fields that the model was given.
        size: The length of each vector.
        shares_items: Whether an item has the same vector in a history as when it is shown.

    Example:
        >>> embedding = FieldEmbedding([Field("user", 100), Field("item", 50)], size=8)
        >>> embedding(Batch(ids=torch.tensor([[3, 7]]), values=torch.empty(1, 0))).shape
        torch.Size([1, 2, 8])
    """

    offsets: Tensor

    def __init__(self, fields: Sequence[Field], size: int, shares_items: bool = True) -> None:
        super().__init__()
        if not fields:
            raise ModelError("A model needs at least one field, and the data has none.")
        self.fields = tuple(fields)
        self.slots = [field.slots for field in fields]
        self.plain = not any(_is_list(field) or field.scaled for field in fields)
        shared = histories(fields) if shares_items else {}
        sizes = (0 if index in shared else field.size for index, field in enumerate(fields))
        *own, rows = accumulate(sizes, initial=0)
        starts = [own[shared.get(index, index)] for index in range(len(fields))]
        self.starts = starts  # each field's first row in the table
        self._lookups = [field.slots * (2 if field.statistics else 1) for field in fields]
        offsets = [s for s, count in zip(starts, self._lookups, strict=True) for _ in range(count)]
        self.register_buffer("offsets", torch.tensor(offsets), persistent=False)
        weight = nn.init.xavier_uniform_(torch.empty(rows, size))
        self.table = nn.Embedding.from_pretrained(weight, freeze=False)
        # Neighbours that are neither lists nor scaled are handled together, as None.
        self._parts: list[tuple[Field | None, int]] = []
        for field, run in groupby(fields, lambda f: f if _is_list(f) or f.scaled else None):
            widths = [each.slots for each in run]
            self._parts += [(field, width) for width in (widths if field else [sum(widths)])]

    def forward(self, batch: Batch) -> Tensor:
        """Returns rows × fields × size."""
        ids, shares = (batch.ids, None) if self.plain else self._slot_shares(batch)
        return self._sums(ids + self.offsets, shares, self._lookups)

    def each_slot(self, batch: Batch, index: int) -> Tensor:
        """Rows × slots × size of the field at `index`. A slot that its mean leaves out is zeros."""
        field, start = self.fields[index], sum(self.slots[:index])
        ids, counts = _counted(field, batch.ids[:, start : start + field.slots])
        shares = counts.to(self.table.weight.dtype)
        return self._sums(ids + self.starts[index], shares, [1] * field.slots)

    def _sums(self, rows: Tensor, shares: Tensor | None, slots: list[int]) -> Tensor:
        if library.serves(self.table.weight) and not self.table.sparse:
            return lookup.weighted_sums(self.table.weight, rows, shares, slots)
        vectors: Tensor = self.table(rows)  # rows × slots × size
        if shares is None:
            return vectors
        vectors = vectors * shares.unsqueeze(2)
        if len(slots) == rows.shape[1]:
            return vectors
        return torch.stack([own.sum(1) for own in vectors.split(slots, 1)], 1)

    def _slot_shares(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Each slot's id, and its weight in its field's vector. Both are rows × slots."""
        ids, shares, dtype = [], [], self.table.weight.dtype
        values = iter(batch.values.split(1, 1))
        columns = batch.ids.split([width for _, width in self._parts], 1)
        for (field, _), slots in zip(self._parts, columns, strict=True):
            if field and field.statistics:
                slots, share = _between_knots(field, slots, dtype)
            elif field and _is_list(field):
                slots, counts = _counted(field, slots)
                share = counts.to(dtype)
                share = share / share.sum(1, keepdim=True).clamp(min=1)
            else:
                share = torch.ones_like(slots, dtype=dtype)
            ids.append(slots)
            shares.append(share * next(values) if field and field.scaled else share)
        return torch.cat(ids, 1), torch.cat(shares, 1)


def _is_list(field: Field) -> bool:
    return field.slots > 1 or field.history_of is not None


def _between_knots(field: Field, slots: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """Only every few buckets of a statistic have a vector, and the others lie on the line between
    two of those. Neighbouring buckets then learn together. Returns both ids, and their weights."""
    buckets = (field.size - 1) // field.slots
    bucket = (slots - 1).clamp(min=0) % buckets
    past_knot = bucket % KNOT_SPACING
    below = slots - past_knot
    above = torch.minimum(below + KNOT_SPACING, slots - bucket + buckets - 1)
    upper = past_knot.to(dtype) / KNOT_SPACING
    return torch.cat([below, above], 1), torch.cat([1 - upper, upper], 1) * STATISTIC_SHARE


def _counted(field: Field, slots: Tensor) -> tuple[Tensor, Tensor]:
    """Ids that all lie in the table, and whether each slot counts."""
    used = slots != field.size
    # An unused slot repeats the first, so that a sparse update touches no other row.
    ids = torch.where(used, slots, slots[:, :1])
    # An unknown item in a history would look like a match with any unknown item that is shown.
    return ids, used if field.history_of is None else used & (slots != 0)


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
        # To have clicked a popular item says nothing like being shown one.
        self.weights = FieldEmbedding(fields, 1, shares_items=False)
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
