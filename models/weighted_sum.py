"""Several trained models as one. With one model, it only corrects that model's logits."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from models.inputs import Batch


class WeightedSum(nn.Module):
    def __init__(
        self, members: Sequence[nn.Module], coefficients: Sequence[float], intercept: float
    ) -> None:
        super().__init__()
        self.members = nn.ModuleList(members)
        self.coefficients, self.intercept = list(coefficients), intercept

    def forward(self, batch: Batch) -> Tensor:
        pairs = zip(self.coefficients, self.members, strict=True)
        terms = [coefficient * member(batch) for coefficient, member in pairs]
        return torch.stack(terms).sum(0) + self.intercept
