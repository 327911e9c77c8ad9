"""The mean of a figure over seeds, and how far other seeds could move it."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import special

ALPHA = 0.05

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Interval:
    estimate: float
    half_width: float

    @property
    def low(self) -> float:
        return self.estimate - self.half_width

    @property
    def high(self) -> float:
        return self.estimate + self.half_width


@dataclass(frozen=True)
class OverSeeds:
    mean: float | None
    sd: float | None  # None below two seeds
    n: int

    @property
    def half_width(self) -> float | None:
        """Of Student's 95% interval for the mean."""
        if self.sd is None:
            return None
        return float(t_quantile(1 - ALPHA / 2, self.n - 1) * self.sd / self.n**0.5)


def over_seeds(values: Iterable[float]) -> OverSeeds:
    array = np.fromiter(values, dtype=np.float64)
    return OverSeeds(
        mean=float(array.mean()) if len(array) else None,
        sd=float(array.std(ddof=1)) if len(array) > 1 else None,
        n=len(array),
    )


def t_quantile(probability: float, degrees: float) -> float:
    return float(special.stdtrit(degrees, probability))
