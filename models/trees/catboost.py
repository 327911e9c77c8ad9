"""CatBoost (Prokhorenkova et al., 2018), which splits on the label's mean in each category.

CatBoost can't be asked for one tree at a time: a model that is trained further loses the order of
rows on which its means rest. So it trains in a thread, which waits for its turn after each tree.
"""

import tempfile
import warnings
from concurrent.futures import Future
from pathlib import Path
from queue import SimpleQueue
from threading import Thread
from typing import Any

import catboost
import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from models.trees.boosted import BoostedTrees, Examples
from models.trees.columns import Columns

warnings.filterwarnings("ignore", "Failed to import numba")  # our metric has nothing to compile


class CatBoost(BoostedTrees):
    def start(
        self, train: Examples, validation: Examples, learning_rate: float, most: int, seed: int
    ) -> None:
        self._turns = _Turns()
        settings = self.options.model_dump() | {
            "loss_function": "Logloss",
            "eval_metric": self._turns.listener,
            "learning_rate": learning_rate,
            "iterations": most,
            "random_seed": seed,
            "thread_count": torch.get_num_threads(),
            "counter_calc_method": "SkipTest",  # counts of categories come from training alone
            "use_best_model": False,
            "allow_writing_files": False,
            "logging_level": "Silent",
        }
        self._model = catboost.CatBoost(settings)
        self._turns.begin(self._model, _pool(*train), _pool(*validation))

    def add_tree(self) -> None:
        self._loss = self._turns.next_tree()

    def training_loss(self) -> float:
        return self._loss

    def validation_logits(self) -> NDArray[np.float64]:
        return self._turns.listener.logits

    def stop(self) -> None:
        self._turns.end()

    def keep(self, trees: int) -> None:
        self._model.shrink(trees)

    def leaves(self) -> int:
        return int(self._model.get_tree_leaf_counts().sum())

    def logits(self, columns: Columns) -> NDArray[np.float64]:
        threads = torch.get_num_threads()
        return np.asarray(self._model.predict(_pool(columns), thread_count=threads))

    def to_bytes(self) -> bytes:
        with tempfile.TemporaryDirectory() as scratch:
            self._model.save_model(path := Path(scratch, "model.cbm"))
            return path.read_bytes()

    def from_bytes(self, content: bytes) -> None:
        self._model = catboost.CatBoost().load_model(blob=content)


def _pool(columns: Columns, labels: Any = None, weights: Any = None) -> Any:
    table = pd.DataFrame(dict(enumerate([*columns.categories, *columns.numbers])), copy=False)
    categorical, threads = list(range(len(columns.categories))), torch.get_num_threads()
    return catboost.Pool(table, labels, categorical, weight=weights, thread_count=threads)


class _Listener:
    """A metric that only notes the logits it is given. The validation rows' come last."""

    logits: NDArray[np.float64]

    def __deepcopy__(self, memo: object) -> "_Listener":
        return self  # CatBoost copies its settings

    def evaluate(self, logits: Any, labels: Any, weights: Any) -> tuple[float, float]:
        self.logits = np.array(logits[0])
        return 0.0, 1.0

    def get_final_error(self, error: float, weight: float) -> float:
        return error

    def is_max_optimal(self) -> bool:
        return False


class _Turns:
    """Runs CatBoost's `fit` in a thread, one tree for each call of `next_tree`."""

    def __init__(self) -> None:
        self.listener = _Listener()
        self._go_on: SimpleQueue[bool] = SimpleQueue()
        self._losses: SimpleQueue[float | None] = SimpleQueue()  # None once `fit` has ended
        self._ended: Future[None] = Future()

    def begin(self, model: Any, train: Any, validation: Any) -> None:
        def fit() -> None:
            try:
                if self._go_on.get():
                    model.fit(train, eval_set=validation, callbacks=[self])
                self._ended.set_result(None)
            except BaseException as error:
                self._ended.set_exception(error)
            self._losses.put(None)

        Thread(target=fit, daemon=True).start()

    def after_iteration(self, progress: Any) -> bool:
        self._losses.put(progress.metrics["learn"]["Logloss"][-1])
        return self._go_on.get()

    def next_tree(self) -> float:
        """Returns the training loss."""
        self._go_on.put(True)
        if (loss := self._losses.get()) is None:
            raise self._ended.exception() or RuntimeError("CatBoost found no further tree")
        return loss

    def end(self) -> None:
        self._go_on.put(False)
        self._ended.exception()  # waits
