"""An audit of ASHA: what pruning saved, and whether its early rankings could be trusted."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from reports.inputs import Objective, Study, Trial
from reports.ranking import direction, merit, of_stage, scored

FEWEST_TO_CORRELATE = 4
FEWEST_TO_WARN = 8
WEAK_CORRELATION = 0.3
EPOCH_ROUNDING = 1e-6


@dataclass(frozen=True)
class Foresight:
    """Spearman's correlation between the ranking at a rung and the final one."""

    correlation: float | None
    trials: int
    final_spread: float


@dataclass(frozen=True)
class Rung:
    epochs: float
    reached: int
    pruned: int
    survivors: Foresight
    audited: Foresight
    best_trial_place: int | None  # where the search's best trial stood, if that was a close call


@dataclass(frozen=True)
class PruningAudit:
    model: str
    pruned: int
    epochs_run: float
    epochs_saved: float  # an estimate, as early stopping would have ended them some time
    epochs_saved_at_most: float | None  # had they all run to `max_epochs`
    rungs: list[Rung]
    too_eager: str | None  # the evidence


def audits(study: Study) -> list[PruningAudit]:
    searches = {model: scored(of_stage(study, "search", model)) for model in study.rungs}
    return [_audit(study, m, trials) for m, trials in searches.items() if trials and study.rungs[m]]


def merit_at(trial: Trial, epochs: float, objective: Objective) -> float | None:
    """The best figure so far; None if the trial ended earlier, or hadn't been validated yet."""
    points = [point for point in trial.curve if point.epoch <= epochs + EPOCH_ROUNDING]
    if trial.epochs < epochs - EPOCH_ROUNDING or not points:
        return None
    return max(direction(objective) * float(getattr(point, objective)) for point in points)


def _audit(study: Study, model: str, trials: list[Trial]) -> PruningAudit:
    pruned = [trial for trial in trials if trial.state == "pruned"]
    lengths = np.array([trial.epochs for trial in trials if trial.state == "complete"])
    left = (lengths[lengths >= trial.epochs] - trial.epochs for trial in pruned)
    caps = [trial.params.get("max_epochs") for trial in pruned]
    starts = study.rungs[model]
    rungs = [
        _rung(study, trials, start, end)
        for start, end in zip(starts, [*starts[1:], np.inf], strict=True)
    ]
    return PruningAudit(
        model=model,
        pruned=len(pruned),
        epochs_run=sum(trial.epochs for trial in trials),
        epochs_saved=sum(float(np.median(epochs)) for epochs in left if len(epochs)),
        epochs_saved_at_most=None
        if None in caps
        else sum(trial.params["max_epochs"] - trial.epochs for trial in pruned),
        rungs=[rung for rung in rungs if rung.reached],
        too_eager=next(filter(None, (_eagerness(study, rung) for rung in rungs)), None),
    )


def _rung(study: Study, trials: list[Trial], epochs: float, next_rung: float) -> Rung:
    standings = ((trial, merit_at(trial, epochs, study.objective)) for trial in trials)
    reached = [(trial, early) for trial, early in standings if early is not None]
    # A trial that ended at the rung would foretell its own result perfectly.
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
        reached=len(reached),
        pruned=sum(
            t.state == "pruned" and t.epochs < next_rung - EPOCH_ROUNDING for t, _ in reached
        ),
        survivors=_foresight(went_on, study.objective),
        audited=_foresight([pair for pair in went_on if pair[0].audited], study.objective),
        best_trial_place=place,
    )


def _foresight(standings: list[tuple[Trial, float]], objective: Objective) -> Foresight:
    early = [figure for _, figure in standings]
    final = [merit(trial, objective) for trial, _ in standings]
    correlation = None
    if len(early) >= FEWEST_TO_CORRELATE and np.ptp(early) and np.ptp(final):
        correlation = float(stats.spearmanr(early, final).statistic)
    return Foresight(correlation, len(early), float(np.ptp(final)) if final else 0.0)


def _eagerness(study: Study, rung: Rung) -> str | None:
    if rung.best_trial_place:
        return (
            f"its best trial stood only in place {rung.best_trial_place} of {rung.reached} at "
            f"epoch {rung.epochs:g}, low enough to be pruned"
        )
    seen = rung.audited if rung.audited.trials >= FEWEST_TO_WARN else rung.survivors
    # Among trials that all end alike, no ranking can foretell anything, and none needs to.
    matters = rung.pruned and seen.trials >= FEWEST_TO_WARN and seen.final_spread > 3 * study.margin
    if matters and seen.correlation is not None and seen.correlation < WEAK_CORRELATION:
        return (
            f"the ranking at epoch {rung.epochs:g} says little of the final one (correlation "
            f"{seen.correlation:.2f} over {seen.trials} trials)"
        )
    return None
