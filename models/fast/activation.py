"""Batch norm, ReLU and dropout as one operation, with two passes over the data each way."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from models.fast.library import call, differentiable
from models.layers.dropout import Mask


def norm_relu_dropout(x: Tensor, norm: nn.BatchNorm1d | None, mask: Mask) -> Tensor:
    """Takes and returns rows × columns. In training it updates the norm's running statistics."""
    x, activate = x.contiguous(), differentiable(_Activation)
    if norm is None:
        ones, zeros = x.new_ones(x.shape[1]), x.new_zeros(x.shape[1])
        return activate(x, ones, zeros, zeros, ones, False, mask)
    mean, variance = statistics(norm, len(x), lambda: _moments(x))
    precision = (variance + norm.eps).rsqrt()
    return activate(x, norm.weight, norm.bias, mean, precision, norm.training, mask)


def statistics(
    norm: nn.BatchNorm1d, rows: int, moments: Callable[[], tuple[Tensor, Tensor]]
) -> tuple[Tensor, Tensor]:
    """The mean and variance to normalise by. In training they also update `norm`'s averages."""
    assert norm.running_mean is not None and norm.running_var is not None
    assert norm.num_batches_tracked is not None and norm.momentum is not None
    if not norm.training:
        return norm.running_mean, norm.running_var
    mean, variance = moments()
    norm.running_mean.lerp_(mean, norm.momentum)
    norm.running_var.lerp_(variance * (rows / (rows - 1)), norm.momentum)
    norm.num_batches_tracked.add_(1)
    return mean, variance


def _moments(x: Tensor) -> tuple[Tensor, Tensor]:
    mean, variance = x.new_empty(2, x.shape[1])
    call("column_moments", x, *x.shape, mean, variance)
    return mean, variance


class _Activation(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        weight: Tensor,
        bias: Tensor,
        mean: Tensor,
        precision: Tensor,  # 1 / standard deviation
        from_batch: bool,  # whether the mean and precision depend on x
        mask: Mask,
    ) -> Tensor:
        y, gain = torch.empty_like(x), weight * precision
        call("activate", x, *x.shape, mean, gain, bias, mask, y, torch.get_num_threads())
        ctx.save_for_backward(x, y, mean, precision, gain)
        ctx.from_batch, ctx.mask = from_batch, mask
        return y

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_y: Tensor) -> tuple[Tensor | None, ...]:
        x, y, mean, precision, gain = ctx.saved_tensors
        shared = (x, y, d_y.contiguous(), *x.shape, mean, ctx.mask)
        d_bias, d_gain, d_x = torch.empty_like(mean), torch.empty_like(mean), torch.empty_like(x)
        call("activation_sums", *shared, d_bias, d_gain)
        d_weight = d_gain * precision
        # What reaches x through the batch's mean and variance.
        share = 1 / len(x) if ctx.from_batch else 0.0
        offset, slope = d_bias * share, d_weight * precision * share
        call("activation_gradient", *shared, gain, offset, slope, d_x, torch.get_num_threads())
        return d_x, d_weight, d_bias, None, None, None, None
