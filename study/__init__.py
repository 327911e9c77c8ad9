"""Hyperparameter studies for click-through-rate models. Only the names in `__all__` are public."""

from importlib import import_module
from typing import TYPE_CHECKING

from study.packages import claim_names

claim_names()

if TYPE_CHECKING:
    from study.api import (
        backtest_model,
        compare_runs,
        create_app,
        evaluate_model,
        load_model,
        load_run,
        refit_model,
        run_study,
        train_model,
    )
    from study.errors import InputError, StudyError
    from study.results.result import StudyResult
    from study.serving.backtesting import BacktestResult
    from study.serving.evaluating import EvaluationResult
    from study.serving.saved_model import SavedModel

__version__ = "0.2.0"
__all__ = [
    "BacktestResult",
    "EvaluationResult",
    "InputError",
    "SavedModel",
    "StudyError",
    "StudyResult",
    "backtest_model",
    "compare_runs",
    "create_app",
    "evaluate_model",
    "load_model",
    "load_run",
    "refit_model",
    "run_study",
    "train_model",
]

# Imported on first use: torch, pandas and plotly take seconds, and most commands need few of them.
_HOMES = {
    "BacktestResult": "study.serving.backtesting",
    "EvaluationResult": "study.serving.evaluating",
    "InputError": "study.errors",
    "StudyError": "study.errors",
    "SavedModel": "study.serving.saved_model",
    "StudyResult": "study.results.result",
}


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'study' has no attribute {name!r}")
    return getattr(import_module(_HOMES.get(name, "study.api")), name)
