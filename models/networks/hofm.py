"""Higher-order factorization machine (Blondel et al., 2016), with embeddings for each order."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from models.embedding import FieldEmbedding, FieldLinear
from models.inputs import Batch, Field
from models.networks.options import HOFMOptions


class HOFM(nn.Module):
    def __init__(self, fields: Sequence[Field], options: HOFMOptions) -> None:
        super().__init__()
        self.linear = FieldLinear(fields)
        orders = range(2, min(options.order, len(fields)) + 1)  # a product needs distinct fields
        self.embeddings = nn.ModuleList(
            FieldEmbedding(fields, options.embedding_size) for _ in orders
        )

    def forward(self, batch: Batch) -> Tensor:
        logits: Tensor = self.linear(batch)
        for order, embedding in enumerate(self.embeddings, 2):
            logits = logits + anova_kernel(embedding(batch), order).sum(1)
        return logits


def anova_kernel(x: Tensor, order: int) -> Tensor:
    """The sum, over all sets of `order` fields, of their vectors' product: rows × size."""
    # sums[t] covers the sets of t + 1 among the fields so far.
    sums = [torch.zeros_like(x[:, 0])] * order
    for vector in x.unbind(1):
        sums = [sums[0] + vector, *(sums[t] + vector * sums[t - 1] for t in range(1, order))]
    return sums[-1]
