"""Grows boosted trees. Each tree takes one pass over the training rows, and so is an epoch."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import nn

from data.dataset import Split
from models.training import Boosting
from models.trees.boosted import BoostedTrees, Examples
from models.trees.columns import columns_of
from study.training.batches import training_weights


class TreeLearner:
    epoch_steps = 1

    def __init__(
        self, trees: BoostedTrees, options: Boosting, seed: int, train: Split, validation: Split
    ) -> None:
        self.model: nn.Module = trees
        self.step = 0
        self._trees, self._best = trees, 0

        def examples(split: Split) -> Examples:
            columns = columns_of(trees.fields, split.ids, split.values)
            return Examples(columns, np.array(split.labels), training_weights(split))

        rate, most = options.learning_rate, options.max_epochs
        trees.start(examples(train), examples(validation), rate, most, seed)
        self._leaves: int | None = None

    def train_until(self, last_step: int) -> float:
        while self.step < last_step:
            self._trees.add_tree()
            self.step += 1
        return self._trees.training_loss()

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
