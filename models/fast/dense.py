"""A dense layer (linear, batch norm, ReLU and dropout) as one operation."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from models.fast import convolution
from models.fast.library import call, differentiable
from models.layers.dropout import Mask

_CHUNK = 96  # rows, as in kernels/dense.h
_LEAST_WIDTH = 16  # the kernel's matrix product fills whole registers
_MOST_WEIGHTS = 2**17  # larger weights leave the cache, and torch's libraries are then faster


def dense_layer(x: Tensor, linear: nn.Linear, norm: nn.BatchNorm1d | None, mask: Mask) -> Tensor:
    """Takes and returns rows × columns. In training it updates the norm's running statistics."""
    weight: Tensor | None = linear.weight
    if x.shape[1] != linear.in_features:
        raise ValueError(f"Expected {linear.in_features} columns, not {x.shape[1]}.")
    if not _kernel_multiplies(linear.weight):
        x, weight = convolution.linear(x, linear.weight, None), None
    affine = (None, linear.bias) if norm is None else (norm.weight, norm.bias)
    return differentiable(_DenseLayer)(x.contiguous(), weight, *affine, norm, mask)


def _kernel_multiplies(weight: Tensor) -> bool:
    fits = min(weight.shape) >= _LEAST_WIDTH and weight.numel() <= _MOST_WEIGHTS
    return fits and convolution.mkl_is_slow()


class _DenseLayer(torch.autograd.Function):
    """Without a weight, x has been through the linear layer already."""

    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        weight: Tensor | None,
        norm_weight: Tensor | None,
        bias: Tensor,
        norm: Any,
        mask: Mask,
    ) -> Tensor:
        (rows, inputs), columns, threads = x.shape, len(bias), torch.get_num_threads()
        from_batch = norm is not None and norm.training
        running = (None, None, False, 0.0, 0.0)
        if norm is not None:
            running = (norm.running_mean, norm.running_var, from_batch, norm.momentum, norm.eps)
        if from_batch:
            norm.num_batches_tracked.add_(1)
        h = x if weight is None else x.new_empty(rows, columns)
        transposed = None if weight is None else torch.empty_like(weight)
        statistics, y = x.new_empty(3, columns), torch.empty_like(h)
        layer = (x, weight, norm_weight, bias, *running, mask, rows, inputs, columns, threads)
        call("dense_forward", *layer, _column_sums(y), transposed, statistics, h, y)
        ctx.save_for_backward(x, weight, statistics, h, y)
        ctx.settings, ctx.has_norm = (from_batch, mask, rows, inputs, columns), norm is not None
        return y

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_y: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, *_ = saved = ctx.saved_tensors
        columns, threads = d_y.shape[1], torch.get_num_threads()
        scratch = x.new_empty(2 + threads * _CHUNK, columns)
        d_x, d_norm_weight, d_bias = torch.empty_like(x), x.new_empty(columns), x.new_empty(columns)
        d_weight = None if weight is None else x.new_zeros(threads, *weight.shape)
        layer = (*saved, d_y.contiguous(), *ctx.settings, threads, _column_sums(d_y), scratch)
        call("dense_backward", *layer, d_x, d_weight, d_norm_weight, d_bias)
        d_weight = None if d_weight is None else d_weight.sum(0)
        return d_x, d_weight, d_norm_weight if ctx.has_norm else None, d_bias, None, None


def _column_sums(y: Tensor) -> Tensor:
    """Zeroed room for a `ColumnSums`, which is two doubles, for each thread and column."""
    return y.new_zeros(torch.get_num_threads(), y.shape[1], 4)
