"""Attention over fields, and over pairs of fields."""

import math

import torch
from torch import Tensor, nn

from models.layers.dropout import Dropout


class SelfAttention(nn.Module):
    """Multi-head self-attention without the output projection.

    A head is ceil(size / heads) wide, so that every number of heads is valid.
    """

    def __init__(
        self,
        inputs: int,
        size: int,
        heads: int,
        dropout: float,
        *,
        bias: bool = True,
        project_values: bool = True,
        triangular: bool = False,
    ) -> None:
        super().__init__()
        self.heads = heads
        self.head_size = math.ceil(size / heads)
        self.outputs = heads * self.head_size
        self.triangular = triangular
        self.query = nn.Linear(inputs, self.outputs, bias)
        self.key = nn.Linear(inputs, self.outputs, bias)
        self.value = nn.Linear(inputs, self.outputs, bias) if project_values else None
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor) -> Tensor:
        """Rows × fields × inputs to rows × fields × outputs."""
        values = self._by_head(x if self.value is None else self.value(x))
        mixed: Tensor = self.dropout(self.weights(x)) @ values
        return mixed.transpose(1, 2).flatten(2)

    def weights(self, x: Tensor) -> Tensor:
        """How much field i attends to field j: rows × heads × i × j."""
        scores = self._by_head(self.query(x)) @ self._by_head(self.key(x)).transpose(2, 3)
        if self.triangular:
            scores = scores + scores.new_full(scores.shape[2:], -math.inf).tril(-1)
        return (scores / math.sqrt(self.head_size)).softmax(3)

    def _by_head(self, x: Tensor) -> Tensor:
        by_field: Tensor = x.unflatten(2, (self.heads, self.head_size))
        return by_field.transpose(1, 2)  # rows × heads × fields × head size


class PairAttention(nn.Module):
    """AFM's attention: weights each pair's vector p by a softmax over pairs of h · relu(Wp + b)."""

    def __init__(self, inputs: int, size: int, dropout: float) -> None:
        super().__init__()
        self.hidden = nn.Linear(inputs, size)
        self.score = nn.Linear(size, 1, bias=False)  # the softmax would cancel a bias
        self.dropout = Dropout(dropout)

    def forward(self, products: Tensor) -> Tensor:
        """Rows × pairs × inputs to the same."""
        scores = self.score(torch.relu(self.hidden(products))).squeeze(2)
        weights: Tensor = self.dropout(scores.softmax(1))
        return weights.unsqueeze(2) * products
