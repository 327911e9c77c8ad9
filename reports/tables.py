"""A study's results as DataFrames of unrounded values, and as CSV."""

import math
from typing import Any

import pandas as pd

from reports import wording
from reports.findings.finalists import finalists
from reports.findings.grid import cells
from reports.inputs import Objective, Study, Trial

TRIAL_COLUMNS = {
    "trial": "int64",
    "stage": "str",
    "model": "str",
    "seed": "int64",
    "state": "str",
    "epochs": "float64",
    "seconds": "float64",
    "val_auc": "float64",
    "val_logloss": "float64",
    "test_auc": "float64",
    "test_logloss": "float64",
}
LEADERBOARD_COLUMNS = {
    "name": "str",
    "model": "str",
    "winner": "bool",
    "seeds": "int64",
    "val_auc": "float64",
    "val_logloss": "float64",
    "test_auc": "float64",
    "test_auc_sd": "float64",
    "test_logloss": "float64",
    "test_logloss_sd": "float64",
    "parameters": "Int64",
    "seconds": "float64",
    "rows_per_second": "float64",
    "params": "object",
}
FORMULA_STARTS = ("=", "+", "-", "@")


def trials(study: Study) -> pd.DataFrame:
    """A row per trial. A parameter that its model doesn't have is `pd.NA`."""
    frame = pd.DataFrame(map(_trial_row, study.trials), columns=list(TRIAL_COLUMNS))
    params = {
        parameter_column(name): _column([trial.params.get(name, pd.NA) for trial in study.trials])
        for name in dict.fromkeys(name for trial in study.trials for name in trial.params)
    }
    return pd.concat([frame.astype(TRIAL_COLUMNS), pd.DataFrame(params)], axis="columns")


def leaderboard(study: Study) -> pd.DataFrame:
    """A row per finalist, in the order of validation."""
    rows = [
        (
            *(f.name, f.model, f.is_winner, len(f.confirmed)),
            *(f.validation("auc").mean, f.validation("logloss").mean),
            *(f.test("auc").mean, f.test("auc").sd, f.test("logloss").mean, f.test("logloss").sd),
            *(f.parameters, f.seconds, f.rows_per_second, f.params),
        )
        for f in finalists(study)
    ]
    return pd.DataFrame(rows, columns=list(LEADERBOARD_COLUMNS)).astype(LEADERBOARD_COLUMNS)


def grid(study: Study, metric: Objective = "auc") -> pd.DataFrame:
    """Validation figures: a controlled grid's means, or else each cell's best search trial.

    Empty for a study without a grid.
    """
    found = cells(study)
    if found is None:
        return pd.DataFrame()
    return pd.DataFrame(
        found.means(metric),
        index=_axis(found.layout.row_values, found.layout.rows),
        columns=_axis(found.layout.column_values, found.layout.columns),
    )


def parameter_column(name: str) -> str:
    """Avoids a clash where a user's model has an option called `seed` or `state`."""
    return f"params.{name}" if name in TRIAL_COLUMNS else name


def _trial_row(trial: Trial) -> tuple[Any, ...]:
    best, test = trial.best, trial.test
    return (
        *(trial.trial, trial.stage, trial.model, trial.seed, trial.state),
        *(trial.epochs, trial.seconds),
        *((best.auc, best.logloss) if best else (None, None)),
        *((test.auc, test.logloss) if test else (None, None)),
    )


def _column(values: list[Any]) -> "pd.Series[Any]":
    """Uses a nullable type where the values allow it, so that 4 heads don't become 4.0."""
    kinds = frozenset(type(value) for value in values if value is not pd.NA)
    dtypes: dict[frozenset[type], str] = {
        frozenset({int}): "Int64",
        frozenset({float}): "Float64",
        frozenset({int, float}): "Float64",
        frozenset({bool}): "boolean",
    }
    column: pd.Series[Any] = pd.Series(values, dtype=dtypes.get(kinds, "object"))
    return column


def _axis(values: list[Any], name: str) -> "pd.Index[Any]":
    """Lists and other values that can't be index labels are written as text."""
    labels = [v if isinstance(v, int | float | str) else wording.exact(v) for v in values]
    return pd.Index(labels, name=name)


def as_csv(frame: pd.DataFrame) -> str:
    """A named index, which is the grid's, becomes the first column."""
    if frame.index.name is not None:
        frame = frame.reset_index(allow_duplicates=True)
    header = [_cell(label) for label in frame.columns]
    return frame.astype(object).map(_cell).to_csv(header=header, index=False, lineterminator="\n")


def _cell(value: Any) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    if value is pd.NA or (isinstance(value, float) and math.isnan(value)):
        return ""
    if not isinstance(value, str):
        return wording.exact(value)
    # The writer would leave a lone carriage return unquoted, and a new row would start there.
    text = value.replace("\r\n", "\n").replace("\r", "\n")
    return "'" + text if text.lstrip().startswith(FORMULA_STARTS) else text
