"""DIN: Deep Interest Network (Zhou et al., 2018). Without a history it is `mlp`, its base model."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from models.embedding import FieldEmbedding
from models.inputs import Batch, Field, histories
from models.layers.dense import DenseNetwork
from models.networks.options import DINOptions


class ActivationUnit(nn.Module):
    """Equation 3: sums a history's vectors, each weighted by a small network that compares it with
    the shown item's. There is no softmax, so the sum also says how strong the interest is."""

    def __init__(self, size: int, width: int) -> None:
        super().__init__()
        # One layer on both vectors and their product, in two parts so that no slot repeats a sum.
        self.of_shown = nn.Linear(size, width)
        self.of_slots = nn.Linear(2 * size, width, bias=False)
        self.weight = nn.Linear(width, 1)

    def forward(self, shown: Tensor, history: Tensor) -> Tensor:
        """Rows × 1 × size and rows × slots × size, to rows × size."""
        hidden = self.of_slots(torch.cat([history, history * shown], 2)) + self.of_shown(shown)
        interest: Tensor = (self.weight(hidden.relu()) * history).sum(1)
        return interest


class DIN(nn.Module):
    def __init__(self, fields: Sequence[Field], options: DINOptions) -> None:
        super().__init__()
        size, self.histories = options.embedding_size, histories(fields)
        self.embedding = FieldEmbedding(fields, size)
        self.units = nn.ModuleList(
            ActivationUnit(size, options.attention_size) for _ in self.histories
        )
        self.dense = DenseNetwork((len(fields) + len(self.histories)) * size, options)

    def forward(self, batch: Batch) -> Tensor:
        x = self.embedding(batch)
        interests = [
            unit(x[:, item, None], self.embedding.each_slot(batch, history))
            for unit, (history, item) in zip(self.units, self.histories.items(), strict=True)
        ]
        logits: Tensor = self.dense(torch.cat([x.flatten(1), *interests], 1))
        return logits
