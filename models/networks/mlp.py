"""A dense network on the embeddings, with no explicit interactions."""

from collections.abc import Sequence

from torch import Tensor, nn

from models.embedding import FieldEmbedding
from models.inputs import Batch, Field
from models.layers.dense import DenseNetwork
from models.options import DenseOptions


class MLP(nn.Module):
    def __init__(self, fields: Sequence[Field], options: DenseOptions) -> None:
        super().__init__()
        self.embedding = FieldEmbedding(fields, options.embedding_size)
        self.dense = DenseNetwork(len(fields) * options.embedding_size, options)

    def forward(self, batch: Batch) -> Tensor:
        logits: Tensor = self.dense(self.embedding(batch).flatten(1))
        return logits
