"""xDeepFM (Lian et al., 2018): a compressed interaction network beside a dense network."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from models.embedding import FieldEmbedding, FieldLinear
from models.fast import library, tiles
from models.inputs import Batch, Field
from models.layers.dense import DenseNetwork
from models.networks.options import XDeepFMOptions


class CompressedInteractions(nn.Module):
    """Map h of a layer is relu(b_h + Σ W_hij x0_i ⊙ x_j), over the fields i and the last maps j."""

    def __init__(self, fields: int, widths: Sequence[int]) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            nn.Linear(fields * before, maps) for before, maps in pairwise([fields, *widths])
        )

    def forward(self, embeddings: Tensor) -> Tensor:
        """Every layer's maps, each summed over the embedding: rows × maps."""
        if library.serves(embeddings):
            return tiles.compressed_interactions(embeddings, self.layers)
        x = x0 = embeddings.transpose(1, 2)  # rows × size × fields
        sums = []
        for layer in self.layers:
            x = layer((x0.unsqueeze(3) * x.unsqueeze(2)).flatten(2)).relu()  # rows × size × maps
            sums.append(x.sum(1))
        return torch.cat(sums, 1)


class XDeepFM(nn.Module):
    def __init__(self, fields: Sequence[Field], options: XDeepFMOptions) -> None:
        super().__init__()
        self.linear = FieldLinear(fields)
        self.embedding = FieldEmbedding(fields, options.embedding_size)
        self.interactions = CompressedInteractions(len(fields), options.cin_layers)
        self.output = nn.Linear(sum(options.cin_layers), 1, bias=False)
        self.dense = DenseNetwork(len(fields) * options.embedding_size, options)

    def forward(self, batch: Batch) -> Tensor:
        x = self.embedding(batch)
        explicit = self.output(self.interactions(x)).squeeze(1)
        logits: Tensor = self.linear(batch) + explicit + self.dense(x.flatten(1))
        return logits
