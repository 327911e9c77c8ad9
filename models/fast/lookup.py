"""Embedding look-up, with a faster backward pass than torch's."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from models.fast.library import call, differentiable


def weighted_sums(
    table: Tensor, ids: Tensor, shares: Tensor | None, slots: Sequence[int]
) -> Tensor:
    """For each field, its slots' rows of the table times their shares: rows × fields × size."""
    if ids.dim() != 2 or ids.shape[1] != sum(slots) or ids.dtype != torch.int64:
        raise ValueError(
            f"Expected int64 ids of shape rows × {sum(slots)}, not {ids.dtype} {tuple(ids.shape)}."
        )
    if shares is not None:
        shares = shares.float().contiguous()
    return differentiable(_Lookup)(
        table.contiguous(), ids.contiguous(), shares, torch.tensor(slots)
    )


class _Lookup(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, table: Tensor, ids: Tensor, shares: Tensor | None, slots: Tensor
    ) -> Tensor:
        ctx.save_for_backward(ids, shares, slots)
        ctx.table_shape = table.shape
        sums = table.new_empty(len(ids), len(slots), table.shape[1])
        if not call("gather", table, len(table), ids, shares, slots, sums, *sums.shape):
            raise IndexError("An id lies outside the embedding table.")
        return sums

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_sums: Tensor) -> tuple[Tensor | None, ...]:
        d_table = d_sums.new_zeros(ctx.table_shape)
        call("scatter", d_table, *ctx.saved_tensors, d_sums.contiguous(), *d_sums.shape)
        return d_table, None, None, None
