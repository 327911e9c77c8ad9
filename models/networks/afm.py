"""Attentional factorization machine (Xiao et al., 2017): FM with a weight for each pair."""

from collections.abc import Sequence

from torch import Tensor, nn

from models.embedding import FieldEmbedding, FieldLinear
from models.inputs import Batch, Field
from models.layers.attention import PairAttention
from models.layers.dropout import Dropout
from models.layers.pairs import PairProducts
from models.networks.options import AFMOptions


class AFM(nn.Module):
    def __init__(self, fields: Sequence[Field], options: AFMOptions) -> None:
        super().__init__()
        size = options.embedding_size
        rate = options.dropout if options.attention_dropout is None else options.attention_dropout
        self.linear = FieldLinear(fields)
        self.embedding = FieldEmbedding(fields, size)
        self.products = PairProducts(len(fields), size)
        self.pair_attention = PairAttention(size, options.attention_size, rate)
        self.dropout = Dropout(options.dropout)
        self.output = nn.Linear(size, 1, bias=False)

    def forward(self, batch: Batch) -> Tensor:
        x = self.embedding(batch)
        pooled = self.pair_attention(self.products(x, x)).sum(1)  # rows × size
        logits: Tensor = self.linear(batch) + self.output(self.dropout(pooled)).squeeze(1)
        return logits
