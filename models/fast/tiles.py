"""Runs all of a model's interaction layers as one differentiable operation.

The kernels take the batch through the layers in tiles of 16 rows: see kernels/tiles.h.
"""

import ctypes
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from models.fast.library import MaskArgument, address, call, differentiable
from models.layers.attention import SelfAttention
from models.layers.dropout import Mask

LANES = 16  # rows in a tile
_PRODUCTS = ("inner", "outer", "kernel")  # in the order of kernels/dcap.h

# A weight of outputs × inputs and its bias. The kernel skips a projection without a weight.
Projection = tuple[Tensor | None, Tensor | None]


def dcap_features(embeddings: Tensor, modules: Iterable[Any]) -> Tensor:
    """`DCAP.features`, given its `MultiHeadProducts` layers."""
    _, fields, size = embeddings.shape
    layers = list(modules)
    attention, products = layers[0].attention, layers[0].products
    projections = []
    for layer in layers:
        projections += [
            *_attention(layer.attention),
            _linear(layer.output),
            _kernels(layer.products.kernel),
        ]
    product = _PRODUCTS.index(products.product)
    network = _TileKernel(
        "dcap",
        (
            fields,
            size,
            len(layers),
            attention.heads,
            attention.triangular,
            product,
            products.outer_mean,
        ),
        outputs=fields * size + len(layers) * products.count,
        masks=[layer.attention.dropout.draw() for layer in layers],
    )
    return network(embeddings, projections)


def autoint_interactions(embeddings: Tensor, modules: Iterable[Any]) -> Tensor:
    """`AutoInt.interactions`, given its `InteractingLayer`s."""
    layers = list(modules)
    fields, attention = embeddings.shape[1], layers[0].attention
    projections = []
    for layer in layers:
        projections += [*_attention(layer.attention), _linear(layer.residual)]
    network = _TileKernel(
        "autoint",
        (fields, len(layers), attention.heads),
        outputs=fields * attention.outputs,
        masks=[layer.attention.dropout.draw() for layer in layers],
    )
    return network(embeddings, projections)


def compressed_interactions(embeddings: Tensor, modules: Iterable[Any]) -> Tensor:
    """`CompressedInteractions.forward`, given its linear layers."""
    layers = list(modules)
    maps = sum(layer.out_features for layer in layers)
    network = _TileKernel("cin", (*embeddings.shape[1:], len(layers)), outputs=maps)
    return network(embeddings, [_linear(layer) for layer in layers])


def pair_sums(x: Tensor, kernel: Tensor | None) -> Tensor:
    """`PairProducts.sums`, for the inner product or with a kernel."""
    _, fields, size = x.shape
    network = _TileKernel("pairs", (fields, size), outputs=fields * (fields - 1) // 2)
    return network(x, [_kernels(kernel)])


def _kernels(kernel: Tensor | None) -> Projection:
    """The pairs' matrices, stacked as the weight of one linear layer."""
    return None if kernel is None else kernel.mT.flatten(0, 1), None


def _attention(attention: SelfAttention) -> list[Projection]:
    return [_linear(attention.query), _linear(attention.key), _linear(attention.value)]


def _linear(linear: nn.Linear | None) -> Projection:
    return (None, None) if linear is None else (linear.weight, linear.bias)


@dataclass(frozen=True)
class _TileKernel:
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

    def __init__(self, network: _TileKernel, tensors: Sequence[Tensor | None]) -> None:
        self.name, self._tensors = network.name, tensors
        projections, blocks = [], 0
        for weight, bias in zip(tensors[::2], tensors[1::2], strict=True):
            outputs, inputs = (0, 0) if weight is None else weight.shape
            projections.append(
                _ProjectionArgument(address(weight), address(bias), outputs, inputs, blocks)
            )
            # For each output: its weights, padded to whole lanes, then its bias in every lane.
            blocks += outputs * (math.ceil(inputs / LANES) + 1)
        self.gradient_floats = blocks * LANES
        self._projections = (_ProjectionArgument * len(projections))(*projections)
        settings = (ctypes.c_int64 * len(network.settings))(*network.settings)
        masks = (MaskArgument * len(network.masks))(*(MaskArgument(*m) for m in network.masks))
        self.arguments = (settings, self._projections, masks)
        call(f"{self.name}_needs", *self.arguments, needs := (ctypes.c_int64 * 2)())
        self.saved, self.scratch = (LANES * each for each in needs)  # floats per tile, per thread

    def unpack(self, gradients: Tensor) -> list[Tensor | None]:
        """From the kernel's layout, threads × floats, to a gradient for each tensor."""
        sizes = [0 if each is None else each.numel() for each in self._tensors]
        packed, table = gradients.new_empty(sum(sizes)), self._projections
        call("pack_gradients", table, len(table), gradients, *gradients.shape, packed)
        parts = zip(self._tensors, packed.split_with_sizes(sizes), strict=True)
        return [None if each is None else part.view_as(each) for each, part in parts]


class _Tiles(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, network: _TileKernel, save: bool, x: Tensor, *tensors: Tensor | None
    ) -> Tensor:
        description = _Description(network, tensors)
        threads = torch.get_num_threads()
        saved = x.new_empty(math.ceil(len(x) / LANES) if save else threads, description.saved)
        scratch = x.new_empty(threads, description.scratch)
        y = x.new_empty(len(x), network.outputs)
        arguments = (x, y, len(x), saved, save, scratch, threads)
        call(f"{network.name}_forward", *description.arguments, *arguments)
        ctx.save_for_backward(saved, *tensors)
        ctx.description, ctx.input_shape = description, x.shape
        return y

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_y: Tensor) -> tuple[Tensor | None, ...]:
        saved, description = ctx.saved_tensors[0], ctx.description
        threads = torch.get_num_threads()
        scratch = d_y.new_empty(threads, description.scratch)
        gradients = d_y.new_zeros(threads, description.gradient_floats)
        d_x = d_y.new_empty(ctx.input_shape)
        arguments = (d_y.contiguous(), d_x, len(d_x), saved, scratch, gradients, *gradients.shape)
        call(f"{description.name}_backward", *description.arguments, *arguments)
        return None, None, d_x, *description.unpack(gradients)
