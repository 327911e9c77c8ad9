"""DeepFM (Guo et al., 2017): FM and a dense network on the same embeddings."""

from collections.abc import Sequence

from torch import Tensor, nn

from models.dense import DenseNetwork
from models.embedding import FieldEmbedding, FieldLinear
from models.inputs import Batch, Field
from models.options import DenseOptions
from models.pairs import bi_interaction


class Options(DenseOptions):
    pass


class DeepFM(nn.Module):
    def __init__(self, fields: Sequence[Field], options: Options) -> None:
        super().__init__()
        self.linear = FieldLinear(fields)
        self.embedding = FieldEmbedding(fields, options.embedding_size)
        self.dense = DenseNetwork(len(fields) * options.embedding_size, options)

    def forward(self, batch: Batch) -> Tensor:
        x = self.embedding(batch)
        logits: Tensor = self.linear(batch) + bi_interaction(x).sum(1) + self.dense(x.flatten(1))
        return logits
