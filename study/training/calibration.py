"""Corrections that turn a model's logits into the log odds of the full log."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from data.dataset import Split
from reports.analysis import metrics
from reports.analysis.bootstrap import resampling_units
from reports.records import Correction

Logits = NDArray[np.floating[Any]]
Floats = NDArray[np.float64]

# The prior standard deviations. They only matter where validation has few positives.
SLOPE_SPREAD = 0.5
INTERCEPT_SPREAD = 10.0
LOWEST_SLOPE = 0.001  # above 0, so that a correction never changes the order of the rows


def corrected(logits: Logits, correction: Correction | None) -> Logits:
    if correction is None:
        return logits
    return correction.slope * logits.astype(np.float64) + correction.intercept


def sampling_correction(split: Split) -> Correction | None:
    """Keeping a share of the negatives divides every row's odds by that share."""
    return Correction(intercept=math.log(split.negative_rate)) if split.negative_rate < 1 else None


def calibrate(logits: Logits, validation: Split) -> Correction:
    """Platt's scaling: a logistic regression of the labels on the logits."""
    weights = unit_weights(validation)
    [slope], intercept = fit_logistic(
        logits[:, None], validation.labels, weights, SLOPE_SPREAD, LOWEST_SLOPE
    )
    predicted = metrics.probabilities(slope * logits.astype(np.float64) + intercept)
    units = resampling_units(validation.groups, len(validation), validation.requests)
    misses = np.bincount(units, weights * (validation.labels - predicted))
    error = float(np.linalg.norm(misses) / (weights @ validation.labels))
    return Correction(slope=slope, intercept=intercept, is_fitted=True, rate_ratio_error=error)


def unit_weights(split: Split) -> Floats:
    """The rows' weights in the full log, scaled so that a positive has a mean weight of 1. The
    positives hold most of the evidence, so a prior then counts the same whatever the unit."""
    if (weights := split.figure_weights) is None:
        return np.ones(len(split))
    scaled: Floats = weights / weights[np.asarray(split.labels) > 0].mean(dtype=np.float64)
    return scaled


def fit_logistic(
    logits: Logits, labels: NDArray[np.uint8], weights: Floats, spread: float, lowest: float
) -> tuple[list[float], float]:
    """The coefficients of rows × models of logits, and the intercept.

    Each coefficient is at least `lowest`, and has a normal prior around the plain mean's.
    """
    from scipy.optimize import minimize  # slow to import, and most trials don't calibrate

    count, total = logits.shape[1], weights.sum()
    centre = weights @ logits / total
    inputs = np.column_stack([logits - centre, np.ones(len(logits))])
    prior = np.r_[np.full(count, 1 / count), centre.mean()]
    precision = np.r_[np.full(count, spread), INTERCEPT_SPREAD] ** -2.0

    def loss_and_gradient(values: Floats) -> tuple[float, Floats]:
        odds, pull = inputs @ values, precision * (values - prior)
        loss = weights @ metrics.row_losses(labels, odds) + pull @ (values - prior) / 2
        gradient = (weights * (metrics.probabilities(odds) - labels)) @ inputs + pull
        return loss / total, gradient / total

    bounds = [(lowest, None)] * count + [(None, None)]
    precise = {"ftol": 1e-15, "gtol": 1e-10}
    *slopes, at_centre = minimize(
        loss_and_gradient, prior, jac=True, bounds=bounds, options=precise
    ).x.tolist()
    return slopes, at_centre - float(centre @ slopes)
