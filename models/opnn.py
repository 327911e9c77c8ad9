"""Outer product-based neural network (Qu et al., 2016): x_i K x_j, with a K for each pair."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from models.dense import DenseNetwork
from models.embedding import FieldEmbedding
from models.inputs import Batch, Field
from models.options import DenseOptions
from models.pairs import PairProducts


class Options(DenseOptions):
    pass


class OuterPNN(nn.Module):
    def __init__(self, fields: Sequence[Field], options: Options) -> None:
        super().__init__()
        self.embedding = FieldEmbedding(fields, options.embedding_size)
        self.products = PairProducts(len(fields), options.embedding_size, "kernel")
        inputs = len(fields) * options.embedding_size + self.products.count
        self.dense = DenseNetwork(inputs, options)

    def forward(self, batch: Batch) -> Tensor:
        x = self.embedding(batch)
        logits: Tensor = self.dense(torch.cat([x.flatten(1), self.products.sums(x)], 1))
        return logits
