"""Whether predicted probabilities can be taken at face value."""

from dataclasses import dataclass

import numpy as np

from reports.findings.finalists import Finalist
from reports.inputs import RateBin


@dataclass(frozen=True)
class Calibration:
    """Means over seeds."""

    predicted_over_observed: float
    error: float  # expected calibration error
    chance_error: float  # what a perfectly calibrated model would show on as many rows


def calibration(finalist: Finalist) -> Calibration | None:
    seeds = [_figures(t.calibration) for t in finalist.evaluations.values() if t.calibration]
    return Calibration(*np.mean(seeds, axis=0).tolist()) if seeds else None


def _figures(bins: list[RateBin]) -> tuple[float, float, float]:
    rows, predicted, observed = np.array([(b.rows, b.predicted, b.observed) for b in bins]).T
    by_chance = np.sqrt(2 / np.pi * predicted * (1 - predicted) / rows)  # a normal's mean |error|
    return (
        float(rows @ predicted / (rows @ observed)),
        float(np.average(np.abs(predicted - observed), weights=rows)),
        float(np.average(by_chance, weights=rows)),
    )
