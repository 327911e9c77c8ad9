"""Trains a network, one batch at a time."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from data.dataset import EncodedField, Split
from models.abilities import abilities_of
from models.inputs import Batch
from models.training import EPOCH_TOLERANCE, Training
from study.training.batches import logits_of
from study.training.learners import cooccurrence
from study.training.learners.cuda_graphs import Backward, as_cuda_graph
from study.training.learners.learner import Build, Task
from study.training.learners.optimizers import Updater, WeightAverage
from study.training.learners.rare_ids import RareIdDropout

_PROBE_ROWS = 16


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


def _has_prior(options: Training) -> bool:
    """A sparse update can't reach all rows of a table, and without decay nothing would pull."""
    is_off = options.sparse_embeddings or options.embedding_decay == 0
    return bool(options.cooccurrence_prior) and not is_off


class NetworkLearner:
    def __init__(self, model: nn.Module, options: Training, task: Task) -> None:
        train = self._train = task.train
        if not task.is_warm:
            abilities_of(model).fit(train.split.ids)
        self.model, self.step = model.to(train.device), 0
        self.epoch_steps = steps_per_epoch(len(train), options.batch_size)
        self._options, self._seed, self._validation = options, task.seed, task.validation
        strength = options.rare_id_dropout
        self._hide_rare_ids = RareIdDropout(task.fields, train, strength) if strength else None
        prior = None
        if _has_prior(options):
            prior = cooccurrence.CooccurrencePrior(
                model, task.fields, train, options.cooccurrence_prior
            )
        self._updater = Updater(model, options, prior)
        self._backward: Backward = partial(backward, model, options.precision == "bfloat16")
        # A graph runs no Python code, so it would silently skip the branches of a user's model.
        if train.device.type == "cuda" and task.built_in and self._updater.suits_cuda_graph:
            self._backward = as_cuda_graph(model, self._backward, options.batch_size)
        self._average = WeightAverage(model, options.weight_average)
        self._order: tuple[int, Tensor] | None = None
        self._best_weights: dict[str, Tensor] = {}
        self._last_slowed = 0.0

    @staticmethod
    def peak_bytes(
        build: Build, options: Training, fields: Sequence[EncodedField], train: Split
    ) -> int:
        """Weights and their copies, plus what a step keeps for its backward pass."""
        moments = 1 if options.optimizer == "adagrad" else 2
        # The weights and the best so far. Sparse gradients are small beside their tables.
        copies = 2 + moments + (not options.sparse_embeddings) + bool(options.weight_average)
        with torch.device("meta"):  # allocates nothing
            weights = 4 * copies * sum(weight.numel() for weight in build(fields).parameters())

        # Activations don't depend on the vocabulary, so a model with two ids per field will do.
        model = build([replace(each, size=2) for each in fields])
        small, large = (_saved_bytes(model, fields, n * _PROBE_ROWS) for n in (1, 2))
        per_row = (large - small) / _PROBE_ROWS
        # The backward pass makes gradients and temporaries beside what was saved.
        step = int(1.5 * per_row * options.batch_size)
        return weights + step + _has_prior(options) * cooccurrence.peak_bytes(fields, len(train))

    def train_until(self, last_step: int) -> float:
        self.model.train()
        # The sum stays on the device, so that no step has to wait for the GPU.
        total, steps = torch.zeros((), device=self._train.device), last_step - self.step
        with tensor_cores(self._options.precision == "tf32"):
            while self.step < last_step:
                total += self._train_step()
        self._average.catch_up()
        return total.item() / steps

    def _train_step(self) -> Tensor:
        rows = self._next_rows()
        batch, labels = self._train.take(rows)
        if self._hide_rare_ids:
            batch = self._hide_rare_ids(batch)
        loss = self._backward(batch, labels, self._train.weights(rows))
        self._updater.step()
        self.step += 1
        self._average.follow(self.step)
        return loss

    def _next_rows(self) -> Tensor:
        epoch, index = divmod(self.step, self.epoch_steps)
        if self._order is None or self._order[0] != epoch:
            self._order = epoch, self._train.order(self._seed, epoch)
        start = index * self._options.batch_size
        end = None if index == self.epoch_steps - 1 else start + self._options.batch_size
        return self._order[1][start:end]

    def validation_logits(self) -> NDArray[np.floating[Any]]:
        with self._average.in_place():
            return logits_of(self.model.eval(), self._validation.in_order())

    def _averaged_weights(self) -> dict[str, Tensor]:
        with self._average.in_place():
            return self.model.state_dict()

    def validated(self, epoch: float, best_epoch: float) -> None:
        if epoch == best_epoch:
            self._best_weights.clear()  # or two copies would exist at once
            self._best_weights = {k: v.clone() for k, v in self._averaged_weights().items()}
        since_change = epoch - max(best_epoch, self._last_slowed) + EPOCH_TOLERANCE
        if since_change >= self._options.plateau_patience:
            self._updater.scale_learning_rate(self._options.plateau_factor)
            self._last_slowed = epoch

    def stop(self) -> None:
        """Frees what only the steps need, which leaves room for copies of the weights."""
        self.model.zero_grad()
        self._order = None
        del self._updater, self._backward, self._average

    def best_model(self) -> nn.Module:
        if self._best_weights:
            self.model.load_state_dict(self._best_weights)
            self._best_weights.clear()
        return self.model.eval()

    def parameters(self) -> int:
        return sum(weight.numel() for weight in self.model.parameters())

    def state_dict(self) -> dict[str, Any]:
        device = self._train.device
        return {
            "model": self.model.state_dict(),
            "scored": self._averaged_weights(),
            "best": self._best_weights,
            "optimizers": self._updater.state_dict(),
            "progress": (self.step, self._last_slowed),
            "random": torch.get_rng_state(),
            "cuda_random": torch.cuda.get_rng_state(device) if device.type == "cuda" else None,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.model.load_state_dict(state["model"])
        with self._average.in_place():
            self.model.load_state_dict(state["scored"])
        self._best_weights = state["best"]
        self._updater.load_state_dict(state["optimizers"])
        self.step, self._last_slowed = state["progress"][:2]
        torch.set_rng_state(state["random"])
        if self._train.device.type == "cuda" and state["cuda_random"] is not None:
            torch.cuda.set_rng_state(state["cuda_random"], self._train.device)


def _saved_bytes(model: nn.Module, fields: Sequence[EncodedField], rows: int) -> int:
    storages = {}

    def note(tensor: Tensor) -> Tensor:
        storages[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()
        return tensor

    ids = torch.zeros(rows, sum(field.slots for field in fields), dtype=torch.int64)
    values = torch.zeros(rows, sum(field.scaled for field in fields))
    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        model(Batch(ids, values))
    return sum(storage.nbytes() for storage in storages.values())
