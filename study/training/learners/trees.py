"""Grows boosted trees. Each tree takes one pass over the training rows, and so is an epoch."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import nn

from data.dataset import EncodedField, Split
from models.training import Boosting
from models.trees.boosted import BoostedTrees, Examples
from models.trees.columns import columns_of
from study.training.batches import training_weights
from study.training.learners.drifting_ids import without_drifting_ids
from study.training.learners.learner import Build, Task


class TreeLearner:
    epoch_steps = 1

    def __init__(self, model: BoostedTrees, options: Boosting, task: Task) -> None:
        self.model: nn.Module = model
        self.step = 0
        self._trees, self._best = model, 0

        def examples(split: Split, hides_ids: bool = False) -> Examples:
            ids = (
                without_drifting_ids(task.fields, split.ids, task.seed) if hides_ids else split.ids
            )
            columns = columns_of(model.fields, ids, split.values)
            baseline = model.baseline(ids, split.values)
            return Examples(columns, np.array(split.labels), training_weights(split), baseline)

        train = examples(task.train.split, options.hide_drifting_ids)
        validation = examples(task.validation.split)
        model.start(train, validation, options.learning_rate, options.max_epochs, task.seed)
        self._leaves: int | None = None

    @staticmethod
    def peak_bytes(
        build: Build, options: Boosting, fields: Sequence[EncodedField], train: Split
    ) -> int:
        trees = build(fields)
        assert isinstance(trees, BoostedTrees)
        columns = columns_of(trees.fields, train.ids[:0], train.values[:0])
        fixed, per_row, per_category, per_number = trees.TRAINING_BYTES
        numbers = len(columns.numbers) + len(columns.lengths)
        per_row += per_category * len(columns.categories) + per_number * numbers
        return fixed + len(train) * per_row

    def train_until(self, last_step: int) -> float:
        rounds, self.step = last_step - self.step, last_step
        return self._trees.grow(rounds)

    def validation_logits(self) -> NDArray[np.floating[Any]]:
        return self._trees.validation_logits().astype(np.float32)  # as the saved model gives them

    def validated(self, epoch: float, best_epoch: float) -> None:
        self._best = int(best_epoch)

    def stop(self) -> None:
        self._trees.stop()

    def best_model(self) -> nn.Module:
        self._trees.keep(self._best or self.step)
        self._leaves = self._trees.leaves()
        return self._trees

    def parameters(self) -> int | None:
        """The leaves of the trees that are kept, which only `best_model` counts."""
        return self._leaves

    def state_dict(self) -> None:
        """Neither library can store its random state, so a resumed seed would give other trees."""

    def load_state_dict(self, state: dict[str, Any]) -> None:
        raise ValueError("trees have no checkpoints")
