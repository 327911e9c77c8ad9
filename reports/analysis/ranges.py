"""What to search next: without the values that broke trials, and beyond the promising ends."""

import math
from dataclasses import replace
from typing import Any

from reports.analysis.culprits import Culprit, culprit
from reports.analysis.doubts import End, still_improving
from reports.analysis.findings import Findings
from reports.analysis.ranking import is_number
from reports.inputs import Searched
from reports.records import TrialRecord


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
