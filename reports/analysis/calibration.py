"""How well predicted probabilities match the observed rates on the test split."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from reports.analysis.intervals import Floats, critical
from reports.records import Correction, Evaluation

FALSE_ALARMS = 0.01  # the share of models with the right rate that are said to be off


@dataclass(frozen=True)
class Calibration:
    """Means over seeds."""

    predicted_over_observed: float
    error: float  # expected calibration error
    chance_error: float  # the mean error of a perfectly calibrated model on as many rows


@dataclass(frozen=True)
class Rate:
    """One model's mean prediction over the observed rate."""

    ratio: float
    chance: float  # how far chance may move the ratio's logarithm from zero
    is_calibrated: bool

    @property
    def is_off(self) -> bool:
        return not math.exp(-self.chance) <= self.ratio <= math.exp(self.chance)


def calibration(tests: Iterable[Evaluation]) -> Calibration | None:
    seeds = []
    for weight, rows, predicted, observed in (_bins(test) for test in tests if test.calibration):
        by_chance = np.sqrt(2 / np.pi * predicted * (1 - predicted) / rows)
        errors = (np.average(e, weights=weight) for e in (abs(predicted - observed), by_chance))
        seeds.append((weight @ predicted / (weight @ observed), *errors))
    return Calibration(*np.mean(seeds, axis=0).tolist()) if seeds else None


def rate(test: Evaluation, correction: Correction | None) -> Rate | None:
    ratio, error = test.rate_ratio, test.rate_ratio_error
    if ratio is None or error is None:  # older records have only their bins
        if not test.calibration:
            return None
        _, rows, predicted, observed = _bins(test)
        ratio = float(rows @ predicted / (rows @ observed))
        error = float(np.sqrt(rows @ (observed * (1 - observed))) / (rows @ observed))
    of_fit = correction.rate_ratio_error if correction else 0.0
    chance = critical(tail=FALSE_ALARMS / 2) * math.hypot(error, of_fit)
    return Rate(ratio, chance, is_calibrated=of_fit > 0)


def _bins(test: Evaluation) -> Floats:
    """Weights, effective rows, predicted rates and observed rates."""
    bins = [
        (each.weight or each.rows, each.effective_rows or each.rows, each.predicted, each.observed)
        for each in test.calibration
    ]
    return np.array(bins, dtype=np.float64).T
