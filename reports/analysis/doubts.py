"""Reasons to doubt the results, or to think that a better winner is within reach."""

import math
from dataclasses import dataclass
from statistics import median
from typing import Any, Literal

from reports.analysis.finalists import Finalist
from reports.analysis.grid.verdicts import AxisVerdict
from reports.analysis.ranking import is_number, scored
from reports.analysis.search import Importance, projected_merits
from reports.inputs import Searched, Study
from reports.records import TrialRecord

End = Literal["low", "high"]

MANY = 0.1  # of a model's trials
ERRATIC = 10  # margins, as a standard deviation between seeds
EDGE = 0.05  # of a continuous range, on its own scale
NEAR = 1 / 3  # likewise


@dataclass(frozen=True)
class Losses:
    """Of one model's trials."""

    model: str
    trials: int
    failed: int
    diverged: int
    has_result: bool

    @property
    def many_failed(self) -> bool:
        return self.failed >= MANY * self.trials

    @property
    def many_diverged(self) -> bool:
        return self.diverged >= min(self.trials, max(2, MANY * self.trials))


def losses(study: Study) -> list[Losses]:
    found = []
    for model in dict.fromkeys(trial.model for trial in study.trials):
        trials = [trial for trial in study.trials if trial.model == model]
        states = [trial.state for trial in trials]
        lost = states.count("failed"), states.count("diverged")
        found.append(Losses(model, len(trials), *lost, has_result=bool(scored(trials))))
    return found


def is_erratic(study: Study, finalist: Finalist) -> bool:
    spread = finalist.validation(study.objective).sd or 0
    return bool(finalist.confirmed) and spread > ERRATIC * study.margin


def still_improving(winner: Finalist) -> tuple[list[TrialRecord], int] | None:
    """Its runs that were best at their end, and how many it has; None if those are under half."""
    runs = [run for run in winner.confirmed or winner.chosen_on if run.state == "complete"]
    rising = [run for run in runs if run.best and run.best.epoch == run.epochs]
    return (rising, len(runs)) if rising and 2 * len(rising) >= len(runs) else None


def promising_ends(
    study: Study, winner: Finalist, shown: Importance | None, axes: list[AxisVerdict]
) -> dict[str, End]:
    """The winner's values that lie at an end, where the scores also improve towards that end."""
    has_grid = study.grid is not None and study.grid.model == winner.model
    by_grid = {axis.name: axis for axis in axes if has_grid and axis.effect is not None}
    ends: dict[str, End] = {}
    for name, searched in study.searched.get(winner.model, {}).items():
        value = winner.params.get(name)
        if (end := _end(value, searched)) is None:
            continue
        if axis := by_grid.get(name):  # a controlled grid knows better than the search
            improves = axis.verdict == "differs" and axis.as_good == [value]
        else:
            improves = bool(shown and shown.matters(name)) and _near_is_better(study, winner, name)
        if improves:
            ends[name] = end
    return ends


def _end(value: Any, searched: Searched) -> End | None:
    position = _position(value, searched)
    slack = EDGE if searched.choices is None else 0.0
    if position is None:
        return None
    if position <= slack and searched.can_go_lower:
        return "low"
    return "high" if position >= 1 - slack and searched.can_go_higher else None


def _position(value: Any, searched: Searched) -> float | None:
    """From 0 at the lowest value to 1 at the highest. Of two values, neither is an edge."""
    if not is_number(value):
        return None
    if searched.choices is not None:
        numbers = sorted(set(filter(is_number, searched.choices)))
        has_edges = len(numbers) > 2 and value in numbers
        return numbers.index(value) / (len(numbers) - 1) if has_edges else None
    low, high, scale = searched.low, searched.high, math.log if searched.log else float
    if low is None or high is None or high <= low + isinstance(value, int):
        return None
    return (scale(value) - scale(low)) / (scale(high) - scale(low))


def _near_is_better(study: Study, winner: Finalist, name: str) -> bool:
    """Whether the search's trials near the winner's value typically beat the others."""
    searched, trials = study.searched[winner.model][name], study.of_stage("search", winner.model)
    own, trials = _position(winner.params[name], searched), scored(trials)
    near: list[float] = []
    far: list[float] = []
    for trial, merit in zip(trials, projected_merits(trials, study.objective), strict=True):
        position = _position(trial.params.get(name), searched)
        if position is not None and own is not None:
            (near if abs(position - own) < NEAR - 1e-9 else far).append(merit)
    return bool(near and far) and median(near) > median(far)
