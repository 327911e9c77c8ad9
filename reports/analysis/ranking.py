"""Selects trials, and ranks configurations by them. The study and the report share this rule."""

import math
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import get_args

from reports.records import Objective, TrialRecord, direction

# All start at 0.
CEILING: dict[Objective, float] = dict.fromkeys(get_args(Objective), 1.0) | {"logloss": math.inf}


def rank_key(trials: Sequence[TrialRecord], objective: Objective) -> tuple[bool, bool, float]:
    """The sort key of one configuration, given its trials of one stage. Higher is better.

    Configurations rank by their mean validation score. One that diverged on any seed ranks below
    all that never did, because the seeds that survived overrate it. One with no score ranks last.

    >>> max(by_configuration, key=lambda name: rank_key(by_configuration[name], "auc"))
    """
    merits = [merit(trial, objective) for trial in scored(trials)]
    if not merits:
        return False, False, -math.inf
    return True, all(trial.state != "diverged" for trial in trials), fmean(merits)


def validation(trial: TrialRecord, metric: Objective) -> float:
    """The figure at the trial's best epoch."""
    if trial.best is None:
        raise ValueError(f"trial {trial.trial} is {trial.state}, and has no validation figure")
    return float(getattr(trial.best, metric))


def merit(trial: TrialRecord, metric: Objective) -> float:
    """The validation score, signed so that higher is better."""
    return direction(metric) * validation(trial, metric)


def scored(trials: Iterable[TrialRecord]) -> list[TrialRecord]:
    return [trial for trial in trials if trial.best is not None]


def by_seed(trials: Iterable[TrialRecord]) -> dict[str, dict[int, TrialRecord]]:
    """Each configuration's trials by seed. A repeat of a seed counts only if the first failed."""
    chosen: dict[str, dict[int, TrialRecord]] = {}
    for trial in sorted(trials, key=lambda trial: trial.trial):
        runs = chosen.setdefault(trial.configuration, {})
        if trial.seed not in runs or runs[trial.seed].state == "failed":
            runs[trial.seed] = trial
    return chosen


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)
