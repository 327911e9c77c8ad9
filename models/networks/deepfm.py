"""DeepFM (Guo et al., 2017): FM and a dense network on the same embeddings."""

from collections.abc import Sequence

from torch import Tensor, nn

from models.embedding import FieldEmbedding, FieldLinear
from models.inputs import Batch, Field
from models.layers.dense import DenseNetwork
from models.layers.pairs import bi_interaction
from models.options import DenseOptions


class DeepFM(nn.Module):
    def __init__(self, fields: Sequence[Field], options: DenseOptions) -> None:
        super().__init__()
        self.linear = FieldLinear(fields)
        self.embedding = FieldEmbedding(fields, options.embedding_size)
        self.dense = DenseNetwork(len(fields) * options.embedding_size, options)

    def forward(self, batch: Batch) -> Tensor:
        x = self.embedding(batch)
        logits: Tensor = self.linear(batch) + bi_interaction(x).sum(1) + self.dense(x.flatten(1))
        return logits
