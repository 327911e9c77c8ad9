"""Whether a value lost only through how it was trained: too briefly, or at another's settings."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from reports.analysis.grid.cells import Cells
from reports.analysis.grid.factorial import Analysis, Effect, analyse, level_weights
from reports.analysis.intervals import Floats
from reports.analysis.ranking import merit, scored
from reports.inputs import Retrial
from reports.records import Objective, TrialRecord
from reports.records import merit as merit_of_point

LAST_PART = 0.25  # of a curve, over which its present pace is taken
CLEAR_GAIN = 2  # standard errors, since the best of some retrials gains a little by luck


@dataclass(frozen=True)
class Reprieve:
    """A value that may do better than its cells show."""

    value: Any
    gain: float
    changes: dict[str, Any] = field(default_factory=dict)  # of its retrial; none if it was cut off


@dataclass(frozen=True)
class Hearing:
    stands: bool  # whether the axis's verdict does
    reprieves: list[Reprieve]
    awaited: list[Retrial] = field(default_factory=list)  # without which the verdict is open


def headroom(trial: TrialRecord, objective: Objective) -> float:
    """What a trial would gain if it kept its last pace for as many epochs again. That is generous,
    as curves flatten. It is zero for a trial that ran out of patience."""
    window = min(LAST_PART * trial.epochs, trial.params.get("patience", math.inf))
    before = [point for point in trial.curve[:-1] if point.epoch <= trial.epochs - window + 1e-6]
    if not before:
        return 0.0
    gain = merit(trial, objective) - max(merit_of_point(point, objective) for point in before)
    return gain * trial.epochs / (trial.epochs - before[-1].epoch)


def hear(cells: Cells, analysis: Analysis, axis: int, objective: Objective) -> Hearing:
    """`differs` stands if some value would still be beaten with its headroom and with the gain of
    its best retrial. `equivalent` stands unless the values' headrooms differ."""
    effect = analysis.effects[axis]
    if effect is None or effect.verdict == "inconclusive":
        return Hearing(True, [])
    (name, values), levels = cells.layout.axes[axis], analysis.levels(axis)
    by_trial = cells.by_trial(lambda trial: headroom(trial, objective))
    by_cell = np.nanmean(by_trial[analysis.present], axis=1)
    rooms = level_weights(analysis.present, axis) @ by_cell
    if effect.verdict == "equivalent":
        return _of_equals(effect.margin, by_trial, axis, rooms, [values[k] for k in levels])

    losers = [k for k in np.argsort(effect.means).tolist() if effect.is_beaten[k]]
    cut_off = [k for k in losers if not _is_beaten_with(effect, k, rooms[k])]
    reprieves = [Reprieve(values[levels[k]], float(rooms[k])) for k in cut_off]
    for k in (each for each in losers if each not in cut_off):
        own = [r for r in cells.layout.retrials if (r.axis, r.position[axis]) == (name, levels[k])]
        if awaited := [each for each in own if each.configuration not in cells.retried]:
            return Hearing(False, reprieves, awaited)
        gains = [_gain(cells, analysis, each, objective) for each in own]
        # A retrial may be cut off too, above all one at a lower learning rate.
        hopes = (_gain(cells, analysis, each, objective, trained_on=True) for each in own)
        if not _is_beaten_with(effect, k, rooms[k] + max(gains, default=0.0)):
            reprieves.append(Reprieve(values[levels[k]], max(gains), own[np.argmax(gains)].changes))
        elif not _is_beaten_with(effect, k, hope := max(hopes, default=0.0)):
            reprieves.append(Reprieve(values[levels[k]], hope))
        else:
            return Hearing(True, reprieves)
    return Hearing(False, reprieves)


def _of_equals(
    margin: float, by_trial: Floats, axis: int, rooms: Floats, values: list[Any]
) -> Hearing:
    ahead = rooms - rooms.min()
    effect = analyse(by_trial, margin).effects[axis] if ahead.max() > margin else None
    if effect is None or effect.verdict != "differs":
        return Hearing(True, [])
    rising = np.flatnonzero(ahead > margin).tolist()
    return Hearing(False, [Reprieve(values[k], float(rooms[k])) for k in rising])


def _is_beaten_with(effect: Effect, level: int, gain: float) -> bool:
    means = effect.means + max(gain, 0.0) * (np.arange(len(effect.means)) == level)
    return bool(replace(effect, means=means).is_beaten[level])


def _gain(
    cells: Cells,
    analysis: Analysis,
    retrial: Retrial,
    objective: Objective,
    trained_on: bool = False,
) -> float:
    """Of a retrial over its cell, where that is clear. `trained_on` adds its headroom."""
    trials, usual = scored([cells.retried[retrial.configuration]]), analysis.means[retrial.position]
    if not trials or np.isnan(usual):
        return 0.0
    gain = merit(trials[0], objective) + trained_on * headroom(trials[0], objective) - float(usual)
    error = (analysis.noise or 0.0) * math.sqrt(1 + 1 / cells.rounds)
    return gain if gain > CLEAR_GAIN * error else 0.0
