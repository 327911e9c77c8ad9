"""Trains a network, one batch at a time."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from models.inputs import Batch
from models.training import EPOCH_TOLERANCE, Training
from study.training.batches import Rows, logits_of
from study.training.cuda_graphs import Backward, as_cuda_graph
from study.training.optimizers import Updater, WeightAverage
from study.training.rare_ids import RareIdDropout


def steps_per_epoch(rows: int, batch_size: int) -> int:
    """A last batch of one row joins the batch before it, since batch norm needs two."""
    return max(1, math.ceil((rows - 1) / batch_size))


@contextmanager
def tensor_cores(allowed: bool) -> Iterator[None]:
    """Turns TF32 on or off for a while. The setting is global, so it is restored afterwards."""
    matmul = torch.backends.cuda.matmul
    before, matmul.fp32_precision = matmul.fp32_precision, "tf32" if allowed else "ieee"
    try:
        yield
    finally:
        matmul.fp32_precision = before


def backward(
    model: nn.Module, in_bfloat16: bool, batch: Batch, labels: Tensor, weights: Tensor | None
) -> Tensor:
    with torch.autocast(labels.device.type, torch.bfloat16, enabled=in_bfloat16):
        logits = model(batch)
    loss = binary_cross_entropy_with_logits(logits.float(), labels, weights)
    loss.backward()
    return loss.detach()


class NetworkLearner:
    def __init__(
        self,
        model: nn.Module,
        options: Training,
        seed: int,
        train: Rows,
        validation: Rows,
        *,
        built_in: bool,
        hide_rare_ids: RareIdDropout | None = None,
    ) -> None:
        self.model, self.step = model, 0
        self.epoch_steps = steps_per_epoch(len(train), options.batch_size)
        self._options, self._seed = options, seed
        self._train, self._validation, self._hide_rare_ids = train, validation, hide_rare_ids
        self._updater = Updater(model, options)
        self._backward: Backward = partial(backward, model, options.precision == "bfloat16")
        # A graph runs no Python code, so it would silently skip the branches of a user's model.
        if train.device.type == "cuda" and built_in and self._updater.suits_cuda_graph:
            self._backward = as_cuda_graph(model, self._backward, options.batch_size)
        self._average = None
        if options.weight_average:
            self._average = WeightAverage(model, options.weight_average)
        self._scored = self._average.model if self._average else model
        self._order: tuple[int, Tensor] | None = None
        self._best_weights: dict[str, Tensor] = {}
        self._last_slowed = 0.0

    def train_until(self, last_step: int) -> float:
        self.model.train()
        # The sum stays on the device, so that no step has to wait for the GPU.
        total, steps = torch.zeros((), device=self._train.device), last_step - self.step
        with tensor_cores(self._options.precision == "tf32"):
            while self.step < last_step:
                total += self._train_step()
        return total.item() / steps

    def _train_step(self) -> Tensor:
        rows = self._next_rows()
        batch, labels = self._train.take(rows)
        if self._hide_rare_ids:
            batch = self._hide_rare_ids(batch)
        loss = self._backward(batch, labels, self._train.weights(rows))
        self._updater.step()
        self.step += 1
        if self._average:
            self._average.update(self.step)
        return loss

    def _next_rows(self) -> Tensor:
        epoch, index = divmod(self.step, self.epoch_steps)
        if self._order is None or self._order[0] != epoch:
            self._order = epoch, self._train.order(self._seed, epoch)
        start = index * self._options.batch_size
        end = None if index == self.epoch_steps - 1 else start + self._options.batch_size
        return self._order[1][start:end]

    def validation_logits(self) -> NDArray[np.floating[Any]]:
        return logits_of(self._scored.eval(), self._validation.in_order())

    def validated(self, epoch: float, best_epoch: float) -> None:
        if epoch == best_epoch:
            self._best_weights.clear()  # or two copies would exist at once
            self._best_weights = {k: v.clone() for k, v in self._scored.state_dict().items()}
        since_change = epoch - max(best_epoch, self._last_slowed) + EPOCH_TOLERANCE
        if since_change >= self._options.plateau_patience:
            self._updater.scale_learning_rate(self._options.plateau_factor)
            self._last_slowed = epoch

    def stop(self) -> None:
        """Frees what only the steps need, which leaves room for copies of the weights."""
        self.model.zero_grad()
        self._order = None
        del self._updater, self._backward

    def best_model(self) -> nn.Module:
        if self._best_weights:
            self._scored.load_state_dict(self._best_weights)
            self._best_weights.clear()
        return self._scored.eval()

    def parameters(self) -> int:
        return sum(weight.numel() for weight in self.model.parameters())

    def state_dict(self) -> dict[str, Any]:
        device = self._train.device
        return {
            "model": self.model.state_dict(),
            "scored": self._scored.state_dict(),
            "best": self._best_weights,
            "optimizers": self._updater.state_dict(),
            "progress": (self.step, self._last_slowed),
            "random": torch.get_rng_state(),
            "cuda_random": torch.cuda.get_rng_state(device) if device.type == "cuda" else None,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.model.load_state_dict(state["model"])
        self._scored.load_state_dict(state["scored"])
        self._best_weights = state["best"]
        self._updater.load_state_dict(state["optimizers"])
        self.step, self._last_slowed = state["progress"][:2]
        torch.set_rng_state(state["random"])
        if self._train.device.type == "cuda" and state["cuda_random"] is not None:
            torch.cuda.set_rng_state(state["cuda_random"], self._train.device)
