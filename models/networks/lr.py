"""Logistic regression: a weight for each id, and no interactions."""

from collections.abc import Sequence

from torch import Tensor, nn

from models.embedding import FieldLinear
from models.inputs import Batch, Field
from models.options import ModelOptions


class LogisticRegression(nn.Module):
    def __init__(self, fields: Sequence[Field], options: ModelOptions) -> None:
        super().__init__()
        self.linear = FieldLinear(fields)

    def forward(self, batch: Batch) -> Tensor:
        logits: Tensor = self.linear(batch)
        return logits
