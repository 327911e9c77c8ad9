"""Product-based neural networks (Qu et al., 2016): a dense network on the embeddings and on a
product for each pair of fields."""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor, nn

from models.embedding import FieldEmbedding
from models.inputs import Batch, Field
from models.layers.dense import DenseNetwork
from models.layers.pairs import PairProducts
from models.options import DenseOptions


class InnerPNN(nn.Module):
    """The product is x_i · x_j."""

    PRODUCT: Literal["inner", "kernel"] = "inner"

    def __init__(self, fields: Sequence[Field], options: DenseOptions) -> None:
        super().__init__()
        self.embedding = FieldEmbedding(fields, options.embedding_size)
        self.products = PairProducts(len(fields), options.embedding_size, self.PRODUCT)
        inputs = len(fields) * options.embedding_size + self.products.count
        self.dense = DenseNetwork(inputs, options)

    def forward(self, batch: Batch) -> Tensor:
        x = self.embedding(batch)
        logits: Tensor = self.dense(torch.cat([x.flatten(1), self.products.sums(x)], 1))
        return logits


class OuterPNN(InnerPNN):
    """The product is x_i K x_j, with a learnt matrix K for each pair."""

    PRODUCT = "kernel"
