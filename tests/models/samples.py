"""Small fields, batches and models for the models' tests."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from models import catalogue
from models.inputs import Batch, Field
from models.training import Training
from study.training.learners.optimizers import Updater

# One field of every kind.
MIXED = (
    Field("user", 7),
    Field("genres", 5, slots=3),
    Field("price", 4, scaled=True),
    Field("item", 6),
    Field("tags", 4, slots=2, scaled=True),
)
WITH_HISTORY = (Field("history", 6, slots=4, history_of="item"), *MIXED)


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


def small(name: str, fields: Sequence[Field], **params: Any) -> nn.Module:
    """A built-in model with a few weights."""
    sizes = {"embedding_size": 4, "dense_layers": [16], "second_layers": [8], "heads": 2}
    sizes |= {"attention_size": 8, "neurons": 10, "cin_layers": [4, 3], "block_size": 8}
    known = catalogue.options_type(name).model_fields
    return catalogue.build(name, fields, {k: v for k, v in sizes.items() if k in known} | params)


def train(model: nn.Module, batch: Batch, labels: Tensor, steps: int, **options: Any) -> nn.Module:
    """Steps on the whole batch, by the product's own updates."""
    updater = Updater(model.train(), Training(**options))
    for _ in range(steps):
        binary_cross_entropy_with_logits(model(batch), labels).backward()
        updater.step()
    return model.eval()
