"""The three untuned peers, on the raw columns. The trees stop at their best validation."""

from pathlib import Path

import catboost
import lightgbm
import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, QuantileTransformer

from benchmarks.own_tables.tables import LABEL, Table
from data.dataset import SPLITS


def read_splits(table: Table, folder: Path) -> list[pd.DataFrame]:
    frames = [pd.read_csv(folder / f"{s}.csv", dtype=str, keep_default_na=False) for s in SPLITS]
    numbers = [LABEL, *table.numeric]
    return [each.assign(**each[numbers].apply(pd.to_numeric)) for each in frames]


def logistic_regression(train, validation, scored, numeric: list[str]) -> np.ndarray:
    numbers = make_pipeline(QuantileTransformer(random_state=0), SimpleImputer(add_indicator=True))
    one_hot = OneHotEncoder(handle_unknown="ignore")
    columns = make_column_transformer((numbers, numeric), remainder=one_hot)
    model = make_pipeline(columns, LogisticRegression(max_iter=1000))
    return model.fit(*_inputs_and_labels(train)).predict_proba(scored.drop(columns=LABEL))[:, 1]


def light_gbm(train, validation, scored, numeric: list[str]) -> np.ndarray:
    categories = dict.fromkeys(_categorical(train, numeric), "category")
    train, validation, scored = (each.astype(categories) for each in (train, validation, scored))
    rows = lightgbm.Dataset(*_inputs_and_labels(train))
    model = lightgbm.train(
        {"objective": "binary", "num_threads": 1, "verbosity": -1},
        rows,
        num_boost_round=1000,
        valid_sets=[rows.create_valid(*_inputs_and_labels(validation))],
        callbacks=[lightgbm.early_stopping(50, verbose=False)],
    )
    return model.predict(scored.drop(columns=LABEL))


def cat_boost(train, validation, scored, numeric: list[str]) -> np.ndarray:
    """By default it grows 1,000 trees, and keeps those up to the best validation."""
    model = catboost.CatBoostClassifier(
        cat_features=_categorical(train, numeric),
        thread_count=1,
        allow_writing_files=False,
        silent=True,
    )
    model.fit(*_inputs_and_labels(train), eval_set=_inputs_and_labels(validation))
    return model.predict_proba(scored.drop(columns=LABEL))[:, 1]


def _inputs_and_labels(rows: pd.DataFrame) -> tuple[pd.DataFrame, pd.Series]:
    return rows.drop(columns=LABEL), rows[LABEL]


def _categorical(rows: pd.DataFrame, numeric: list[str]) -> list[str]:
    return [name for name in rows if name not in (LABEL, *numeric)]


PEERS = {"logistic regression": logistic_regression, "LightGBM": light_gbm, "CatBoost": cat_boost}
