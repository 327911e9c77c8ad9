"""LightGBM (Ke et al., 2017), which splits a field's categories into two groups."""

import re
import sys

import lightgbm
import numpy as np
import torch
from numpy.typing import NDArray

from models.trees.boosted import BoostedTrees, Examples, scoring_threads
from models.trees.columns import Columns

# LightGBM takes each row through all trees. Splits on thousands of ids are so large that many trees
# don't fit into the CPU's cache, and scoring them a few at a time is several times faster.
TREES_AT_ONCE = 50


class LightGBM(BoostedTrees):
    TRAINING_BYTES = (150 * 2**20, 16, 16, 16)

    def start(
        self, train: Examples, validation: Examples, learning_rate: float, most: int, seed: int
    ) -> None:
        settings = self.options.model_dump() | {
            "objective": "binary",
            "learning_rate": learning_rate,
            "bagging_freq": 1,
            "seed": seed % 2**31,
            "num_threads": _threads(),
            # Otherwise LightGBM times two ways of summing, and a seed would not repeat.
            "deterministic": True,
            "force_col_wise": True,
            "verbosity": -1,
        }
        rows = lightgbm.Dataset(
            _matrix(train.columns),
            train.labels.astype(np.float32),
            weight=train.weights,
            init_score=train.baseline,
            categorical_feature=list(range(len(train.columns.categories))),
            params=settings,
        )
        self._booster = lightgbm.Booster(settings, rows)
        self._validation = _matrix(validation.columns)
        self._logits, self._scored_trees = np.zeros(len(validation.labels)), 0
        if validation.baseline is not None:
            self._logits = validation.baseline
        # By rounds. A round whose sample of rows or columns allows no split adds no tree.
        self._trees_after = [0]

    def grow(self, rounds: int) -> float:
        for _ in range(rounds):
            self._booster.update()
            self._trees_after.append(self._booster.num_trees())
        return float(self._booster.eval_train()[0][2])

    def validation_logits(self) -> NDArray[np.float64]:
        if (trees := self._booster.num_trees()) > self._scored_trees:
            self._logits = self._logits + self._sum_of_trees(self._validation, self._scored_trees)
            self._scored_trees = trees
        return self._logits

    def stop(self) -> None:
        self._booster.free_dataset()
        del self._validation

    def keep(self, rounds: int) -> None:
        self.from_bytes(self._booster.model_to_string(self._trees_after[rounds]).encode())

    def leaves(self) -> int:
        return sum(map(int, re.findall(r"\nnum_leaves=(\d+)", self._text)))

    def logits(self, columns: Columns) -> NDArray[np.float64]:
        return self._sum_of_trees(_matrix(columns)[:, : self._booster.num_feature()], 0)

    def to_bytes(self) -> bytes:
        return self._text.encode()

    def from_bytes(self, content: bytes) -> None:
        self._text = content.decode()
        # Given the trees' sizes, LightGBM reads them on threads whose number can't be chosen.
        text = re.sub(r"\ntree_sizes=.*", "", self._text, count=1)
        self._booster = lightgbm.Booster(model_str=text)

    def _sum_of_trees(self, matrix: NDArray[np.float32], first: int) -> NDArray[np.float64]:
        total, threads = np.zeros(len(matrix)), min(_threads(), scoring_threads(len(matrix)))
        for start in range(first, self._booster.num_trees(), TREES_AT_ONCE):
            total += self._booster.predict(
                matrix, start, TREES_AT_ONCE, raw_score=True, num_threads=threads
            )
        return total


def _threads() -> int:
    """On macOS, torch and LightGBM each load an OpenMP runtime, and LightGBM's further threads then
    crash the process (pytorch/pytorch#191933)."""
    return 1 if sys.platform == "darwin" else torch.get_num_threads()


def _matrix(columns: Columns) -> NDArray[np.float32]:
    return np.stack(columns.in_order, axis=1, dtype=np.float32)
