"""What an untried configuration may gain, by a Gaussian process over the scores so far."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import linalg, special

from reports.analysis.intervals import ROUNDING, Floats
from reports.analysis.ranking import is_number
from study.spec.space import Choice, Dimension, ModelSpace, Params, Range

# The priors are log-normal, and have these medians and spreads. A reach is the share of a range
# over which scores stay alike, and the noise is a share of the variance that the settings cause.
REACH, REACH_SPREAD = 0.45, 0.7
NOISE, NOISE_SPREAD = 0.05, 1.2
DRAWS, KEPT_DRAWS = 48, 4  # from the priors; the likeliest are kept, and weighted by likelihood
WORST = 1.5  # scores are clipped this many times as far below the median as the best lies above it


class Surrogate:
    """Higher scores are better, and a trial that can't win has minus infinity."""

    def __init__(self, space: ModelSpace, tried: Sequence[Params], scores: Sequence[float]) -> None:
        self._space, self._tried = space, tried
        targets = _standardised(np.array(scores))
        random = np.random.default_rng(0)
        reaches = REACH * random.lognormal(0, REACH_SPREAD, (DRAWS, len(space.searched)))
        noises = NOISE * random.lognormal(0, NOISE_SPREAD, (DRAWS, 1, 1))
        covariances = _matern(self._distances(tried, tried), reaches) + noises * np.eye(len(tried))
        roots = np.linalg.cholesky(covariances)
        solved = np.array([linalg.cho_solve((r, True), targets) for r in roots])  # draws × trials
        variances = np.maximum(solved @ targets / len(tried), ROUNDING)
        half_log_determinants = np.log(roots.diagonal(0, 1, 2)).sum(axis=1)
        likelihoods = -len(tried) * np.log(variances) / 2 - half_log_determinants
        kept = np.argsort(-likelihoods)[:KEPT_DRAWS]
        self._weights = special.softmax(likelihoods[kept])
        self._reaches, self._solved, self._variances = reaches[kept], solved[kept], variances[kept]
        self._precisions = np.linalg.inv(covariances[kept])

    def gains(self, candidates: Sequence[Params], running: Sequence[Params]) -> Floats:
        """The expected gain over the best configuration so far, in units of the scores' spread.
        It is less near a running trial, which will soon tell much the same."""
        means, spreads = self._predict(candidates)
        lead = (means - self._predict(self._tried)[0].max()) / spreads
        density = np.exp(-(lead**2) / 2) / math.sqrt(2 * math.pi)
        overlaps = _matern(self._distances(candidates, running), self._reaches[:1])[0]
        return np.asarray(spreads * (lead * special.ndtr(lead) + density) * (1 - overlaps).prod(1))

    def _predict(self, candidates: Sequence[Params]) -> tuple[Floats, Floats]:
        near = _matern(self._distances(candidates, self._tried), self._reaches)
        means = (near @ self._solved[..., None])[..., 0]  # draws × candidates
        unknown = np.maximum(1 - (near @ self._precisions * near).sum(axis=2), ROUNDING)
        mean = self._weights @ means
        variance = self._weights @ (self._variances[:, None] * unknown + (means - mean) ** 2)
        return mean, np.sqrt(variance)

    def _distances(self, first: Sequence[Params], second: Sequence[Params]) -> Floats:
        """Squared, as first × second × parameters. Choices without an order are equally apart."""
        parts = []
        for name, dimension in self._space.searched.items():
            one, other = (_places(dimension, [p[name] for p in each]) for each in (first, second))
            gaps = one[:, None] - other
            parts.append(gaps**2 if _is_ordered(dimension) else (gaps != 0) / 2)
        return np.stack(parts, axis=2)


def _is_ordered(dimension: Dimension) -> bool:
    return isinstance(dimension, Range) or all(map(is_number, dimension.values))


def _places(dimension: Dimension, values: list[float]) -> Floats:
    """From 0 to 1 along a range or a list."""
    if isinstance(dimension, Choice):
        order = sorted(dimension.values) if _is_ordered(dimension) else dimension.values
        return np.array([order.index(value) / (len(order) - 1) for value in values])
    numbers = np.array([dimension.low, dimension.high, *values], dtype=np.float64)
    low, high, *scaled = np.log(numbers) if dimension.log else numbers
    return np.asarray((np.array(scaled) - low) / (high - low))


def _matern(distances: Floats, reaches: Floats) -> Floats:
    """The correlations, as draws × first × second."""
    apart = np.sqrt(5 * np.moveaxis(distances @ reaches.T**-2.0, 2, 0))
    return np.asarray((1 + apart + apart**2 / 3) * np.exp(-apart))


def _standardised(scores: Floats) -> Floats:
    """A few ruined trials would otherwise flatten the differences among the good ones."""
    finite = scores[np.isfinite(scores)]
    middle = np.median(finite)
    clipped = np.maximum(scores, middle - WORST * np.ptp([middle, finite.max()]) - 1e-9)
    return np.asarray((clipped - clipped.mean()) / (clipped.std() + ROUNDING))
