"""DCN V2 (Wang et al., 2021): cross layers with a matrix where DCN has a vector."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from models.embedding import FieldEmbedding
from models.inputs import Batch, Field
from models.layers.dense import DenseLayers, Linear
from models.networks.options import DCNv2Options


class MatrixCrossLayer(nn.Module):
    """x0 ⊙ (W x + b) + x, where W = U V if it has a rank."""

    def __init__(self, size: int, rank: int | None) -> None:
        super().__init__()
        self.down = nn.Identity() if rank is None else Linear(size, rank, bias=False)
        self.up = Linear(rank or size, size)

    def forward(self, x0: Tensor, x: Tensor) -> Tensor:
        return torch.addcmul(x, x0, self.up(self.down(x)))


class DCNv2(nn.Module):
    def __init__(self, fields: Sequence[Field], options: DCNv2Options) -> None:
        super().__init__()
        size = len(fields) * options.embedding_size
        self.stacked = options.structure == "stacked"
        self.embedding = FieldEmbedding(fields, options.embedding_size)
        self.layers = nn.ModuleList(
            MatrixCrossLayer(size, options.rank) for _ in range(options.layers)
        )
        self.dense = DenseLayers(size, options.dense_layers, options.dropout, options.batch_norm)
        self.output = Linear(self.dense.outputs + (0 if self.stacked else size), 1)

    def forward(self, batch: Batch) -> Tensor:
        x = x0 = self.embedding(batch).flatten(1)
        for layer in self.layers:
            x = layer(x0, x)
        features = self.dense(x) if self.stacked else torch.cat([x, self.dense(x0)], 1)
        logits: Tensor = self.output(features)
        return logits.squeeze(1)
