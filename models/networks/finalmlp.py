"""FinalMLP (Mao et al., 2023): two dense networks on gated embeddings, fused bilinearly."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from models.embedding import FieldEmbedding, field_index
from models.inputs import Batch, Field
from models.layers.dense import DenseLayers
from models.networks.options import FinalMLPOptions


class Gate(nn.Module):
    """2 sigmoid(network(context)) ⊙ x, where the context is some fields, or a learnt vector."""

    def __init__(
        self, fields: Sequence[Field], names: Sequence[str], options: FinalMLPOptions
    ) -> None:
        super().__init__()
        size = options.embedding_size
        self.context = [field_index(fields, name, "A gate") for name in names]
        if not names:
            self.constant = nn.Parameter(torch.zeros(1, size))
        self.network = nn.Sequential(
            nn.Linear(max(len(names), 1) * size, options.gate_size),
            nn.ReLU(),
            nn.Linear(options.gate_size, len(fields) * size),
        )

    def forward(self, x: Tensor) -> Tensor:
        """Rows × fields × size to rows × (fields · size)."""
        # Indexing by a list would copy it to the GPU, which a CUDA graph cannot capture.
        context = torch.cat([x[:, i] for i in self.context], 1) if self.context else self.constant
        return 2 * torch.sigmoid(self.network(context)) * x.flatten(1)


class BilinearFusion(nn.Module):
    """b + u · x + v · y + Σ x_h W_h y_h, over the heads' parts of x and y."""

    def __init__(self, first: int, second: int, heads: int) -> None:
        super().__init__()
        self.first = nn.Linear(first, 1)
        self.second = nn.Linear(second, 1, bias=False)
        # Zero at first, so that the model starts as the sum of its two streams.
        self.weight = nn.Parameter(torch.zeros(heads, first // heads, second // heads))

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        parts = x.unflatten(1, (len(self.weight), -1)).transpose(0, 1)  # heads × rows × part
        mapped = torch.bmm(parts, self.weight).transpose(0, 1).flatten(1)
        logits: Tensor = (self.first(x) + self.second(y)).squeeze(1) + (mapped * y).sum(1)
        return logits


class FinalMLP(nn.Module):
    def __init__(self, fields: Sequence[Field], options: FinalMLPOptions) -> None:
        super().__init__()
        width = len(fields) * options.embedding_size
        self.embedding = FieldEmbedding(fields, options.embedding_size)
        self.first_gate = Gate(fields, options.first_gate_fields, options)
        self.second_gate = Gate(fields, options.second_gate_fields, options)
        self.first = DenseLayers(width, options.dense_layers, options.dropout, options.batch_norm)
        self.second = DenseLayers(width, options.second_layers, options.dropout, options.batch_norm)
        self.fusion = BilinearFusion(self.first.outputs, self.second.outputs, options.fusion_heads)

    def forward(self, batch: Batch) -> Tensor:
        x = self.embedding(batch)
        first, second = self.first(self.first_gate(x)), self.second(self.second_gate(x))
        logits: Tensor = self.fusion(first, second)
        return logits
