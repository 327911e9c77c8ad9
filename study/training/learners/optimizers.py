"""One update of the weights: decay, clipping, the optimizers and the moving average."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from models.abilities import abilities_of
from models.training import Training
from study.training.learners.cooccurrence import CooccurrencePrior

_KINDS: dict[str, Any] = {
    "adam": torch.optim.Adam,
    "adamw": torch.optim.AdamW,
    "adagrad": torch.optim.Adagrad,
}
_STATISTICS = ("running_mean", "running_var")
# An update of the average reads every weight. So it waits until the steps since the last one make
# up this share of the average, which then still rests on dozens of the model's states.
_SMALLEST_UPDATE = 1 / 32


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
    def __init__(
        self, model: nn.Module, options: Training, prior: CooccurrencePrior | None = None
    ) -> None:
        self._weights, self._options = list(model.parameters()), options
        # A model may train a part of itself in its own way, as Wide & Deep does with FTRL.
        own = abilities_of(model).own_optimizers()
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

        self._prior, self._tables = prior, set(tables)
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
        self._with_state: list[Any] = [*self._optimizers, *filter(None, [prior])]
        # Sparse gradients change their shape, and a model's own optimizer may read its state.
        self.suits_cuda_graph = not self._sparse_tables and not own

    def step(self) -> None:
        with torch.no_grad():
            if self._options.clip_norm is not None:
                self._clip(self._options.clip_norm)
            for table in self._sparse_tables:
                self._decay_used_rows(table)
            if self._prior:
                self._decay_towards(self._prior)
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

    def _decay_towards(self, prior: CooccurrencePrior) -> None:
        """Adds what turns the optimizer's decay towards zero into the prior's."""
        for table, rows, expected in prior.next_step(self._tables):
            if table.grad is None:
                continue
            changed, rate = table.grad[rows], self._table_decay
            if self._options.optimizer == "adamw":
                changed, rate = table[rows], -rate * self._scheduled[0].param_groups[0]["lr"]
            changed.add_(table[rows], alpha=rate * (prior.strength - 1))
            changed.add_(expected, alpha=-rate * prior.strength)

    def scale_learning_rate(self, factor: float) -> None:
        for optimizer in self._scheduled:
            for group in optimizer.param_groups:
                group["lr"] *= factor

    def state_dict(self) -> list[dict[str, Any]]:
        return [each.state_dict() for each in self._with_state]

    def load_state_dict(self, states: list[dict[str, Any]]) -> None:
        for each, state in zip(self._with_state, states, strict=True):
            each.load_state_dict(state)


class WeightAverage:
    """The moving average of a model's trained weights and batch-norm statistics.

    Its other buffers, such as masks and counts, have no meaningful average. With a `decay` of 0
    the average is the model itself.
    """

    def __init__(self, model: nn.Module, decay: float) -> None:
        self._model, self._decay = model, decay
        self._kept = 1.0  # what the steps since the last update have left of the average

    @cached_property
    def _tensors(self) -> tuple[list[Tensor], list[Tensor]]:
        """The average and the model's own. Torch's lazy layers have none before the first step."""
        if not self._decay:
            return [], []
        own: list[Tensor] = [each for each in self._model.parameters() if each.requires_grad]
        own += [each for name, each in self._model.named_buffers() if name.endswith(_STATISTICS)]
        return [each.detach().clone() for each in own], own

    def follow(self, step: int) -> None:
        # The decay starts low, so that the first weights soon drop out of the average.
        self._kept *= min(self._decay, step / (step + 9))
        if self._kept <= 1 - _SMALLEST_UPDATE:
            self.catch_up()

    @torch.no_grad()
    def catch_up(self) -> None:
        if self._decay and self._kept < 1:
            with _subnormals_flushed():
                torch._foreach_lerp_(*self._tensors, 1 - self._kept)
        self._kept = 1.0

    @contextmanager
    def in_place(self) -> Iterator[None]:
        """Gives the model the averaged weights for a while. Nothing is copied."""
        self._swap()
        try:
            yield
        finally:
            self._swap()

    def _swap(self) -> None:
        for averaged, own in zip(*self._tensors, strict=True):
            averaged.data, own.data = own.data, averaged.data
