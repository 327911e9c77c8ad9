"""The training loop: it validates a learner at intervals, and decides when it has done."""

import itertools
import math
import os
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import BinaryIO

import numpy as np
import torch

from data.dataset import Split
from models.training import EPOCH_TOLERANCE, Boosting, Training
from reports.records import Objective, Validation, best_point
from reports.wording.phrases import counted
from study.training.calibration import corrected, sampling_correction
from study.training.learners.learner import Learner
from study.training.messages import PIECE_BYTES
from study.training.validation import validation_point


class Diverged(Exception):
    pass


def validation_marks(options: Training | Boosting, epoch_steps: int) -> Iterator[tuple[float, int]]:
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


class Trainer:
    def __init__(
        self, learner: Learner, options: Training | Boosting, objective: Objective
    ) -> None:
        self.learner = learner
        self.curve: list[Validation] = []
        self.seconds = self.step_seconds = 0.0
        self.ended_by: str | None = None
        self._options, self._objective = options, objective

    def run(self, validation: Split) -> Iterator[Validation]:
        """Trains until the epochs or the patience run out, and yields after each validation."""
        options, learner = self._options, self.learner
        last_step = max(1, round(options.max_epochs * learner.epoch_steps))
        for epoch, step in validation_marks(options, learner.epoch_steps):
            if step <= learner.step:
                continue  # before the checkpoint
            started = time.perf_counter()
            try:
                train_loss = learner.train_until(step)
                self.step_seconds += time.perf_counter() - started
                point = self._validate(validation, epoch, train_loss)
            finally:
                self.seconds += time.perf_counter() - started
            self.curve.append(point)
            best = best_point(self.curve, self._objective) or point
            learner.validated(epoch, best.epoch)
            if epoch - best.epoch + EPOCH_TOLERANCE >= options.patience:
                waited = counted(options.patience, "epoch")
                self.ended_by = f"It ran out of patience, after {waited} with no better validation."
            elif step == last_step:
                self.ended_by = f"It reached its limit of {counted(options.max_epochs, 'epoch')}."
            yield point
            if self.ended_by:
                return

    def go_back(self, share: float) -> bool:
        """Forgets the validations after this share of the best epoch, if that leaves any. Only
        trees can then give the model of an earlier one."""
        best = best_point(self.curve, self._objective)
        early = [point for point in self.curve if best and point.epoch <= share * best.epoch]
        if new_best := best_point(early, self._objective):
            self.curve = early
            self.learner.validated(early[-1].epoch, new_best.epoch)
        return bool(early)

    def _validate(self, validation: Split, epoch: float, train_loss: float) -> Validation:
        if not math.isfinite(train_loss):
            raise Diverged(f"the training loss was {train_loss} by epoch {epoch:g}")
        logits = self.learner.validation_logits()
        if not np.isfinite(logits).all():
            raise Diverged(f"the validation scores were not finite at epoch {epoch:g}")
        logits = corrected(logits, sampling_correction(validation))
        return validation_point(validation, logits, self._objective, epoch, train_loss)

    def checkpoint(self) -> Iterator[bytes]:
        """Yields a checkpoint's file in pieces, or nothing if this learner has no checkpoints."""
        if (state := self.learner.state_dict()) is None:
            return
        state["curve"] = [point.model_dump() for point in self.curve]
        state["seconds"] = self.seconds, self.step_seconds
        yield from _saved_in_pieces(state)

    def restore(self, checkpoint: BinaryIO) -> None:
        state = torch.load(checkpoint, "cpu", weights_only=True)
        self.learner.load_state_dict(state)
        self.curve = [Validation(**point) for point in state["curve"]]
        # Format 1 kept the seconds after the step.
        self.seconds, self.step_seconds = state.get("seconds") or state["progress"][2:]


def _saved_in_pieces(state: object) -> Iterator[bytes]:
    """`torch.save` can't pause, so it writes from a thread into a pipe, which holds it back."""
    reading, writing = os.pipe()

    def save() -> None:
        with os.fdopen(writing, "wb") as pipe:
            torch.save(state, pipe)

    # If the pieces are abandoned, the pipe closes first, and that ends the thread.
    with ThreadPoolExecutor(1) as thread, os.fdopen(reading, "rb") as pipe:
        saving = thread.submit(save)
        while piece := pipe.read(PIECE_BYTES):
            yield piece
        saving.result()
