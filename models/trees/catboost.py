"""CatBoost (Prokhorenkova et al., 2018), which splits on the label's mean in each category.

CatBoost can't be asked for one tree at a time: a model that is trained further loses the order of
rows on which its means rest. So it trains in a thread, which waits for its turn at each validation.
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

from models.trees.boosted import BoostedTrees, Examples, scoring_threads
from models.trees.columns import Columns

warnings.filterwarnings("ignore", "Failed to import numba")  # our metric has nothing to compile

_FRAME_ROWS = 1000  # a DataFrame is read faster than objects, but takes a millisecond to make


class CatBoost(BoostedTrees):
    TRAINING_BYTES = (200 * 2**20, 285, 51, 8)

    def start(
        self, train: Examples, validation: Examples, learning_rate: float, most: int, seed: int
    ) -> None:
        self._turns = _Turns()
        settings = self.options.model_dump() | {
            "loss_function": "Logloss",
            "eval_metric": self._turns,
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

    def grow(self, rounds: int) -> float:
        return self._turns.grow(rounds)

    def validation_logits(self) -> NDArray[np.float64]:
        return self._turns.validation_logits

    def stop(self) -> None:
        self._turns.end()

    def keep(self, rounds: int) -> None:
        self._model.shrink(rounds)

    def leaves(self) -> int:
        return int(self._model.get_tree_leaf_counts().sum())

    def logits(self, columns: Columns) -> NDArray[np.float64]:
        rows = _pool(columns)
        return np.asarray(self._model.predict(rows, thread_count=scoring_threads(rows.num_row())))

    def to_bytes(self) -> bytes:
        with tempfile.TemporaryDirectory() as scratch:
            self._model.save_model(path := Path(scratch, "model.cbm"))
            return path.read_bytes()

    def from_bytes(self, content: bytes) -> None:
        self._model = catboost.CatBoost().load_model(blob=content)


def _pool(columns: Columns, labels: Any = None, weights: Any = None, baseline: Any = None) -> Any:
    arrays = columns.in_order
    rows = len(arrays[0])
    table: Any = (
        np.stack(arrays, axis=1, dtype=object)
        if rows < _FRAME_ROWS
        else pd.DataFrame(dict(enumerate(arrays)), copy=False)
    )
    categorical, threads = list(range(len(columns.categories))), scoring_threads(rows)
    return catboost.Pool(
        table, labels, categorical, weight=weights, baseline=baseline, thread_count=threads
    )


class _Turns:
    """Runs CatBoost's `fit` in a thread, for some trees at each call of `grow`.

    CatBoost takes it for a metric, and so shows it the logits after each tree: first the training
    rows', then the validation rows'. A callback would be given the history of all earlier trees
    each time, which takes time in proportion to their square.
    """

    validation_logits: NDArray[np.float64]

    def __init__(self) -> None:
        self._calls = self._wanted = 0
        self._is_over = False
        self._asked: SimpleQueue[int] = SimpleQueue()  # how many more trees; 0 to stop
        self._losses: SimpleQueue[float | None] = SimpleQueue()  # None once `fit` has ended
        self._ended: Future[None] = Future()

    def begin(self, model: Any, train: Any, validation: Any) -> None:
        def fit() -> None:
            try:
                self._wanted = self._asked.get()
                if self._wanted:
                    model.fit(train, eval_set=validation, early_stopping_rounds=1)
                self._ended.set_result(None)
            except BaseException as error:
                self._ended.set_exception(error)
            self._losses.put(None)

        Thread(target=fit, daemon=True).start()

    def grow(self, trees: int) -> float:
        """Returns the training loss."""
        self._asked.put(trees)
        if (loss := self._losses.get()) is None:
            raise self._ended.exception() or RuntimeError("CatBoost found no further tree")
        return loss

    def end(self) -> None:
        self._is_over = True  # also in the middle of a turn, as after Ctrl-C
        self._asked.put(0)
        self._ended.exception()  # waits

    def evaluate(self, logits: Any, labels: Any, weights: Any) -> tuple[float, float]:
        """The metric improves with every tree until the training is over, which stops it early."""
        self._calls += 1
        trees, is_training = divmod(self._calls, 2)
        if is_training and trees + 1 == self._wanted:
            own = np.array(logits[0])
            losses = np.logaddexp(0, own) - np.array(labels) * own
            self._loss = float(np.average(losses, weights=weights))
        elif not is_training and trees == self._wanted:
            self.validation_logits = np.array(logits[0])
            self._losses.put(self._loss)
            self._wanted += self._asked.get()
        return 0.0 if self._is_over else float(trees), 1.0

    def get_final_error(self, error: float, weight: float) -> float:
        return error

    def is_max_optimal(self) -> bool:
        return True

    def __deepcopy__(self, memo: object) -> "_Turns":
        return self  # CatBoost copies its settings
