"""Small fields and batches for the models' tests."""

from collections.abc import Sequence

import torch
from torch import nn

from models.inputs import Batch, Field

# One field of every kind.
MIXED = (
    Field("user", 7),
    Field("genres", 5, slots=3),
    Field("price", 4, scaled=True),
    Field("item", 6),
    Field("tags", 4, slots=2, scaled=True),
)


def plain_fields(count: int, size: int = 6) -> list[Field]:
    return [Field(f"f{i}", size) for i in range(count)]


def random_batch(fields: Sequence[Field], rows: int) -> Batch:
    columns = []
    for field in fields:
        ids = torch.randint(field.size, (rows, field.slots))
        used = torch.randint(1, field.slots + 1, (rows, 1))
        columns.append(ids.masked_fill(torch.arange(field.slots) >= used, field.size))
    return Batch(torch.cat(columns, 1), torch.randn(rows, sum(field.scaled for field in fields)))


def scramble(module: nn.Module, spread: float = 0.5) -> nn.Module:
    """Replaces the initial weights, many of them 0, 1 or tiny, so that every term counts."""
    with torch.no_grad():
        for parameter in module.parameters():
            parameter.normal_(0, spread)
    return module
