"""One peer, tuned for AUC on the validation rows until this process has used its CPU seconds.

It imports nothing of the project, so that AutoGluon can have an environment of its own.
"""

import argparse
import json
import tempfile
import time
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd

LABEL = "label"
MOST_TREES, PATIENCE = 3000, 100
PRESETS = (
    "best_quality",
    "medium_quality",
)  # AutoGluon's, with eight folds of each model and without


class _Deadline:
    def __init__(self, seconds: float) -> None:
        self.seconds = seconds

    def after_iteration(self, info: object = None) -> bool:
        """Whether CatBoost may go on."""
        return time.process_time() < self.seconds


def catboost_by_optuna(train, validation, test, seconds: float) -> tuple[np.ndarray, dict]:
    """The first trial is near CatBoost's defaults. The last is cut short, and still counts."""
    import catboost
    import optuna

    categories = list(train.select_dtypes("category"))
    train, validation, test = (
        catboost.Pool(rows.drop(columns=LABEL), rows.get(LABEL), categories, thread_count=1)
        for rows in (train, validation, test)
    )
    deadline, models = _Deadline(seconds), {}

    def validation_auc(trial: optuna.Trial) -> float:
        model = models[trial.number] = catboost.CatBoostClassifier(
            learning_rate=trial.suggest_float("learning_rate", 0.03, 0.2, log=True),
            depth=trial.suggest_int("depth", 4, 8),
            l2_leaf_reg=trial.suggest_float("l2_leaf_reg", 1, 30, log=True),
            random_strength=trial.suggest_float("random_strength", 0.1, 10, log=True),
            subsample=trial.suggest_float("subsample", 0.5, 1),
            one_hot_max_size=trial.suggest_categorical("one_hot_max_size", [2, 10, 50]),
            max_ctr_complexity=trial.suggest_int("max_ctr_complexity", 1, 4),
            leaf_estimation_iterations=trial.suggest_int("leaf_estimation_iterations", 1, 10),
            iterations=MOST_TREES,
            early_stopping_rounds=PATIENCE,
            eval_metric="AUC",
            random_seed=trial.number,
            thread_count=1,
            allow_writing_files=False,
            silent=True,
        )
        model.fit(train, eval_set=validation, callbacks=[deadline])
        return model.best_score_["validation"]["AUC"]

    # The time allows few trials, so TPE takes over after five random ones, and not after ten.
    search = optuna.create_study(
        direction="maximize", sampler=optuna.samplers.TPESampler(n_startup_trials=5, seed=0)
    )
    search.enqueue_trial(
        {
            "learning_rate": 0.07,
            "depth": 6,
            "l2_leaf_reg": 3,
            "random_strength": 1,
            "subsample": 0.8,
            "one_hot_max_size": 2,
            "max_ctr_complexity": 4,
            "leaf_estimation_iterations": 10,
        }
    )
    while not models or deadline.after_iteration():
        search.optimize(validation_auc, n_trials=1)
    details = {"version": version("catboost"), "fits": len(models), "validation": search.best_value}
    return models[search.best_trial.number].predict_proba(test, thread_count=1)[:, 1], details


def autogluon(train, validation, test, seconds: float, preset: str) -> tuple[np.ndarray, dict]:
    # AutoGluon reads its limit from the wall clock, which would cheat it on a busy machine.
    start = time.time()
    time.time = lambda: start + time.process_time()
    from autogluon.tabular import TabularPredictor

    bagging = {}
    if preset == "best_quality":
        in_this_process = {"fold_fitting_strategy": "sequential_local"}
        bagging = {"use_bag_holdout": True, "ag_args_ensemble": in_this_process}
    with tempfile.TemporaryDirectory() as scratch:
        predictor = TabularPredictor(LABEL, eval_metric="roc_auc", path=scratch)
        limits = {"time_limit": seconds - time.process_time(), "num_cpus": 1, "num_gpus": 0}
        predictor.fit(train, tuning_data=validation, presets=preset, **limits, **bagging)
        board = predictor.leaderboard().set_index("model")
        return predictor.predict_proba(test.drop(columns=LABEL))[1].to_numpy(), {
            "version": version("autogluon.tabular"),
            "preset": preset,
            "fits": len(board),
            "validation": board.score_val[predictor.model_best],
        }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=["catboost", *PRESETS])
    parser.add_argument("rows", type=Path, help="a folder with a Parquet file for each split")
    parser.add_argument("seconds", type=float)
    parser.add_argument("out", type=Path, help="for the test rows' probabilities, as .npy")
    arguments = parser.parse_args()
    names = "train", "validation", "test"
    splits = (pd.read_parquet(arguments.rows / f"{name}.parquet") for name in names)
    if arguments.peer in PRESETS:
        predicted, details = autogluon(*splits, arguments.seconds, arguments.peer)
    else:
        predicted, details = catboost_by_optuna(*splits, arguments.seconds)
    np.save(arguments.out, predicted)
    print(json.dumps(details))
