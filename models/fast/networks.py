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
        kernel = layer.products.kernel.mT.flatten(0, 1) if products.product == "kernel" else None
        projections += [*_attention(layer.attention), _linear(layer.output), (kernel, None)]
    product = _PRODUCTS.index(products.product)
    network = Network(
        "dcap",
        (fields, size, len(layers), attention.heads, attention.triangular, product),
        outputs=fields * size + len(layers) * products.count,
        masks=[layer.attention.dropout.draw() for layer in layers],
    )
    return network(embeddings, projections)


def _attention(attention: SelfAttention) -> list[Projection]:
    return [_linear(attention.query), _linear(attention.key), _linear(attention.value)]


def _linear(linear: nn.Linear | None) -> Projection:
    return (None, None) if linear is None else (linear.weight, linear.bias)
