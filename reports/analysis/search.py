"""What the search shows: which parameters matter, what pruning saved, and whether it was sound."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy import stats

from reports.analysis.culprits import culprit
from reports.analysis.intervals import Floats
from reports.analysis.ranking import is_number, merit, scored
from reports.inputs import Study
from reports.records import Objective, TrialRecord, direction

FEWEST_TRIALS = 8
PENALTIES = (0.1, 1.0, 10.0)
DEGREE = 3  # enough for a peak inside a range, steeper on one side
LEAST_SHARE = 0.05  # a smaller importance is often luck
FEWEST_TO_CORRELATE = 4
FEWEST_TO_WARN = 8
WEAK_CORRELATION = 0.3
EPOCH_ROUNDING = 1e-6

Eagerness = Literal["best trial was behind", "weak correlation"]


@dataclass(frozen=True)
class Importance:
    """How much of the variance in the trials' ranks a fit explains, measured on held-out trials."""

    shares: dict[str, float]  # lost without each parameter, largest first
    explained: float  # by all together
    trials: int

    def matters(self, name: str) -> bool:
        return self.shares.get(name, 0.0) >= LEAST_SHARE


def importance(study: Study, model: str) -> Importance | None:
    """An additive ridge fit of the ranks, scored by leaving out one trial at a time.

    On held-out trials, a parameter without effect scores about zero, whereas shares that must sum
    to one would credit it with noise. Ranks keep one very bad trial from dominating the fit, and
    let those that failed or diverged count as the worst.
    """
    trials = sorted(study.of_stage("search", model), key=lambda trial: trial.best is None)
    names = varying(study, model, trials)
    if len(trials) < FEWEST_TRIALS or not names:
        return None
    merits = projected_merits(scored(trials), study.objective)
    ranks = stats.rankdata(merits + [-np.inf] * (len(trials) - len(merits)))
    if not np.ptp(ranks):
        return None
    terms = {name: _terms([trial.params.get(name) for trial in trials]) for name in names}
    if blamed := culprit(study, model):  # a smooth curve can't fit such a cliff
        cliff = [blamed.covers(trial.params.get(blamed.name)) for trial in trials]
        terms[blamed.name] = np.column_stack([terms[blamed.name], 2.0 * np.array(cliff)])
    explained = _explained(list(terms.values()), ranks)
    shares = {
        name: max(0.0, explained - _explained([terms[n] for n in names if n != name], ranks))
        for name in names
    }
    return Importance(dict(sorted(shares.items(), key=lambda s: -s[1])), explained, len(trials))


def varying(study: Study, model: str, trials: list[TrialRecord]) -> list[str]:
    """The searched parameters that took more than one value."""
    return [
        name
        for name in study.searched.get(model, {})
        if len({repr(trial.params.get(name)) for trial in trials}) > 1
    ]


def projected_merits(trials: list[TrialRecord], objective: Objective) -> list[float]:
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
    levels, level = np.unique([repr(value) for value in values], return_inverse=True)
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


@dataclass(frozen=True)
class RankCorrelation:
    """Spearman's correlation between the ranking at a rung and the final one."""

    correlation: float | None
    trials: int
    final_spread: float


@dataclass(frozen=True)
class Rung:
    """A validation at which trials were pruned."""

    epochs: float
    pruned: list[int]  # their numbers
    reached: int
    survivors: RankCorrelation
    audited: RankCorrelation
    best_trial_place: int | None  # the best trial's place here, if low enough to risk pruning

    @property
    def fairest(self) -> RankCorrelation:
        """The audited trials are an unbiased sample, where there are enough."""
        return self.audited if self.audited.trials >= FEWEST_TO_WARN else self.survivors


@dataclass(frozen=True)
class PruningAudit:
    model: str
    unit: str  # what it counts as epochs: "epoch" or "tree"
    pruned: int
    epochs_run: float
    epochs_saved: float  # estimated from the lengths of the complete trials
    epochs_saved_at_most: float | None  # had they all run to `max_epochs`
    rungs: list[Rung]  # the earliest first
    too_eager: Eagerness | None  # at that one, as later ones are better informed


