"""AutoInt (Song et al., 2019): layers of self-attention over the fields, beside a dense network."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from models.abilities import Abilities
from models.embedding import FieldEmbedding, FieldLinear
from models.fast import library, tiles
from models.inputs import Batch, Field
from models.layers.attention import SelfAttention
from models.layers.dense import DenseNetwork
from models.networks.options import AutoIntOptions


class InteractingLayer(nn.Module):
    """relu(attention(x) + W x)"""

    def __init__(self, inputs: int, options: AutoIntOptions) -> None:
        super().__init__()
        self.attention = SelfAttention(
            inputs, options.attention_size, options.heads, options.attention_dropout, bias=False
        )
        self.residual = nn.Linear(inputs, self.attention.outputs, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu(self.attention(x) + self.residual(x))


class AutoInt(nn.Module, Abilities):
    def __init__(self, fields: Sequence[Field], options: AutoIntOptions) -> None:
        super().__init__()
        size = options.embedding_size
        self.linear = FieldLinear(fields)
        self.embedding = FieldEmbedding(fields, size)
        self.dense = DenseNetwork(len(fields) * size, options)
        self.layers = nn.ModuleList()
        for _ in range(options.layers):
            self.layers.append(layer := InteractingLayer(size, options))
            size = layer.attention.outputs
        self.output = nn.Linear(len(fields) * size, 1, bias=False)

    def forward(self, batch: Batch) -> Tensor:
        x = self.embedding(batch)
        explicit = self.output(self.interactions(x)).squeeze(1)
        logits: Tensor = self.linear(batch) + explicit + self.dense(x.flatten(1))
        return logits

    def interactions(self, x: Tensor) -> Tensor:
        """The last layer's vectors, flattened."""
        if library.serves(x):
            return tiles.autoint_interactions(x, self.layers)
        for layer in self.layers:
            x = layer(x)
        return x.flatten(1)

    @torch.no_grad()
    def attention(self, batch: Batch) -> Tensor:
        x, means = self.embedding(batch), []
        for layer in self.layers:
            assert isinstance(layer, InteractingLayer)
            means.append(layer.attention.weights(x).mean(0))
            x = layer(x)
        return torch.stack(means)
