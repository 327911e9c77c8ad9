"""Hands a model's layers to the kernel that runs them all at once."""

from collections.abc import Iterable
from typing import Any

from torch import Tensor, nn

from models.attention import SelfAttention
from models.fast.tiles import Network, Projection

_PRODUCTS = ("inner", "outer", "kernel")  # as in kernels/dcap.h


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
    network = Network(
        "dcap",
        (fields, size, len(layers), attention.heads, attention.triangular, product),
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
    network = Network(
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
    network = Network("cin", (*embeddings.shape[1:], len(layers)), outputs=maps)
    return network(embeddings, [_linear(layer) for layer in layers])


def pair_sums(x: Tensor, kernel: Tensor | None) -> Tensor:
    """`PairProducts.sums`, for the inner product or with a kernel."""
    _, fields, size = x.shape
    network = Network("pairs", (fields, size), outputs=fields * (fields - 1) // 2)
    return network(x, [_kernels(kernel)])


def _kernels(kernel: Tensor | None) -> Projection:
    """The pairs' matrices, stacked as the weight of one linear layer."""
    return None if kernel is None else kernel.mT.flatten(0, 1), None


def _attention(attention: SelfAttention) -> list[Projection]:
    return [_linear(attention.query), _linear(attention.key), _linear(attention.value)]


def _linear(linear: nn.Linear | None) -> Projection:
    return (None, None) if linear is None else (linear.weight, linear.bias)
