"""Products of all pairs of fields."""

import math
from typing import Literal

import torch
from torch import Tensor, nn

from models.errors import ModelError
from models.fast import library, tiles


class PairProducts(nn.Module):
    """A vector for each pair of fields i < j, in row order, from left_i and right_j."""

    first: Tensor
    second: Tensor

    def __init__(
        self,
        fields: int,
        size: int,
        product: Literal["inner", "outer", "kernel"] = "inner",
        outer_mean: bool = False,
    ) -> None:
        super().__init__()
        require_pairs(fields)
        self.product, self.outer_mean = product, outer_mean
        self.count = fields * (fields - 1) // 2
        first, second = torch.triu_indices(fields, fields, 1)
        self.register_buffer("first", first.clone(), persistent=False)
        self.register_buffer("second", second.clone(), persistent=False)
        self.kernel = None
        if product == "kernel":
            # Xavier's bound with the fans that the released DCAP and PNN models use.
            bound = math.sqrt(6 / (size * (self.count + size)))
            self.kernel = nn.Parameter(torch.empty(self.count, size, size).uniform_(-bound, bound))

    def forward(self, left: Tensor, right: Tensor) -> Tensor:
        """Two of rows × fields × size to rows × pairs × size."""
        left = left.index_select(1, self.first)
        if self.product == "outer":
            right = right.mean(2, keepdim=True) if self.outer_mean else right.sum(2, keepdim=True)
        if self.kernel is not None:
            left = torch.bmm(left.transpose(0, 1), self.kernel).transpose(0, 1)
        return left * right.index_select(1, self.second)

    def sums(self, x: Tensor) -> Tensor:
        """The products of x with itself, each summed: rows × pairs."""
        if self.product != "outer" and library.serves(x):
            return tiles.pair_sums(x, self.kernel)
        products: Tensor = self(x, x)
        return products.sum(2)


def bi_interaction(x: Tensor) -> Tensor:
    """The sum of x_i ⊙ x_j over all pairs, in linear time: rows × size."""
    total = x.sum(1)
    return (total * total - (x * x).sum(1)) / 2


def require_pairs(fields: int) -> None:
    if fields < 2:
        raise ModelError(
            f"This model multiplies pairs of fields, so it needs at least 2, and the data has "
            f"{fields}. Add a column, or choose a model such as lr or mlp."
        )
