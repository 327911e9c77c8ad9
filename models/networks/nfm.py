"""Neural factorization machine (He and Chua, 2017): a dense network on FM's pooled products."""

from collections.abc import Sequence

from torch import Tensor, nn

from models.embedding import FieldEmbedding, FieldLinear
from models.inputs import Batch, Field
from models.layers.dense import DenseNetwork
from models.layers.dropout import Dropout
from models.layers.pairs import bi_interaction, require_pairs
from models.options import DenseOptions


class NFM(nn.Module):
    def __init__(self, fields: Sequence[Field], options: DenseOptions) -> None:
        super().__init__()
        require_pairs(len(fields))
        size = options.embedding_size
        self.linear = FieldLinear(fields)
        self.embedding = FieldEmbedding(fields, size)
        self.norm = nn.BatchNorm1d(size) if options.batch_norm else nn.Identity()
        self.dropout = Dropout(options.dropout)
        self.dense = DenseNetwork(size, options)

    def forward(self, batch: Batch) -> Tensor:
        pooled = self.dropout(self.norm(bi_interaction(self.embedding(batch))))
        logits: Tensor = self.linear(batch) + self.dense(pooled)
        return logits
