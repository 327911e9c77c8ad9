"""AFN's normalised products as one operation, which keeps no tensor of rows × neurons."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.nn.functional import pad

from models.fast.library import call, differentiable
from models.fast.tiles import LANES


def normalised_products(logs: Tensor, powers: Tensor, norm: nn.BatchNorm1d) -> Tensor:
    """norm(exp(logs @ powers.T)). In training it updates the norm's running statistics."""
    logs = logs.contiguous()
    mean, variance = _statistics(norm, logs, powers)
    precision = (variance + norm.eps).rsqrt()
    return differentiable(_Products)(
        logs, powers, norm.weight, norm.bias, mean, precision, norm.training
    )


def _statistics(norm: nn.BatchNorm1d, logs: Tensor, powers: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and variance to normalise by. In training they also update `norm`'s averages."""
    assert norm.running_mean is not None and norm.running_var is not None
    assert norm.num_batches_tracked is not None and norm.momentum is not None
    if not norm.training:
        return norm.running_mean, norm.running_var
    rows, (mean, variance) = len(logs), _moments(logs, powers)
    norm.running_mean.lerp_(mean, norm.momentum)
    norm.running_var.lerp_(variance * (rows / (rows - 1)), norm.momentum)
    norm.num_batches_tracked.add_(1)
    return mean, variance


class _Products(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        logs: Tensor,
        powers: Tensor,
        weight: Tensor,
        bias: Tensor,
        mean: Tensor,
        precision: Tensor,  # 1 / standard deviation
        from_batch: bool,  # whether the mean and precision depend on the logs and powers
    ) -> Tensor:
        y, gain = logs.new_empty(len(logs), len(powers)), weight * precision
        call("neuron_outputs", *_arguments(logs, powers, mean, gain, bias), y)
        ctx.save_for_backward(logs, powers, mean, precision, gain, bias)
        ctx.from_batch = from_batch
        return y

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_y: Tensor) -> tuple[Tensor | None, ...]:
        logs, powers, mean, precision, gain, bias = ctx.saved_tensors
        d_y, fields = d_y.contiguous(), logs.shape[1]
        d_bias, d_gain = _sums(logs, powers, mean, d_y)
        d_weight = d_gain * precision
        share = 1 / len(logs) if ctx.from_batch else 0.0
        offset, slope = d_bias * share, d_weight * precision * share
        d_logs, d_powers = torch.empty_like(logs), _zero_blocks(len(powers), fields)
        scratch = logs.new_empty(torch.get_num_threads(), LANES, fields, LANES)
        arguments = _arguments(logs, powers, mean, gain, bias, offset, slope)
        call("neuron_gradients", *arguments, d_y, d_logs, d_powers, scratch)
        return d_logs, _by_neuron(d_powers, len(powers)), d_weight, d_bias, None, None, None


@torch.no_grad()
def _moments(logs: Tensor, powers: Tensor) -> tuple[Tensor, Tensor]:
    # Measured from the geometric mean, so that a large mean cannot swamp a small variance.
    origin = (powers @ logs.mean(0)).exp()
    shift, squares = _sums(logs, powers, origin, None) / len(logs)
    return origin + shift, (squares - shift**2).clamp(min=0)


def _sums(logs: Tensor, powers: Tensor, mean: Tensor, d_y: Tensor | None) -> Tensor:
    sums = _zero_blocks(len(powers), 2)
    call("neuron_sums", *_arguments(logs, powers, mean), d_y, sums)
    return _by_neuron(sums, len(powers)).T.contiguous()


def _arguments(logs: Tensor, powers: Tensor, *norm: Tensor) -> tuple[object, ...]:
    """`norm` is the first few members of `Norm` in kernels/neurons.h."""
    norms = pad(torch.stack(norm, 1), (0, 5 - len(norm)))
    blocks = (_in_blocks(each) for each in (powers, norms))
    return logs, *blocks, *logs.shape, len(powers), torch.get_num_threads()


def _in_blocks(x: Tensor) -> Tensor:
    """Neurons × columns to blocks × columns × lanes."""
    return pad(x, (0, 0, 0, -len(x) % LANES)).view(-1, LANES, x.shape[1]).mT.contiguous()


def _zero_blocks(neurons: int, columns: int) -> Tensor:
    shape = (torch.get_num_threads(), -(-neurons // LANES), columns, LANES)
    return torch.zeros(shape, dtype=torch.float32, device="cpu")


def _by_neuron(blocks: Tensor, neurons: int) -> Tensor:
    """The threads' blocks, summed: neurons × columns."""
    return blocks.sum(0).mT.flatten(0, 1)[:neurons]
