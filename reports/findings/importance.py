"""Which searched parameters explain how the trials ranked."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

from reports import wording
from reports.findings.pruning import merit_at
from reports.inputs import Objective, Study, Trial
from reports.ranking import is_number, merit, of_stage, scored
from reports.statistics.seeds import Floats

FEWEST_TRIALS = 8
PENALTIES = (0.1, 1.0, 10.0)
DEGREE = 3  # enough for a peak inside a range, steeper on one side


@dataclass(frozen=True)
class Importance:
    """Shares of the variance in rank, for trials that the fit has not seen."""

    shares: dict[str, float]  # lost without each parameter, largest first
    explained: float  # by all together
    trials: int


def importance(study: Study, model: str) -> Importance | None:
    """An additive ridge fit of the ranks, scored by leaving out one trial at a time.

    Held-out scores give an idle parameter about nothing, where shares that must sum to one would
    hand it the noise. Ranks keep one ruined trial from deciding everything.
    """
    trials = scored(of_stage(study, "search", model))
    names = varying(study, model, trials)
    if len(trials) < FEWEST_TRIALS or not names:
        return None
    ranks = stats.rankdata(projected_merits(trials, study.objective))
    if not np.ptp(ranks):
        return None
    terms = {name: _terms([trial.params.get(name) for trial in trials]) for name in names}
    explained = _explained(list(terms.values()), ranks)
    shares = {
        name: max(0.0, explained - _explained([terms[n] for n in names if n != name], ranks))
        for name in names
    }
    return Importance(dict(sorted(shares.items(), key=lambda s: -s[1])), explained, len(trials))


def varying(study: Study, model: str, trials: list[Trial]) -> list[str]:
    """The searched parameters that took more than one value."""
    return [
        name
        for name in study.searched.get(model, {})
        if len({wording.exact(trial.params.get(name)) for trial in trials}) > 1
    ]


def projected_merits(trials: list[Trial], objective: Objective) -> list[float]:
    """Credit a pruned trial with the median gain that complete trials made after its last epoch."""
    complete = [trial for trial in trials if trial.state == "complete"]
    gains = {}
    for epochs in {trial.epochs for trial in trials if trial.state == "pruned"}:
        then = ((trial, merit_at(trial, epochs, objective)) for trial in complete)
        later = [merit(trial, objective) - early for trial, early in then if early is not None]
        gains[epochs] = float(np.median(later)) if later else 0.0
    return [merit(t, objective) + (gains[t.epochs] if t.state == "pruned" else 0) for t in trials]


def _terms(values: list[Any]) -> Floats:
    if all(map(is_number, values)):
        levels, level = np.unique(values, return_inverse=True)
        position = 2 * level / (len(levels) - 1) - 1
        powers = np.polynomial.legendre.legvander(position, min(DEGREE, len(levels) - 1))
        return powers[:, 1:].astype(np.float64)
    levels, level = np.unique([wording.exact(value) for value in values], return_inverse=True)
    indicators: Floats = np.eye(len(levels))[level]
    return indicators


def _explained(terms: list[Floats], target: Floats) -> float:
    if not terms:
        return 0.0
    design, centred, count = np.hstack(terms), target - target.mean(), len(target)
    basis, strengths, _ = np.linalg.svd(design - design.mean(axis=0), full_matrices=False)
    baseline = float(((centred / (1 - 1 / count)) ** 2).sum())
    errors = [baseline]
    for penalty in PENALTIES:
        kept = strengths**2 / (strengths**2 + penalty)
        residuals = centred - basis @ (kept * (basis.T @ centred))
        leverage = 1 / count + basis**2 @ kept
        errors.append(float(((residuals / (1 - leverage)) ** 2).sum()))
    return 1 - min(errors) / baseline
