"""Compare cells that were all trained on the same seeds: a randomised complete block design.

`scores` is cells × seeds, with at least two of each. Every method here allows for cells that are
unequally noisy, or correlated: cells that share a seed share much of their initial weights.
"""

import itertools
from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, special, stats

from reports.analysis.intervals import ALPHA, ROUNDING, Floats, t_quantile

Verdict = Literal["differs", "equivalent", "inconclusive"]

SEED_COUNTS = (3, 4, 5, 6, 8, 10, 12, 15, 20, 25, 30, 40, 50, 75, 100, 150, 200)
FORECASTS, MOST_UNSETTLED = 200, 40


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    p_value: float  # for "all cells are alike"
    difference: float  # between the highest and the lowest mean
    largest_difference: float  # a 95% upper bound on the true difference of any two cells
    noise: float  # a cell's standard deviation between seeds, less what all cells share


def judge(scores: Floats, margin: float, alpha: float = ALPHA) -> Judgement:
    p_value = p_all_alike(scores)
    difference = float(np.ptp(scores.mean(axis=1)))
    bound = largest_difference(scores, alpha)
    verdict: Verdict = "inconclusive"
    if bound < margin:
        verdict = "equivalent"
    elif p_value < alpha and difference > margin:
        verdict = "differs"
    return Judgement(verdict, p_value, difference, bound, noise(scores))


def noise(scores: Floats) -> float:
    return float(np.sqrt(pair_variances(scores).sum() / (2 * len(scores) * (len(scores) - 1))))


def noise_degrees(scores: Floats) -> int:
    """Satterthwaite's degrees of freedom for `noise`: fewer where a few cells make most of it."""
    cells, seeds = len(scores), len(scores[0])
    variances = (scores - scores.mean(axis=0)).var(axis=1)
    if variances.sum() < ROUNDING**2:
        return (cells - 1) * (seeds - 1)
    evenness = variances.mean() ** 2 / (variances**2).mean()
    return max(seeds - 1, round(float(evenness) * (cells - 1) * (seeds - 1)))


def p_all_alike(scores: Floats) -> float:
    """The F test that all cells have the same mean, guarded against one very noisy cell.

    A few seeds often fail to reveal such a cell, and its mean then passes for a real difference.
    So the difference must also hold without the most extreme cell, or on that cell's own noise.
    """
    p_value = _p_no_contrast(_helmert(len(scores)) @ scores)
    if len(scores) < 3:
        return p_value
    means = scores.mean(axis=1)
    extreme = int(np.abs(means - means.mean()).argmax())
    rest = np.delete(scores, extreme, axis=0)
    without = _p_no_contrast(_helmert(len(rest)) @ rest)
    alone = _p_no_contrast((scores[extreme] - rest.mean(axis=0))[None])
    return max(p_value, min(without, 2 * alone))


def p_no_interaction(scores: Floats) -> float:
    """Whether one axis's effect depends on the other; `scores` is rows × columns × seeds."""
    rows, columns, seeds = scores.shape
    contrasts = np.kron(_helmert(rows), _helmert(columns))
    return _p_no_contrast(contrasts @ scores.reshape(-1, seeds))


def largest_difference(scores: Floats, alpha: float = ALPHA) -> float:
    """The highest of every pair's one-sided paired t bounds.

    It needs no correction for their number: to be too low, it must be too low for the one pair
    that is truly furthest apart (the intersection-union principle).
    """
    means, seeds = scores.mean(axis=1), scores.shape[1]
    slack = t_quantile(1 - alpha, seeds - 1) * np.sqrt(pair_variances(scores) / seeds)
    return float((means[:, None] - means + slack).max())


def simultaneous_half_widths(scores: Floats) -> Floats:
    """Tukey's 95% half widths for all differences at once, cells × cells.

    A pair that is noisier than the pooled figure is given its own variance.
    """
    cells, seeds = scores.shape
    variances = np.maximum(pair_variances(scores) / 2, noise(scores) ** 2)
    half_widths: Floats = _tukey(cells, noise_degrees(scores)) * np.sqrt(variances / seeds)
    return half_widths


def tied_with_best(scores: Floats) -> NDArray[np.bool_]:
    """The cells that can't be told from the one with the highest mean."""
    means = scores.mean(axis=1)
    best = int(means.argmax())
    tied: NDArray[np.bool_] = (
        means[best] - means <= simultaneous_half_widths(scores)[best] + ROUNDING
    )
    return tied


def seeds_to_settle(scores: Floats, margin: float) -> int | None:
    """The seeds in all that give an 80% chance of a verdict; None if the most tried don't.

    Each forecast draws true means that fit the data, and continues the grid with new seeds.
    """
    cells, seeds = scores.shape
    random = np.random.default_rng(0)
    sd, means = noise(scores), scores.mean(axis=1)
    # Noise alone spreads the means out. Taking them at face value would promise a difference.
    signal = max(0.0, 1 - sd**2 / seeds / max(float(means.var(ddof=1)), ROUNDING**2))
    doubt = sd * np.sqrt(signal / seeds) * random.standard_normal((FORECASTS, cells, 1))
    truths = signal * (means - means.mean())[:, None] + doubt
    grids = np.broadcast_to(scores, (FORECASTS, cells, seeds))
    for total in (count for count in SEED_COUNTS if count > seeds):
        fresh = sd * random.standard_normal((FORECASTS, cells, total - grids.shape[2]))
        grids = np.concatenate([grids, truths + fresh], axis=2)
        unsettled = (grid for grid in grids if judge(grid, margin).verdict == "inconclusive")
        if next(itertools.islice(unsettled, MOST_UNSETTLED, None), None) is None:
            return total
    return None


def _p_no_contrast(contrasts: Floats) -> float:
    """The repeated-measures F test that orthonormal contrasts × seeds have mean zero.

    Its degrees of freedom lie halfway between Huynh and Feldt's, which give up to 10% false alarms
    when a row's cells share their noise, and Greenhouse and Geisser's, which miss half of the real
    differences. Two seeds are too few to estimate either, and get the plain test.
    """
    count, seeds = contrasts.shape
    means = contrasts.mean(axis=1)
    residuals = contrasts - means[:, None]
    effect, error = seeds * float(means @ means), float((residuals**2).sum())
    if effect < ROUNDING**2:
        return 1.0
    if error < ROUNDING**2:
        return 0.0
    degrees = float(count)
    if seeds > 2:
        cautious = error**2 / float(((residuals @ residuals.T) ** 2).sum())
        unbiased = (seeds * cautious - 2) / max(seeds - 1 - cautious, ROUNDING)
        degrees = (cautious + min(degrees, unbiased)) / 2
    return float(special.fdtrc(degrees, degrees * (seeds - 1), effect / error * (seeds - 1)))


def pair_variances(scores: Floats) -> Floats:
    """The variance over seeds of each pair's difference."""
    covariance = np.cov(scores - scores.mean(axis=0))
    own = np.diag(covariance)
    variances: Floats = np.maximum(own[:, None] + own - 2 * covariance, 0.0)
    return variances


@cache
def _helmert(count: int) -> Floats:
    contrasts: Floats = linalg.helmert(count)
    return contrasts


@cache
def _tukey(cells: int, degrees: int) -> float:
    return float(stats.studentized_range.ppf(1 - ALPHA, cells, degrees))
