"""Wide & Deep (Cheng et al., 2016): a linear model with crosses, beside a dense network."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pydantic
import torch
from torch import Tensor, nn

from models.crosses import Combination, CountedCross, Cross, HashedCross
from models.dense import DenseNetwork
from models.embedding import FieldEmbedding, FieldLinear
from models.ftrl import FTRL
from models.inputs import Batch, Field
from models.options import DenseOptions


class Options(DenseOptions):
    crosses: list[list[str]] = pydantic.Field(
        [], description="Cross-product features of the wide part, each a list of fields."
    )
    cross_encoding: Literal["counted", "hashed"] = pydantic.Field(
        "counted", description="Whether combinations are counted on training rows, or hashed."
    )
    cross_size: int = pydantic.Field(
        100_000, ge=1, le=100_000_000, description="The most weights that one cross has."
    )
    cross_min_count: int = pydantic.Field(
        2, ge=1, le=10**9, description="Training rows that a counted combination needs."
    )
    wide_optimizer: Literal["auto", "ftrl", "shared"] = pydantic.Field(
        "auto", description="FTRL, or the deep part's optimizer; auto is FTRL if there are crosses."
    )
    ftrl_alpha: float = pydantic.Field(0.1, gt=0, le=100, description="FTRL's learning rate.")
    ftrl_beta: float = pydantic.Field(
        1.0, gt=0, le=1e6, description="Damps FTRL's first steps on each weight."
    )
    ftrl_l1: float = pydantic.Field(
        1.0, ge=0, le=1e9, description="L1 penalty, against the loss summed over rows."
    )
    ftrl_l2: float = pydantic.Field(
        1.0, ge=0, le=1e9, description="L2 penalty, against the loss summed over rows."
    )

    @pydantic.field_validator("crosses")
    @classmethod
    def _crosses_are_distinct(cls, crosses: list[list[str]]) -> list[list[str]]:
        for i, cross in enumerate(crosses):
            if len(cross) < 2 or len(set(cross)) < len(cross):
                raise ValueError(f"a cross needs two or more fields, each once, not {cross}")
            if set(cross) in map(set, crosses[:i]):
                raise ValueError(f"the cross {cross} is given twice")
        return crosses


class WideDeep(nn.Module):
    def __init__(self, fields: Sequence[Field], options: Options) -> None:
        super().__init__()
        self.options = options
        self.linear = FieldLinear(fields)
        self.embedding = FieldEmbedding(fields, options.embedding_size)
        self.dense = DenseNetwork(len(fields) * options.embedding_size, options)
        # Last, so that a seed starts the deep part in the same place with crosses and without.
        self.crosses = nn.ModuleList(
            HashedCross(fields, names, options.cross_size)
            if options.cross_encoding == "hashed"
            else CountedCross(fields, names, options.cross_size, options.cross_min_count)
            for names in options.crosses
        )
        self.batch_rows = 1

    def forward(self, batch: Batch) -> Tensor:
        if self.training:
            self.batch_rows = batch.ids.shape[0]
        wide = self.linear(batch) + sum(cross(batch.ids) for cross in self.crosses)
        logits: Tensor = wide + self.dense(self.embedding(batch).flatten(1))
        return logits

    def fit(self, ids: np.ndarray) -> None:
        """Counts the combinations in the training rows' ids."""
        for cross in self.crosses:
            if isinstance(cross, CountedCross):
                cross.fit(ids)

    def own_optimizers(self) -> list[torch.optim.Optimizer]:
        """FTRL for the wide part, if it is to have it. It expects the batch's mean loss."""
        options = self.options
        if options.wide_optimizer == "shared" or (
            options.wide_optimizer == "auto" and not options.crosses
        ):
            return []
        wide = [*self.linear.parameters(), *self.crosses.parameters()]
        settings = (options.ftrl_alpha, options.ftrl_beta, options.ftrl_l1, options.ftrl_l2)
        # On the summed loss, the penalties mean the same at every batch size.
        return [FTRL(wide, *settings, gradient_scale=lambda: self.batch_rows)]

    def strongest_crosses(self, ids: np.ndarray, count: int) -> list[Combination]:
        """The combinations in the training rows' ids whose weights are furthest from 0."""
        crosses = [cross for cross in self.crosses if isinstance(cross, Cross)]
        found = [combination for cross in crosses for combination in cross.strongest(ids, count)]
        return sorted(found, key=lambda combination: -abs(combination.weight))[:count]
