"""Deep & Cross Network (Wang et al., 2017): cross layers beside a dense network."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from models.embedding import FieldEmbedding
from models.inputs import Batch, Field
from models.layers.dense import DenseLayers
from models.networks.options import DCNOptions


class CrossLayer(nn.Module):
    """x0 (x · w) + b + x"""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(size).uniform_(-(size**-0.5), size**-0.5))
        self.bias = nn.Parameter(torch.zeros(size))

    def forward(self, x0: Tensor, x: Tensor) -> Tensor:
        return torch.addcmul(x + self.bias, x0, (x @ self.weight).unsqueeze(1))


class DCN(nn.Module):
    def __init__(self, fields: Sequence[Field], options: DCNOptions) -> None:
        super().__init__()
        size = len(fields) * options.embedding_size
        self.embedding = FieldEmbedding(fields, options.embedding_size)
        self.layers = nn.ModuleList(CrossLayer(size) for _ in range(options.layers))
        self.dense = DenseLayers(size, options.dense_layers, options.dropout, options.batch_norm)
        self.output = nn.Linear(size + self.dense.outputs, 1)

    def forward(self, batch: Batch) -> Tensor:
        x = x0 = self.embedding(batch).flatten(1)
        for layer in self.layers:
            x = layer(x0, x)
        logits: Tensor = self.output(torch.cat([x, self.dense(x0)], 1))
        return logits.squeeze(1)
