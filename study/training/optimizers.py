"""One update of the weights: decay, clipping, the optimizers and the moving average."""

import copy
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from models.training import Training

_KINDS: dict[str, Any] = {
    "adam": torch.optim.Adam,
    "adamw": torch.optim.AdamW,
    "adagrad": torch.optim.Adagrad,
}


@contextmanager
def _subnormals_flushed() -> Iterator[None]:
    """Treats numbers below 1e-38 as 0. They are slow, and decay takes rare ids' weights there."""
    already = sys.float_info.min / 2 == 0
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(already)


class Updater:
    def __init__(self, model: nn.Module, options: Training) -> None:
        self._weights, self._options = list(model.parameters()), options
        # A model may train a part of itself in its own way, as Wide & Deep does with FTRL.
        own: list[torch.optim.Optimizer] = getattr(model, "own_optimizers", list)()
        taken = {
            weight for each in own for group in each.param_groups for weight in group["params"]
        }
        free = [each for each in model.parameters() if each.requires_grad and each not in taken]
        modules = [
            module
            for module in model.modules()
            if isinstance(module, nn.Embedding) and module.weight in set(free)
        ]
        tables = list(dict.fromkeys(module.weight for module in modules))
        dense = [each for each in free if each not in set(tables)]
        decay = options.embedding_decay
        self._table_decay = options.weight_decay if decay is None else decay

        self._sparse_tables = tables if options.sparse_embeddings else []
        groups: list[tuple[Sequence[Tensor], float]] = [(dense, options.weight_decay)]
        if not self._sparse_tables:
            groups.append((tables, self._table_decay))
        settings: dict[str, Any] = {"lr": options.learning_rate}
        if options.optimizer != "adagrad":
            settings["betas"] = options.adam_beta1, options.adam_beta2
        self._scheduled: list[torch.optim.Optimizer] = []
        if filled := [{"params": each, "weight_decay": decay} for each, decay in groups if each]:
            fused = options.optimizer != "adagrad" or free[0].is_cpu
            kind = _KINDS[options.optimizer]
            self._scheduled.append(kind(filled, **settings, fused=fused))
        if self._sparse_tables:
            for module in modules:
                module.sparse = True
            kind = torch.optim.Adagrad if options.optimizer == "adagrad" else torch.optim.SparseAdam
            self._scheduled.append(kind(tables, **settings))
        self._optimizers = self._scheduled + own
        # Sparse gradients change their shape, and a model's own optimizer may read its state.
        self.suits_cuda_graph = not self._sparse_tables and not own

    def step(self) -> None:
        with torch.no_grad():
            if self._options.clip_norm is not None:
                self._clip(self._options.clip_norm)
            for table in self._sparse_tables:
                self._decay_used_rows(table)
        # Sparse AdaGrad warns unless the invariant checks are turned off explicitly.
        with _subnormals_flushed(), torch.sparse.check_sparse_tensor_invariants(False):
            for optimizer in self._optimizers:
                optimizer.step()
        # Freeing the gradients now keeps them out of the next forward pass's peak memory.
        for weight in self._weights:
            weight.grad = None

    def _clip(self, limit: float) -> None:
        gradients = []
        for weight in self._weights:
            if weight.grad is not None and weight.grad.is_sparse:
                weight.grad = weight.grad.coalesce()
                gradients.append(weight.grad.values())
            elif weight.grad is not None:
                gradients.append(weight.grad)
        norm = nn.utils.get_total_norm(gradients)
        torch._foreach_mul_(gradients, (limit / (norm + 1e-6)).clamp(max=1))

    def _decay_used_rows(self, table: Tensor) -> None:
        """The sparse optimizers have no decay of their own."""
        if table.grad is None or not self._table_decay:
            return
        table.grad = table.grad.coalesce()
        rows = table.grad.indices()[0]
        if self._options.optimizer == "adamw":
            table[rows] *= 1 - self._scheduled[-1].param_groups[0]["lr"] * self._table_decay
        else:
            table.grad.values().add_(table[rows], alpha=self._table_decay)

    def scale_learning_rate(self, factor: float) -> None:
        for optimizer in self._scheduled:
            for group in optimizer.param_groups:
                group["lr"] *= factor

    def state_dict(self) -> list[dict[str, Any]]:
        return [optimizer.state_dict() for optimizer in self._optimizers]

    def load_state_dict(self, states: list[dict[str, Any]]) -> None:
        for optimizer, state in zip(self._optimizers, states, strict=True):
            optimizer.load_state_dict(state)


class WeightAverage:
    """A copy of the model with the moving average of its weights and batch-norm statistics."""

    def __init__(self, model: nn.Module, decay: float) -> None:
        self.model = copy.deepcopy(model)
        self._decay = decay
        self._averaged, self._current = (
            [tensor for tensor in each.state_dict().values() if tensor.is_floating_point()]
            for each in (self.model, model)
        )

    def update(self, step: int) -> None:
        # The decay starts low, so that the random initial weights soon drop out of the average.
        decay = min(self._decay, step / (step + 9))
        torch._foreach_lerp_(self._averaged, self._current, 1 - decay)
