"""MaskNet (Wang et al., 2021): each row computes masks that multiply its own features."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from models.embedding import FieldEmbedding
from models.inputs import Batch, Field
from models.layers.dense import DenseNetwork, Linear
from models.networks.options import MaskNetOptions


class MaskBlock(nn.Module):
    """relu(LayerNorm(W (mask(embeddings) ⊙ x)))"""

    def __init__(self, embedding_width: int, inputs: int, options: MaskNetOptions) -> None:
        super().__init__()
        hidden = max(1, round(inputs * options.mask_ratio))
        self.mask = nn.Sequential(
            Linear(embedding_width, hidden), nn.ReLU(), Linear(hidden, inputs)
        )
        self.linear = Linear(inputs, options.block_size, bias=False)
        self.norm = nn.LayerNorm(options.block_size)

    def forward(self, embeddings: Tensor, x: Tensor) -> Tensor:
        return torch.relu(self.norm(self.linear(self.mask(embeddings) * x)))


class MaskNet(nn.Module):
    def __init__(self, fields: Sequence[Field], options: MaskNetOptions) -> None:
        super().__init__()
        width = len(fields) * options.embedding_size
        self.serial = options.structure == "serial"
        self.embedding = FieldEmbedding(fields, options.embedding_size)
        self.norms = nn.ModuleList(nn.LayerNorm(options.embedding_size) for _ in fields)
        self.blocks = nn.ModuleList(
            MaskBlock(width, options.block_size if self.serial and i else width, options)
            for i in range(options.blocks)
        )
        outputs = options.block_size * (1 if self.serial else options.blocks)
        self.dense = DenseNetwork(outputs, options)

    def forward(self, batch: Batch) -> Tensor:
        vectors = self.embedding(batch)
        embeddings = vectors.flatten(1)
        x = torch.cat([norm(v) for norm, v in zip(self.norms, vectors.unbind(1), strict=True)], 1)
        if self.serial:
            for block in self.blocks:
                x = block(embeddings, x)
        else:
            x = torch.cat([block(embeddings, x) for block in self.blocks], 1)
        logits: Tensor = self.dense(x)
        return logits
