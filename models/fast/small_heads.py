"""Attention between a few fields on a GPU, where cuBLAS pads each 5 × 5 product to 32 × 32."""

import math
from collections.abc import Callable

from torch import Tensor

# Beyond these, the tensors of rows × fields × fields × size cost more than the padding does.
MOST_FIELDS = 8
WIDEST_HEAD = 8


def serves(x: Tensor, head_size: int) -> bool:
    return x.is_cuda and x.shape[1] <= MOST_FIELDS and head_size <= WIDEST_HEAD


def attend(
    query: Tensor, key: Tensor, value: Tensor, heads: int, dropout: Callable[[Tensor], Tensor]
) -> Tensor:
    """Three of rows × fields × size to one, by products of elements and sums."""
    query, key, value = (each.unflatten(2, (heads, -1)) for each in (query, key, value))
    scores = (query.unsqueeze(2) * key.unsqueeze(1)).sum(4)  # rows × i × j × heads
    weights = dropout((scores / math.sqrt(query.shape[3])).softmax(2))
    return (weights.unsqueeze(4) * value.unsqueeze(1)).sum(2).flatten(2)
