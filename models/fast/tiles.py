"""Runs a network of kernels/tiles.h as one differentiable operation."""

import ctypes
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from models.dropout import Mask
from models.fast.library import MaskArgument, address, call, differentiable

LANES = 16  # rows in a tile

# A weight of outputs × inputs and its bias. The kernel skips a projection without a weight.
Projection = tuple[Tensor | None, Tensor | None]


@dataclass(frozen=True)
class Network:
    """A kernel and its settings, in the order in which its constructor reads them."""

    name: str
    settings: Sequence[int]
    outputs: int
    masks: Sequence[Mask] = ()

    def __call__(self, x: Tensor, projections: Sequence[Projection]) -> Tensor:
        """Rows × anything to rows × outputs."""
        tensors = [t if t is None else t.contiguous() for pair in projections for t in pair]
        x = x.flatten(1).contiguous()
        return differentiable(_Tiles)(self, torch.is_grad_enabled(), x, *tensors)


class _ProjectionArgument(ctypes.Structure):
    _fields_ = (
        ("weight", ctypes.c_void_p),
        ("bias", ctypes.c_void_p),
        ("outputs", ctypes.c_int64),
        ("inputs", ctypes.c_int64),
        ("gradient", ctypes.c_int64),
    )


class _Description:
    """A network's arguments as the kernel takes them, and the memory that it asks for."""

    def __init__(self, network: Network, tensors: Sequence[Tensor | None]) -> None:
        self.projections = list(zip(tensors[::2], tensors[1::2], strict=True))
        self.gradient_sizes = []  # in floats
        table = (_ProjectionArgument * len(self.projections))()
        start = 0
        for index, (weight, bias) in enumerate(self.projections):
            outputs, inputs = (0, 0) if weight is None else weight.shape
            table[index] = _ProjectionArgument(
                address(weight), address(bias), outputs, inputs, start
            )
            # For each output: its weights, padded to whole lanes, then its bias in every lane.
            blocks = outputs * (math.ceil(inputs / LANES) + 1)
            self.gradient_sizes.append(blocks * LANES)
            start += blocks
        masks = (MaskArgument * len(network.masks))(*(MaskArgument(*m) for m in network.masks))
        self.arguments = (torch.tensor(network.settings), table, masks)
        needs = torch.empty(2, dtype=torch.int64)
        call(f"{network.name}_needs", *self.arguments, needs)
        self.saved, self.scratch = (needs * LANES).tolist()  # floats per tile, and per thread

    def unpack(self, gradients: Tensor) -> list[Tensor | None]:
        unpacked: list[Tensor | None] = []
        parts = gradients.split(self.gradient_sizes)
        for (weight, bias), part in zip(self.projections, parts, strict=True):
            if weight is None:
                unpacked += [None, None]
                continue
            part = part.view(len(weight), -1)
            unpacked.append(part[:, : weight.shape[1]].contiguous())
            unpacked.append(None if bias is None else part[:, -LANES:].sum(1))
        return unpacked


class _Tiles(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, network: Network, save: bool, x: Tensor, *tensors: Tensor | None
    ) -> Tensor:
        description = _Description(network, tensors)
        threads = torch.get_num_threads()
        saved = x.new_empty(math.ceil(len(x) / LANES) if save else threads, description.saved)
        scratch = x.new_empty(threads, description.scratch)
        y = x.new_empty(len(x), network.outputs)
        arguments = (x, y, len(x), saved, save, scratch, threads)
        call(f"{network.name}_forward", *description.arguments, *arguments)
        ctx.save_for_backward(saved, *tensors)
        ctx.network, ctx.input_shape = network, x.shape
        return y

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_y: Tensor) -> tuple[Tensor | None, ...]:
        saved, *tensors = ctx.saved_tensors
        description = _Description(ctx.network, tensors)
        threads = torch.get_num_threads()
        scratch = d_y.new_empty(threads, description.scratch)
        gradients = d_y.new_zeros(threads, sum(description.gradient_sizes))
        d_x = d_y.new_empty(ctx.input_shape)
        arguments = (d_y.contiguous(), d_x, len(d_x), saved, scratch, gradients, *gradients.shape)
        call(f"{ctx.network.name}_backward", *description.arguments, *arguments)
        return None, None, d_x, *description.unpack(gradients.sum(0))
