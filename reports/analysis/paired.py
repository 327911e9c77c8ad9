"""Intervals for test figures that cover both other seeds and another test set.

A test score varies with the seed, with the test set, and with their interaction. The variance
between seeds includes the interaction, and so does one seed's bootstrap variance, so their sum
would count it twice. The covariance of different seeds' replicates is the test set's part alone.
"""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy import optimize, special, stats

from reports.analysis import blocks
from reports.analysis.intervals import ALPHA, Floats, Interval, t_quantile
from reports.records import Evaluation, Objective

TOLERANCE = 1.1  # an interval's error rate may reach this times its nominal one
ERRATIC_LEVEL = 0.01


@dataclass(frozen=True)
class Bootstrapped:
    """One seed's test figure, and its replicates on resamples that all trials share."""

    value: float
    replicates: Floats

    def __sub__(self, other: "Bootstrapped") -> "Bootstrapped":
        return Bootstrapped(self.value - other.value, self.replicates - other.replicates)


Runs = Mapping[int, Bootstrapped]  # by seed


@dataclass(frozen=True)
class Estimate(Interval):
    seeds: int
    seed_error: float | None  # standard errors; one seed has none, and its interval lacks it
    test_error: float
    test_half_width: float  # the part that no number of seeds would remove

    @property
    def is_too_wide(self) -> bool:
        """A small test split gives wide intervals, and they say just how far it can be trusted."""
        return super().is_too_wide and self.half_width > 2 * self.test_half_width


def bootstrapped(test: Evaluation, metric: Objective) -> Bootstrapped:
    figure = "group_auc" if metric == "gauc" else metric
    return Bootstrapped(getattr(test, figure), np.array(getattr(test, f"{figure}_replicates")))


def estimate(runs: Sequence[Bootstrapped], units: int | None = None) -> Estimate:
    """The 95% interval of a mean over seeds. `units` is how many rows or groups were resampled."""
    variance = float(np.var([run.value for run in runs], ddof=1)) if runs[1:] else 0.0
    return _estimate(runs, units, ALPHA, variance, degrees=len(runs) - 1)


def differences(
    contenders: Sequence[Runs], units: int | None = None, first: int | None = None
) -> dict[tuple[int, int], Estimate]:
    """Contender i minus contender j on their shared seeds: for all i < j, or else for `first`
    against each other one. The intervals hold together with 95% confidence (Bonferroni)."""
    pairs = list(itertools.combinations(range(len(contenders)), 2))
    if first is not None:
        pairs = [(first, j) for j in range(len(contenders)) if j != first]
    noise = SeedNoise([{seed: run.value for seed, run in runs.items()} for runs in contenders])
    found = {}
    for i, j in pairs:
        one, other = contenders[i], contenders[j]
        gaps = [one[seed] - other[seed] for seed in sorted(one.keys() & other.keys())]
        if gaps:
            variance, degrees = noise.of_pair(i, j) if gaps[1:] else (0.0, 0)
            found[i, j] = _estimate(gaps, units, ALPHA / len(pairs), variance, degrees)
    return found


def unmatched_differences(
    contenders: Sequence[Sequence[Bootstrapped]], units: int | None = None
) -> dict[tuple[int, int], Estimate]:
    """As `differences`, for contenders with seeds of their own, which pair in their order.

    The estimate uses all seeds. Those without a partner only steady it, so the width still holds.
    """
    means = [float(np.mean([run.value for run in runs])) for runs in contenders]
    found = differences([dict(enumerate(runs)) for runs in contenders], units)
    return {(i, j): replace(gap, estimate=means[i] - means[j]) for (i, j), gap in found.items()}


