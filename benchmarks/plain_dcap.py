"""DCAP as one would write it from the paper in plain PyTorch: the benchmarks' baseline.

It uses nothing of `models`. Given the same weights it computes the same logits, by test.
"""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional


class PlainLayer(nn.Module):
    pairs: Tensor

    def __init__(self, fields: int, size: int, heads: int, product: str, dropout: float) -> None:
        super().__init__()
        self.heads, self.product, self.dropout = heads, product, dropout
        self.query, self.key, self.value, self.output = (nn.Linear(size, size) for _ in range(4))
        self.register_buffer("pairs", torch.triu_indices(fields, fields, 1))
        if product == "kernel":
            kernel = torch.empty(self.pairs.shape[1], size, size)
            self.kernel = nn.Parameter(nn.init.xavier_uniform_(kernel))

    def forward(self, x: Tensor, embeddings: Tensor) -> Tensor:
        q, k, v = (
            projection(x).unflatten(2, (self.heads, -1)).transpose(1, 2)
            for projection in (self.query, self.key, self.value)
        )
        dropout = self.dropout if self.training else 0.0
        mixed = functional.scaled_dot_product_attention(q, k, v, dropout_p=dropout)
        z: Tensor = self.output(mixed.transpose(1, 2).flatten(2))
        left, right = z[:, self.pairs[0]], embeddings[:, self.pairs[1]]
        if self.product == "outer":
            return left * right.sum(2, keepdim=True)
        if self.product == "kernel":
            left = torch.einsum("bpd,pde->bpe", left, self.kernel)
        return left * right


class PlainDCAP(nn.Module):
    offsets: Tensor

    def __init__(
        self,
        field_sizes: Sequence[int],
        embedding_size: int = 16,
        layers: int = 2,
        heads: int = 4,
        product: str = "inner",
        dropout: float = 0.5,
        attention_dropout: float | None = None,
        dense_layers: Sequence[int] = (100, 100),
    ) -> None:
        super().__init__()
        n = len(field_sizes)
        self.register_buffer("offsets", torch.tensor([0, *accumulate(field_sizes[:-1])]))
        self.embedding = nn.Embedding(sum(field_sizes), embedding_size)
        nn.init.xavier_uniform_(self.embedding.weight)
        rate = dropout if attention_dropout is None else attention_dropout
        self.layers = nn.ModuleList(
            PlainLayer(n, embedding_size, heads, product, rate) for _ in range(layers)
        )
        widths = [n * embedding_size + layers * n * (n - 1) // 2, *dense_layers]
        self.dense = nn.Sequential()
        for inputs, outputs in pairwise(widths):
            linear = nn.Linear(inputs, outputs, bias=False)
            self.dense.extend([linear, nn.BatchNorm1d(outputs), nn.ReLU(), nn.Dropout(dropout)])
        self.dense.append(nn.Linear(widths[-1], 1))

    def forward(self, ids: Tensor) -> Tensor:
        """Rows × fields of ids, each field's from 0, to a logit for each row."""
        x = embeddings = self.embedding(ids + self.offsets)
        features = [embeddings.flatten(1)]
        for layer in self.layers:
            products = layer(x, embeddings)
            features.append(products.sum(2))
            if layer is not self.layers[-1]:
                x = functional.adaptive_avg_pool1d(products.mT, ids.shape[1]).mT
        logits: Tensor = self.dense(torch.cat(features, 1))
        return logits.squeeze(1)
