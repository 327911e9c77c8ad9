"""Factorization machine (Rendle, 2010): the inner products of all pairs of fields."""

from collections.abc import Sequence

from torch import Tensor, nn

from models.embedding import FieldEmbedding, FieldLinear
from models.inputs import Batch, Field
from models.layers.pairs import bi_interaction
from models.options import EmbeddingOptions


class FM(nn.Module):
    def __init__(self, fields: Sequence[Field], options: EmbeddingOptions) -> None:
        super().__init__()
        self.linear = FieldLinear(fields)
        self.embedding = FieldEmbedding(fields, options.embedding_size)

    def forward(self, batch: Batch) -> Tensor:
        logits: Tensor = self.linear(batch) + bi_interaction(self.embedding(batch)).sum(1)
        return logits
