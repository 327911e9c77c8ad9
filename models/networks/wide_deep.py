"""Wide & Deep (Cheng et al., 2016): a linear model with crosses, beside a dense network."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from models.abilities import Abilities, Combination
from models.embedding import FieldEmbedding, FieldLinear
from models.inputs import Batch, Field
from models.layers.crosses import CountedCross, Cross, HashedCross
from models.layers.dense import DenseNetwork
from models.networks.options import WideDeepOptions


class WideDeep(nn.Module, Abilities):
    def __init__(self, fields: Sequence[Field], options: WideDeepOptions) -> None:
        super().__init__()
        self.options = options
        self.linear = FieldLinear(fields)
        self.embedding = FieldEmbedding(fields, options.embedding_size)
        self.dense = DenseNetwork(len(fields) * options.embedding_size, options)
        # Built last, so that a seed gives the deep part the same weights with or without crosses.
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
        """FTRL for the wide part, unless the options leave that to the study's optimizer."""
        options = self.options
        if options.wide_optimizer == "shared" or (
            options.wide_optimizer == "auto" and not options.crosses
        ):
            return []
        wide = [*self.linear.parameters(), *self.crosses.parameters()]
        settings = (options.ftrl_alpha, options.ftrl_beta, options.ftrl_l1, options.ftrl_l2)
        # Scaling the mean loss to a sum makes the penalties independent of the batch size.
        return [FTRL(wide, *settings, gradient_scale=lambda: self.batch_rows)]

    def strongest_crosses(self, ids: np.ndarray, count: int) -> list[Combination]:
        crosses = [cross for cross in self.crosses if isinstance(cross, Cross)]
        found = [combination for cross in crosses for combination in cross.strongest(ids, count)]
        return sorted(found, key=lambda combination: -abs(combination.weight))[:count]


class FTRL(torch.optim.Optimizer):
    """FTRL-Proximal (McMahan et al., 2013), which trains a linear model to exact zeros.

    For each weight w and its gradient g:

        z += g − w (√(n + g²) − √n) / alpha
        n += g²
        w = 0 if |z| ≤ l1, else −(z − l1 sign z) / ((beta + √n) / alpha + l2)

    Gradients may be sparse, and are multiplied by `gradient_scale()`. The rate is not called
    `lr`, since no schedule may change it: that would rescale the weights themselves.
    """

    def __init__(
        self,
        parameters: Iterable[Tensor],
        alpha: float,
        beta: float,
        l1: float,
        l2: float,
        gradient_scale: Callable[[], float] = lambda: 1.0,
    ) -> None:
        if not (alpha > 0 and beta > 0 and l1 >= 0 and l2 >= 0):
            raise ValueError(
                f"FTRL needs alpha and beta above 0, and l1 and l2 of at least 0, "
                f"not {alpha}, {beta}, {l1} and {l2}."
            )
        super().__init__(parameters, {"alpha": alpha, "beta": beta, "l1": l1, "l2": l2})
        self.gradient_scale = gradient_scale

    def step(self, closure: Callable[[], float] | None = None) -> Any:
        loss = None if closure is None else closure()
        with torch.no_grad():
            for group in self.param_groups:
                for weight in group["params"]:
                    if weight.grad is not None:
                        self._step(weight, weight.grad * self.gradient_scale(), group)
        return loss

    def _step(self, weight: Tensor, gradient: Tensor, group: dict[str, Any]) -> None:
        state = self.state[weight]
        alpha, beta, l1, l2 = (group[name] for name in ("alpha", "beta", "l1", "l2"))
        if not state:
            z = -weight * (beta / alpha + l2) - l1 * weight.sign()  # which gives these weights
            state["z"], state["n"] = z, torch.zeros_like(weight)
        rows: Tensor | slice = slice(None)
        if gradient.is_sparse:
            gradient = gradient.coalesce()
            rows, gradient = gradient.indices()[0], gradient.values()
        before = state["n"][rows]
        n = before + gradient**2
        z = state["z"][rows] + gradient - weight[rows] * (n.sqrt() - before.sqrt()) / alpha
        weight[rows] = (z.clamp(-l1, l1) - z) / ((beta + n.sqrt()) / alpha + l2)
        state["z"][rows], state["n"][rows] = z, n
