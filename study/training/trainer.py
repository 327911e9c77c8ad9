"""The training loop."""

import io
import itertools
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from models.inputs import Batch
from reports import metrics
from reports.inputs import Objective
from study.store.records import Validation, best_point
from study.training.batches import Rows, logits_of
from study.training.cuda_graphs import Backward, as_cuda_graph
from study.training.optimizers import Updater, WeightAverage
from study.training.options import Training

EPOCH_TOLERANCE = 1e-7


class Diverged(Exception):
    pass


def steps_per_epoch(rows: int, batch_size: int) -> int:
    """A last batch of one row joins the batch before it, since batch norm needs two."""
    return max(1, math.ceil((rows - 1) / batch_size))


def validation_marks(options: Training, epoch_steps: int) -> Iterator[tuple[float, int]]:
    """The epoch and the step of each validation, with at least one step between any two."""
    previous = 0
    for count in itertools.count(1):
        epoch = min(round(count * options.validate_every, 6), options.max_epochs)
        step = max(1, round(epoch * epoch_steps))
        if step > previous:
            yield epoch, step
            previous = step
        if epoch >= options.max_epochs:
            return


@contextmanager
def tensor_cores(allowed: bool) -> Iterator[None]:
    """Turns TF32 on or off for a while. The setting is global, so it is restored afterwards."""
    matmul = torch.backends.cuda.matmul
    before, matmul.fp32_precision = matmul.fp32_precision, "tf32" if allowed else "ieee"
    try:
        yield
    finally:
        matmul.fp32_precision = before


def backward(model: nn.Module, in_bfloat16: bool, batch: Batch, labels: Tensor) -> Tensor:
    with torch.autocast(labels.device.type, torch.bfloat16, enabled=in_bfloat16):
        logits = model(batch)
    loss = binary_cross_entropy_with_logits(logits.float(), labels)
    loss.backward()
    return loss.detach()


class Trainer:
    def __init__(
        self,
        model: nn.Module,
        options: Training,
        objective: Objective,
        seed: int,
        train: Rows,
        built_in: bool,
    ) -> None:
        self.curve: list[Validation] = []
        self.seconds = self.step_seconds = 0.0
        self.stopped = False
        self._model, self._options, self._objective = model, options, objective
        self._seed, self._train = seed, train
        self._updater = Updater(model, options)
        self._backward: Backward = partial(backward, model, options.precision == "bfloat16")
        # A graph runs no Python code, so it would silently skip the branches of a user's model.
        if train.device.type == "cuda" and built_in and self._updater.suits_cuda_graph:
            self._backward = as_cuda_graph(model, self._backward, options.batch_size)
        self._average = None
        if options.weight_average:
            self._average = WeightAverage(model, options.weight_average)
        self._scored = self._average.model if self._average else model
        self._epoch_steps = steps_per_epoch(len(train), options.batch_size)
        self._step = 0
        self._order: tuple[int, Tensor] | None = None
        self._best_weights: dict[str, Tensor] = {}
        self._last_slowed = 0.0

    def run(self, validation: Rows) -> Iterator[Validation]:
        """Trains until the epochs or the patience run out, and yields after each validation."""
        options = self._options
        last_step = max(1, round(options.max_epochs * self._epoch_steps))
        for epoch, step in validation_marks(options, self._epoch_steps):
            if step <= self._step:
                continue  # before the checkpoint
            started = time.perf_counter()
            try:
                train_loss = self.train_until(step)
                self.step_seconds += time.perf_counter() - started
                point = self._validate(validation, epoch, train_loss)
            finally:
                self.seconds += time.perf_counter() - started
            self.curve.append(point)
            best = best_point(self.curve, self._objective) or point
            if best is point:
                self._best_weights = {k: v.clone() for k, v in self._scored.state_dict().items()}
            since_change = epoch - max(best.epoch, self._last_slowed) + EPOCH_TOLERANCE
            if since_change >= options.plateau_patience:
                self._updater.scale_learning_rate(options.plateau_factor)
                self._last_slowed = epoch
            out_of_patience = epoch - best.epoch + EPOCH_TOLERANCE >= options.patience
            self.stopped = out_of_patience or step == last_step
            yield point
            if self.stopped:
                return

    def train_until(self, last_step: int) -> float:
        """Trains up to step number `last_step`, and returns the mean loss of those steps."""
        self._model.train()
        # The sum stays on the device, so that no step has to wait for the GPU.
        total, steps = torch.zeros((), device=self._train.device), last_step - self._step
        with tensor_cores(self._options.precision == "tf32"):
            while self._step < last_step:
                total += self._train_step()
        return total.item() / steps

    def _train_step(self) -> Tensor:
        loss = self._backward(*self._train.take(self._next_rows()))
        self._updater.step()
        self._step += 1
        if self._average:
            self._average.update(self._step)
        return loss

    def _next_rows(self) -> Tensor:
        epoch, index = divmod(self._step, self._epoch_steps)
        if self._order is None or self._order[0] != epoch:
            self._order = epoch, self._train.order(self._seed, epoch)
        start = index * self._options.batch_size
        end = None if index == self._epoch_steps - 1 else start + self._options.batch_size
        return self._order[1][start:end]

    def _validate(self, validation: Rows, epoch: float, train_loss: float) -> Validation:
        if not math.isfinite(train_loss):
            raise Diverged(f"the training loss was {train_loss} by epoch {epoch:g}")
        logits = logits_of(self._scored.eval(), validation.in_order())
        if not np.isfinite(logits).all():
            raise Diverged(f"the validation scores were not finite at epoch {epoch:g}")
        labels = validation.split.labels
        auc, logloss = metrics.auc(labels, logits), metrics.logloss(labels, logits)
        return Validation(epoch=epoch, train_loss=train_loss, auc=auc, logloss=logloss)

    def best_model(self) -> nn.Module:
        self._scored.load_state_dict(self._best_weights)
        return self._scored.eval()

    def checkpoint(self) -> bytes:
        device = self._train.device
        state = {
            "model": self._model.state_dict(),
            "scored": self._scored.state_dict(),
            "best": self._best_weights,
            "optimizers": self._updater.state_dict(),
            "curve": [point.model_dump() for point in self.curve],
            "progress": (self._step, self._last_slowed, self.seconds, self.step_seconds),
            "random": torch.get_rng_state(),
            "cuda_random": torch.cuda.get_rng_state(device) if device.type == "cuda" else None,
        }
        torch.save(state, buffer := io.BytesIO())
        return buffer.getvalue()

    def restore(self, checkpoint: bytes) -> None:
        state = torch.load(io.BytesIO(checkpoint), "cpu", weights_only=True)
        self._model.load_state_dict(state["model"])
        self._scored.load_state_dict(state["scored"])
        self._best_weights = state["best"]
        self._updater.load_state_dict(state["optimizers"])
        self.curve = [Validation(**point) for point in state["curve"]]
        self._step, self._last_slowed, self.seconds, self.step_seconds = state["progress"]
        torch.set_rng_state(state["random"])
        if self._train.device.type == "cuda" and state["cuda_random"] is not None:
            torch.cuda.set_rng_state(state["cuda_random"], self._train.device)
