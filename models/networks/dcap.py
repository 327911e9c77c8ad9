"""DCAP: Deep Cross Attentional Product Network (Chen et al., 2021)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from models.abilities import Abilities
from models.embedding import FieldEmbedding
from models.fast import library, tiles
from models.inputs import Batch, Field
from models.layers.attention import PairAttention, SelfAttention
from models.layers.dense import DenseNetwork
from models.layers.pairs import PairProducts
from models.networks.options import DCAPOptions


class MultiHeadProducts(nn.Module):
    """Equations 9 and 10: self-attention, then its products with the original embeddings."""

    def __init__(self, fields: int, options: DCAPOptions, dropout: float) -> None:
        super().__init__()
        size = options.embedding_size
        self.attention = SelfAttention(
            size,
            size,
            options.heads,
            dropout,
            project_values=options.project_values,
            triangular=options.triangular_mask,
        )
        self.output = nn.Linear(self.attention.outputs, size)
        self.products = PairProducts(fields, size, options.product, options.outer_mean)
        if options.identity_start is not None:
            # Each z_i then starts as a multiple of the fields' mean, so the products match fields
            # from the first step, as in a factorization machine.
            for linear in filter(None, (self.attention.value, self.output)):
                nn.init.eye_(linear.weight).data.mul_(options.identity_start)
                nn.init.zeros_(linear.bias)

    def forward(self, x: Tensor, embeddings: Tensor) -> Tensor:
        products: Tensor = self.products(self.output(self.attention(x)), embeddings)
        return products


class AFMProducts(nn.Module):
    """Table 5's ablation: no self-attention, and the products weighted as in AFM."""

    def __init__(self, fields: int, options: DCAPOptions, dropout: float) -> None:
        super().__init__()
        self.products = PairProducts(
            fields, options.embedding_size, options.product, options.outer_mean
        )
        self.attention = PairAttention(options.embedding_size, options.attention_size, dropout)

    def forward(self, x: Tensor, embeddings: Tensor) -> Tensor:
        products: Tensor = self.attention(self.products(x, embeddings))
        return products


class DCAP(nn.Module, Abilities):
    pooling: Tensor

    def __init__(self, fields: Sequence[Field], options: DCAPOptions) -> None:
        super().__init__()
        n, pairs = len(fields), len(fields) * (len(fields) - 1) // 2
        self.multi_head = options.attention == "multi_head"
        layer = MultiHeadProducts if self.multi_head else AFMProducts
        rate = options.dropout if options.attention_dropout is None else options.attention_dropout
        self.embedding = FieldEmbedding(fields, options.embedding_size)
        self.layers = nn.ModuleList(layer(n, options, rate) for _ in range(options.layers))
        self.dense = DenseNetwork(n * options.embedding_size + options.layers * pairs, options)
        self.register_buffer("pooling", _pooling_windows(pairs, n), persistent=False)

    def forward(self, batch: Batch) -> Tensor:
        logits: Tensor = self.dense(self.features(self.embedding(batch)))
        return logits

    def features(self, embeddings: Tensor) -> Tensor:
        """The flattened embeddings, then each layer's number for each pair (equation 17)."""
        if self.multi_head and library.serves(embeddings):
            return tiles.dcap_features(embeddings, self.layers)
        x, features = embeddings, [embeddings.flatten(1)]
        for layer in self.layers:
            products = layer(x, embeddings)  # rows × pairs × size
            features.append(products.sum(2))
            if layer is not self.layers[-1]:
                x = self._pool(products)
        return torch.cat(features, 1)

    @torch.no_grad()
    def attention(self, batch: Batch) -> Tensor | None:
        if not self.multi_head:
            return None
        x = embeddings = self.embedding(batch)
        means = []
        for layer in self.layers:
            assert isinstance(layer, MultiHeadProducts)
            means.append(layer.attention.weights(x).mean(0))
            x = self._pool(layer(x, embeddings))
        return torch.stack(means)

    def _pool(self, products: Tensor) -> Tensor:
        """Equation 12: adaptive average pooling of the pairs, down to one vector per field."""
        return (self.pooling / self.pooling.sum(1, keepdim=True)) @ products


def _pooling_windows(pairs: int, fields: int) -> Tensor:
    """Fields × pairs: 1 where the pair lies in the field's window."""
    windows = torch.zeros(fields, pairs)
    for i in range(fields):
        windows[i, i * pairs // fields : -(-(i + 1) * pairs // fields)] = 1
    return windows
