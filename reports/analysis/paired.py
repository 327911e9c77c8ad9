"""Intervals for test figures that cover both other seeds and another test set.

A test score varies with the seed, with the test set, and with their interaction. The variance
between seeds includes the interaction, and so does one seed's bootstrap variance, so their sum
would count it twice. The covariance of different seeds' replicates is the test set's part alone.
"""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import special

from reports.analysis.intervals import ALPHA, ROUNDING, Floats, Interval, critical, critical_of_sum
from reports.records import Evaluation, Objective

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
    parts = _of_mean(runs, _variance(runs), len(runs) - 1)
    return _estimate(_mean(runs), len(runs), parts, units, ALPHA)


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
            parts = _of_mean(gaps, *(noise.of_pair(i, j) if gaps[1:] else (0.0, 0)))
            found[i, j] = _estimate(_mean(gaps), len(gaps), parts, units, ALPHA / len(pairs))
    return found


def unmatched_differences(
    contenders: Sequence[Sequence[Bootstrapped]], units: int | None = None
) -> dict[tuple[int, int], Estimate]:
    """As `differences`, for contenders with seeds of their own, each with its own noise.

    The degrees of freedom are those of the one with fewer seeds. Welch's would miss too often.
    """
    pairs, found = list(itertools.combinations(range(len(contenders)), 2)), {}
    for i, j in pairs:
        sides = contenders[i], contenders[j]
        seeds = min(map(len, sides))
        one, other = (np.mean([run.replicates for run in runs], axis=0) for runs in sides)
        test_variance, seed_variance = float(np.var(one - other, ddof=1)), 0.0
        for runs, mean in zip(sides, (one, other), strict=True) if seeds > 1 else ():
            seed_variance += _variance(runs) / len(runs)
            shared = shared_variance([run.replicates for run in runs])
            test_variance -= float(np.var(mean, ddof=1)) - shared
        gap = _mean(sides[0]) - _mean(sides[1])
        parts = _Variances(seed_variance, seeds - 1, max(0.0, test_variance), len(one))
        found[i, j] = _estimate(gap, seeds, parts, units, ALPHA / len(pairs))
    return found


def shared_variance(replicates: Sequence[Floats]) -> float:
    """The variance over resamples that several seeds have in common. Of one seed, all of it."""
    covariance = np.atleast_2d(np.cov(replicates))
    shared = covariance[~np.eye(len(replicates), dtype=bool)] if replicates[1:] else covariance
    return max(0.0, float(shared.mean()))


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
        return {whole[i] for i in steady}, *_pooled_variance(scores[steady])


def _pooled_variance(scores: Floats) -> tuple[float, int]:
    """Of the difference between two of contenders × seeds, without what a seed does to all alike.

    The degrees of freedom are Satterthwaite's: fewer where a few contenders make most of it.
    """
    contenders, seeds = scores.shape
    variances = (scores - scores.mean(axis=0)).var(axis=1, ddof=1)
    evenness = 1.0
    if variances.sum() >= ROUNDING**2:
        evenness = float(variances.mean() ** 2 / (variances**2).mean())
    degrees = max(seeds - 1, round(evenness * (contenders - 1) * (seeds - 1)))
    return float(2 * variances.sum() / (contenders - 1)), degrees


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


class _Variances(NamedTuple):
    """Of an estimate."""

    seeds: float
    seed_degrees: int
    test: float
    replicates: int


def _mean(runs: Sequence[Bootstrapped]) -> float:
    return float(np.mean([run.value for run in runs]))


def _variance(runs: Sequence[Bootstrapped]) -> float:
    return float(np.var([run.value for run in runs], ddof=1)) if runs[1:] else 0.0


def _of_mean(runs: Sequence[Bootstrapped], between_seeds: float, degrees: int) -> _Variances:
    of_test = shared_variance([run.replicates for run in runs])
    return _Variances(between_seeds / len(runs), degrees, of_test, len(runs[0].replicates))


def _estimate(
    value: float, seeds: int, parts: _Variances, units: int | None, alpha: float
) -> Estimate:
    # The bootstrap's variance is a plug-in one, too small by this factor where units are few.
    of_test = parts.test * (units / (units - 1) if units else 1)
    test_degrees = min(units or parts.replicates, parts.replicates) - 1
    variance, reach = parts.seeds + of_test, critical(test_degrees, alpha / 2)
    test_half_width = reach * of_test**0.5
    if parts.seeds:
        reach = critical_of_sum(parts.seeds / variance, parts.seed_degrees, test_degrees, alpha / 2)
    return Estimate(
        estimate=value,
        half_width=reach * variance**0.5,
        seeds=seeds,
        seed_error=parts.seeds**0.5 if seeds > 1 else None,
        test_error=of_test**0.5,
        test_half_width=test_half_width,
    )
