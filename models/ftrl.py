"""FTRL-Proximal (McMahan et al., 2013), which trains a linear model to exact zeros."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor


class FTRL(torch.optim.Optimizer):
    """For each weight w, which must start at 0, and its gradient g:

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
        if not state:
            state["z"], state["n"] = torch.zeros_like(weight), torch.zeros_like(weight)
        rows: Tensor | slice = slice(None)
        if gradient.is_sparse:
            gradient = gradient.coalesce()
            rows, gradient = gradient.indices()[0], gradient.values()
        alpha, beta, l1, l2 = (group[name] for name in ("alpha", "beta", "l1", "l2"))
        before = state["n"][rows]
        n = before + gradient**2
        z = state["z"][rows] + gradient - weight[rows] * (n.sqrt() - before.sqrt()) / alpha
        weight[rows] = (z.clamp(-l1, l1) - z) / ((beta + n.sqrt()) / alpha + l2)
        state["z"][rows], state["n"][rows] = z, n