class SeedNoise:
    """The variance between seeds of the difference between two contenders.

    A few seeds say little about one pair's noise. So all contenders that ran the pair's seeds pool
    their noise, and the pair keeps its own if that is larger. An erratic contender stays out of the
    pool, or it would widen every other pair's interval.
    """

    def __init__(self, scores_by_seed: Sequence[Mapping[int, float]]) -> None:
        self._scores = scores_by_seed
        self._pool = cache(self._pooled)

    def of_pair(self, i: int, j: int) -> tuple[float, int]:
        """The variance and its degrees of freedom. The two must share at least two seeds."""
        one, other = self._scores[i], self._scores[j]
        seeds = tuple(sorted(one.keys() & other.keys()))
        own = float(np.var([one[seed] - other[seed] for seed in seeds], ddof=1))
        members, pooled, degrees = self._pool(seeds)
        return (max(own, pooled), degrees) if {i, j} <= members else (own, len(seeds) - 1)

    def _pooled(self, seeds: tuple[int, ...]) -> tuple[set[int], float, int]:
        whole = [i for i, own in enumerate(self._scores) if own.keys() >= set(seeds)]
        scores = np.array([[self._scores[i][seed] for seed in seeds] for i in whole])
        steady = _steady(scores)
        variance, degrees = (
            2 * blocks.noise(scores[steady]) ** 2,
            blocks.noise_degrees(scores[steady]),
        )
        return {whole[i] for i in steady}, variance, degrees


def _steady(scores: Floats) -> list[int]:
    """The rows of contenders × seeds, up to the first that is far noisier than all quieter ones.

    This is Cochran's test, applied upwards from the middle so that erratic rows can't mask each
    other.
    """
    contenders, seeds = scores.shape
    variances = scores.var(axis=1)
    order: list[int] = np.argsort(variances).tolist()
    for kept in range(max(2, contenders // 2), contenders):
        limit = special.fdtri(seeds - 1, kept * (seeds - 1), 1 - ERRATIC_LEVEL / contenders)
        if variances[order[kept]] > limit * variances[order[:kept]].mean():
            return order[:kept]
    return order


def _estimate(
    runs: Sequence[Bootstrapped],
    units: int | None,
    alpha: float,
    variance_between_seeds: float,
    degrees: int,
) -> Estimate:
    values, seeds = np.array([run.value for run in runs]), len(runs)
    covariance = np.atleast_2d(np.cov([run.replicates for run in runs]))
    shared = covariance[~np.eye(seeds, dtype=bool)] if seeds > 1 else covariance
    # The bootstrap's variance is a plug-in one, too small by this factor where units are few.
    test_variance = max(0.0, float(shared.mean())) * (units / (units - 1) if units else 1)
    replicates = len(runs[0].replicates)
    test_critical = t_quantile(1 - alpha / 2, min(units or replicates, replicates) - 1)

    seed_error, variance, critical = None, test_variance, test_critical
    if seeds > 1:
        seed_variance = variance_between_seeds / seeds
        seed_error, variance = seed_variance**0.5, seed_variance + test_variance
        share = seed_variance / variance if variance else 0.0
        seed_critical = t_quantile(1 - alpha / 2, degrees)
        critical += (seed_critical - test_critical) * share ** _exponent(degrees, alpha)
    return Estimate(
        estimate=float(values.mean()),
        half_width=critical * variance**0.5,
        seeds=seeds,
        seed_error=seed_error,
        test_error=test_variance**0.5,
        test_half_width=test_critical * test_variance**0.5,
    )


@cache
def _exponent(degrees: int, alpha: float) -> float:
    """The power of the seeds' share of the variance by which the critical value moves from the test
    set's t quantile to the seeds'.

    Welch's degrees of freedom miss up to 8% of the time with three seeds, and far more often than
    they should at a corrected level. This takes the narrowest interval that keeps its error rate
    whatever the true share is, by integrating over the distribution of the seeds' variance.
    """
    edges = special.expit(np.linspace(-20, 10, 600))  # fine in the tail, where the misses are
    weights = np.diff(edges)
    ratio = stats.chi2.ppf(edges[:-1] + weights / 2, degrees) / degrees
    true_share = special.expit(np.linspace(-4, 12, 50))[:, None]
    variance = true_share * ratio + 1 - true_share
    normal, student = special.ndtri(1 - alpha / 2), t_quantile(1 - alpha / 2, degrees)

    def excess(exponent: float) -> float:
        critical = normal + (student - normal) * (true_share * ratio / variance) ** exponent
        error_rates = 2 * special.ndtr(-critical * np.sqrt(variance)) @ weights
        return float(error_rates.max() - TOLERANCE * alpha)

    # 2 is the limit for many seeds, where this agrees with Welch.
    return 2.0 if excess(2.0) <= 0 else float(optimize.brentq(excess, 0.1, 2.0, xtol=1e-3))
