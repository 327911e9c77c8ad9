"""Intervals, and every critical value behind them. All analyses take theirs from here."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

ALPHA = 0.05
TOLERANCE = 1.1  # an interval's error rate may reach this times its nominal one
ROUNDING = 1e-12  # differences below this are floating-point error

USELESS_HALF_WIDTH = 0.025  # in AUC or Logloss, about the gap between a good and a plain model

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Interval:
    """An estimate ± a half width, cut off where the quantity's possible values end."""

    estimate: float
    half_width: float
    limits: tuple[float, float] = field(default=(-math.inf, math.inf), kw_only=True)

    def __neg__(self) -> Self:
        return replace(self, estimate=-self.estimate, limits=(-self.limits[1], -self.limits[0]))

    def within(self, floor: float, ceiling: float) -> Self:
        return replace(self, limits=(floor, ceiling))

    @property
    def is_too_wide(self) -> bool:
        """Whether it says nothing, so that the report gives words in place of its ends."""
        if self.limits[0] == 0:  # a score, whose interval also covers the test set's noise
            return self.half_width > 4 * USELESS_HALF_WIDTH
        return self.half_width > USELESS_HALF_WIDTH and self.low <= 0 <= self.high

    @property
    def low(self) -> float:
        return max(self.estimate - self.half_width, self.limits[0])

    @property
    def high(self) -> float:
        return min(self.estimate + self.half_width, self.limits[1])


@dataclass(frozen=True)
class OverSeeds:
    mean: float | None
    sd: float | None  # None below two seeds
    n: int

    def interval(self, floor: float, ceiling: float) -> Interval | None:
        """Student's 95% interval for the mean, if there are at least two seeds."""
        if self.mean is None or self.sd is None:
            return None
        half_width = critical(self.n - 1) * self.sd / self.n**0.5
        return Interval(self.mean, half_width, limits=(floor, ceiling))


def over_seeds(values: Iterable[float]) -> OverSeeds:
    array = np.fromiter(values, dtype=np.float64)
    return OverSeeds(
        mean=float(array.mean()) if len(array) else None,
        sd=float(array.std(ddof=1)) if len(array) > 1 else None,
        n=len(array),
    )


def look_level(look: int) -> float:
    """The level of the test after round `look`, such that all looks together stay within ALPHA.

    The first six levels add up to less than ALPHA, and later looks add little to the error, because
    they share most of their data. The levels don't depend on the number of looks planned, so a user
    may raise that number later.
    """
    return 0.4 * ALPHA / look


def critical(degrees: float = math.inf, tail: float = ALPHA / 2) -> float:
    """The standard errors that an estimate exceeds with the chance `tail`, by Student's t."""
    return float(criticals(degrees, tail))


def criticals(degrees: ArrayLike, tail: float) -> Floats:
    degrees = np.asarray(degrees, dtype=np.float64)
    quantiles = np.where(np.isinf(degrees), special.ndtri(tail), special.stdtrit(degrees, tail))
    return -np.asarray(quantiles)


def critical_of_sum(seeds_share: float, seed_degrees: int, row_degrees: int, tail: float) -> float:
    """For a variance of which `seeds_share` comes from a few seeds, and the rest from resamples."""
    of_rows, of_seeds = critical(row_degrees, tail), critical(seed_degrees, tail)
    return of_rows + (of_seeds - of_rows) * math.pow(seeds_share, _exponent(seed_degrees, tail))


@cache
def _exponent(degrees: int, tail: float) -> float:
    """The power of the seeds' share by which the critical value moves from the rows' to theirs.

    Welch's degrees of freedom miss up to 8% of the time with three seeds, and far more often than
    they should at a corrected level. This takes the narrowest interval that keeps its error rate
    whatever the true share is, by integrating over the distribution of the seeds' variance.
    """
    from scipy import optimize  # slow to import, and a trial's process has no use for it

    edges = special.expit(np.linspace(-20, 10, 600))  # fine in the tail, where the misses are
    weights = np.diff(edges)
    ratio = special.chdtri(degrees, 1 - edges[:-1] - weights / 2) / degrees
    true_share = special.expit(np.linspace(-4, 12, 50))[:, None]
    variance = true_share * ratio + 1 - true_share
    normal, student = critical(tail=tail), critical(degrees, tail)

    def excess(exponent: float) -> float:
        reach = normal + (student - normal) * (true_share * ratio / variance) ** exponent
        error_rates = special.ndtr(-reach * np.sqrt(variance)) @ weights
        return float(error_rates.max() - TOLERANCE * tail)

    # 2 is the limit for many seeds, where this agrees with Welch.
    return 2.0 if excess(2.0) <= 0 else float(optimize.brentq(excess, 0.1, 2.0, xtol=1e-3))


def ends_within_0_and_1(value: float, half_width: float) -> tuple[float, float]:
    """An interval taken on the logit scale, as for an AUC strictly between 0 and 1."""
    middle, step = special.logit(value), half_width / (value * (1 - value))
    return float(special.expit(middle - step)), float(special.expit(middle + step))


def ends_above_0(value: float, half_width: float) -> tuple[float, float]:
    """An interval taken on the log scale, as for a loss or a ratio."""
    factor = math.exp(half_width / value)
    return value / factor, value * factor


def ends_of_rate(rate: float, rows: float) -> tuple[float, float]:
    """Wilson's 95% interval for a rate among so many independent rows."""
    share = critical() ** 2 / rows
    middle = (rate + share / 2) / (1 + share)
    half_width = math.sqrt(share * rate * (1 - rate) + share**2 / 4) / (1 + share)
    return max(0.0, middle - half_width), min(1.0, middle + half_width)
