"""Converts search spaces and records to Optuna's types, and its suggestions back."""

import itertools
import json
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any, Literal

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.storages.journal import BaseJournalBackend, JournalStorage
from optuna.trial import FrozenTrial, TrialState

from reports.inputs import Objective
from study.spec.space import Choice, Dimension, ModelSpace, Params
from study.stages.ledger import Ledger
from study.store.records import TrialRecord, Validation

optuna.logging.set_verbosity(optuna.logging.ERROR)

_STATES = {
    "complete": TrialState.COMPLETE,
    "pruned": TrialState.PRUNED,
    "diverged": TrialState.FAIL,
    "failed": TrialState.FAIL,
}


def direction(objective: Objective) -> Literal["maximize", "minimize"]:
    return "maximize" if objective == "auc" else "minimize"


def _scalar(value: Any) -> Any:
    """Optuna's choices are scalars, so a list such as the dense layers' sizes goes as text."""
    return json.dumps(value) if isinstance(value, list | dict) else value


def _distribution(dimension: Dimension) -> BaseDistribution:
    if isinstance(dimension, Choice):
        return CategoricalDistribution([_scalar(value) for value in dimension.values])
    if dimension.values is None:
        return FloatDistribution(dimension.low, dimension.high, log=dimension.log)
    return IntDistribution(int(dimension.low), int(dimension.high), log=dimension.log)


def distributions(space: ModelSpace) -> dict[str, BaseDistribution]:
    return {name: _distribution(each) for name, each in space.searched.items()}


def from_optuna(space: ModelSpace, drawn: Params) -> Params:
    chosen = dict(drawn)
    for name, dimension in space.searched.items():
        if isinstance(dimension, Choice):
            chosen[name] = next(each for each in dimension.values if _scalar(each) == drawn[name])
    return space.params(chosen)


def to_optuna(space: ModelSpace, record: TrialRecord) -> FrozenTrial:
    curve = record.curve if record.best else []
    trial = optuna.trial.create_trial(
        state=_STATES[record.state],
        value=getattr(record.best, record.objective) if record.best else None,
        params={name: _scalar(record.params[name]) for name in space.searched},
        distributions=distributions(space),
        intermediate_values=dict(enumerate(_best_so_far(curve, record.objective), 1)),
        user_attrs={"trial": record.trial, "origin": record.origin, "state": record.state},
    )
    trial.datetime_start = datetime.fromtimestamp(record.started)
    trial.datetime_complete = datetime.fromtimestamp(record.finished)
    return trial


def _best_so_far(curve: list[Validation], objective: Objective) -> Iterator[float]:
    values = (getattr(point, objective) for point in curve)
    return itertools.accumulate(values, max if objective == "auc" else min)


class _InMemory(BaseJournalBackend):
    """Optuna's file backend syncs each entry to disk, and can't be replaced in one step."""

    def __init__(self) -> None:
        self.entries: list[dict[str, Any]] = []

    def read_logs(self, log_number_from: int) -> Iterable[dict[str, Any]]:
        return self.entries[log_number_from:]

    def append_logs(self, logs: list[dict[str, Any]]) -> None:
        self.entries += logs


def journal(ledger: Ledger) -> str:
    """The searches as a journal for optuna-dashboard: a study per model, named by its label."""
    backend = _InMemory()
    storage = JournalStorage(backend)
    goal = direction(ledger.spec.settings.objective)
    for label, space in ledger.spec.spaces.items():
        if records := ledger.finished("search", space):
            study = optuna.create_study(storage=storage, study_name=label, direction=goal)
            study.add_trials(to_optuna(space, record) for record in records)
    return "".join(json.dumps(entry, separators=(",", ":")) + "\n" for entry in backend.entries)
