"""The mean of a figure over seeds, and how far other seeds could move it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import special

ALPHA = 0.05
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
        half_width = t_quantile(1 - ALPHA / 2, self.n - 1) * self.sd / self.n**0.5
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


def t_quantile(probability: float, degrees: float) -> float:
    return float(special.stdtrit(degrees, probability))