def audits(study: Study) -> list[PruningAudit]:
    searches = {model: scored(study.of_stage("search", model)) for model in study.first_rung}
    return [_audit(study, model, trials) for model, trials in searches.items() if trials]


def merit_at(trial: TrialRecord, epochs: float, objective: Objective) -> float | None:
    """The best figure so far; None if the trial ended earlier, or hadn't been validated yet."""
    points = [point for point in trial.curve if point.epoch <= epochs + EPOCH_ROUNDING]
    if trial.epochs < epochs - EPOCH_ROUNDING or not points:
        return None
    return max(direction(objective) * float(getattr(point, objective)) for point in points)


def _audit(study: Study, model: str, trials: list[TrialRecord]) -> PruningAudit:
    pruned = [trial for trial in trials if trial.state == "pruned"]
    lengths = np.array([trial.epochs for trial in trials if trial.state == "complete"])
    left = (lengths[lengths >= trial.epochs] - trial.epochs for trial in pruned)
    caps = [trial.params.get("max_epochs") for trial in pruned]
    rungs = [_rung(study, trials, epochs) for epochs in sorted({t.epochs for t in pruned})]
    return PruningAudit(
        model=model,
        unit=trials[0].unit,
        pruned=len(pruned),
        epochs_run=sum(trial.epochs for trial in trials),
        epochs_saved=sum(float(np.median(epochs)) for epochs in left if len(epochs)),
        epochs_saved_at_most=None
        if None in caps
        else sum(trial.params["max_epochs"] - trial.epochs for trial in pruned),
        rungs=rungs,
        too_eager=_eagerness(rungs[0], study.margin) if pruned else None,
    )


def _rung(study: Study, trials: list[TrialRecord], epochs: float) -> Rung:
    standings = ((trial, merit_at(trial, epochs, study.objective)) for trial in trials)
    reached = [(trial, early) for trial, early in standings if early is not None]
    # A trial that ended at the rung would inflate the correlation, so it is left out.
    went_on = [(t, early) for t, early in reached if t.state == "complete" and t.epochs > epochs]

    best = max(trials, key=lambda trial: merit(trial, study.objective))
    own, place = merit_at(best, epochs, study.objective), None
    field = np.array([early for _, early in reached])
    if own is not None and len(field) >= FEWEST_TO_CORRELATE:
        cut = np.quantile(field, 1 - 1 / study.reduction_factor)
        if own < min(cut - study.margin, np.median(field)):
            place = 1 + int((field > own).sum())
    return Rung(
        epochs=epochs,
        pruned=[t.trial for t in trials if t.state == "pruned" and t.epochs == epochs],
        reached=len(reached),
        survivors=_rank_correlation(went_on, study.objective),
        audited=_rank_correlation([pair for pair in went_on if pair[0].audited], study.objective),
        best_trial_place=place,
    )


def _rank_correlation(
    standings: list[tuple[TrialRecord, float]], objective: Objective
) -> RankCorrelation:
    early = [figure for _, figure in standings]
    final = [merit(trial, objective) for trial, _ in standings]
    correlation = None
    if len(early) >= FEWEST_TO_CORRELATE and np.ptp(early) and np.ptp(final):
        correlation = float(stats.spearmanr(early, final).statistic)
    return RankCorrelation(correlation, len(early), float(np.ptp(final)) if final else 0.0)


def _eagerness(rung: Rung, margin: float) -> Eagerness | None:
    if rung.best_trial_place:
        return "best trial was behind"
    seen = rung.fairest
    # A low correlation does no harm among trials that all end with about the same score.
    matters = seen.trials >= FEWEST_TO_WARN and seen.final_spread > 3 * margin
    is_weak = seen.correlation is not None and seen.correlation < WEAK_CORRELATION
    return "weak correlation" if matters and is_weak else None
