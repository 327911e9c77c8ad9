"""What to search next: without the values that broke trials, and beyond the promising ends."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

from scipy import stats

from reports.analysis.doubts import End, still_improving
from reports.analysis.findings import Findings
from reports.analysis.intervals import ALPHA
from reports.analysis.ranking import is_number
from reports.inputs import Searched, Study
from reports.records import TrialRecord

Side = Literal["at", "from", "up to"]


@dataclass(frozen=True)
class Culprit:
    """The values of one parameter at which a model's search trials failed or diverged."""

    name: str
    side: Side
    value: Any
    lost: int  # of the trials with such a value
    trials: int

    def covers(self, value: Any) -> bool:
        if self.side == "at" or not is_number(value):
            return bool(value == self.value)
        return bool(value >= self.value if self.side == "from" else value <= self.value)


def culprit(study: Study, model: str) -> Culprit | None:
    """The values that set the lost trials apart best, unless chance would do as well.

    This is Fisher's exact test, with Bonferroni's correction for the parameters and the sides.
    """
    trials, names = study.of_stage("search", model), study.searched.get(model, {})
    lost = sum(trial.best is None for trial in trials)
    if not 0 < lost < len(trials) or not names:
        return None
    suspects = [each for name in names for each in _suspects(trials, name)]
    inside = [each.lost - 1 for each in suspects], [each.trials for each in suspects]
    chances = stats.hypergeom.sf(inside[0], len(trials), lost, inside[1])
    return suspects[int(chances.argmin())] if chances.min() < ALPHA / 2 / len(names) else None


def _suspects(trials: list[TrialRecord], name: str) -> Iterator[Culprit]:
    values = [trial.params.get(name) for trial in trials]
    of_lost = {repr(v): v for v, trial in zip(values, trials, strict=True) if trial.best is None}
    for value in of_lost.values():
        sides: tuple[Side, ...] = ("at", "from", "up to") if is_number(value) else ("at",)
        for suspect in (Culprit(name, side, value, 0, 0) for side in sides):
            own = [t for v, t in zip(values, trials, strict=True) if suspect.covers(v)]
            yield replace(suspect, lost=sum(t.best is None for t in own), trials=len(own))


def next_ranges(found: Findings) -> dict[tuple[str, str], Searched]:
    """By model and parameter, those that the findings speak for changing."""
    study, winner = found.study, found.winner
    changed: dict[tuple[str, str], Searched | None] = {}
    if winner:
        for name, end in found.promising_ends.items():
            changed[winner.model, name] = widened(study.searched[winner.model][name], end)
        improving = still_improving(winner)
        if improving and "max_epochs" not in study.searched.get(winner.model, {}):
            longer = [2 * math.ceil(improving[0][0].epochs)]
            changed[winner.model, "max_epochs"] = Searched(choices=longer, is_training=True)
    for model in study.searched:
        blamed, kept = culprit(study, model), found.recommended_settings(model)
        if blamed and not (kept and blamed.covers(kept[blamed.name])):
            searched = changed.get((model, blamed.name)) or study.searched[model][blamed.name]
            changed[model, blamed.name] = without(searched, study.of_stage("search", model), blamed)
    return {key: searched for key, searched in changed.items() if searched}


def without(searched: Searched, trials: list[TrialRecord], found: Culprit) -> Searched | None:
    """A range ends at the nearest trial that had a result. None if no range leaves it out."""
    if searched.choices is not None:
        return replace(searched, choices=[v for v in searched.choices if not found.covers(v)])
    values = (trial.params[found.name] for trial in trials if trial.best)
    sound = [value for value in values if not found.covers(value)]
    if sound and max(sound) < found.value:
        return replace(searched, high=max(sound))
    return replace(searched, low=min(sound)) if sound and min(sound) > found.value else None


def widened(searched: Searched, end: End) -> Searched | None:
    """A list gets one more value. A range grows by half its span or, on a log scale, by its
    square root. None if the option allows nothing beyond."""
    listed = searched.choices or [searched.low, searched.high]
    numbers: list[Any] = sorted(filter(is_number, listed), reverse=end == "high")
    edge, inner = numbers[:2]
    is_whole = all(isinstance(number, int) for number in numbers)
    by_ratio = searched.log or (searched.choices is not None and min(numbers) > 0)
    first = 1.0 if searched.choices else 0.5
    for share in (first, first / 2, first / 4, first / 8):
        value = edge * (edge / inner) ** share if by_ratio else edge + share * (edge - inner)
        value = round(value) if is_whole else float(f"{value:.2g}")
        if (value - edge) * (edge - inner) > 0 and searched.allows(value):
            if searched.choices is None:
                return (
                    replace(searched, low=value) if end == "low" else replace(searched, high=value)
                )
            return replace(searched, choices=[value, *listed] if end == "low" else [*listed, value])
    return None
