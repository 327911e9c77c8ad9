"""The noise in a grid's scores, from the seeds and from the validation rows.

The seeds' noise is whatever the axes don't explain, so one round is enough to measure it. That
includes part of what other validation rows would change. The rest is found by resampling the rows:
the same estimate is taken of the replicates, and what it misses of their variance is added.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import linalg
from scipy.spatial.distance import cdist

from reports.analysis.intervals import ROUNDING, Floats, critical, criticals

EXCESS_WEIGHT = 1.25  # set by simulation, since a few trials often understate a noisy row
MOST_LACK_OF_FIT = 3  # an interaction counts as noise up to this many within-cell variances


@dataclass(frozen=True)
class GapNoise:
    """The variance of the gap between each pair of some means."""

    pooled: Floats  # from the seeds of all cells
    pooled_degrees: float
    own: Floats  # from the seeds of the pair's own cells
    own_degrees: Floats
    rows: Floats  # from the validation rows; no number of seeds would remove it
    row_degrees: float
    # The part of `pooled` that the rows cause, as they move each trial in its own way. Resamples
    # measure it well however few the trials are, and more seeds or more rows both reduce it.
    floor: Floats
    cells: int

    def half_widths(self, tail: float, pairs: int = 1) -> Floats:
        """One-sided, and corrected for so many `pairs`."""
        return np.hypot(self.from_seeds(tail, pairs), self.from_rows(tail, pairs))

    def from_seeds(self, tail: float, pairs: int = 1) -> Floats:
        """Where a pair's own variance exceeds the pooled one, the excess counts too, with the
        larger critical value that its few degrees of freedom call for."""
        pooled_t = critical(self.pooled_degrees, tail / pairs)
        own_t = np.maximum(criticals(self.own_degrees, tail), pooled_t)
        excess = EXCESS_WEIGHT * np.maximum(self.own - self.pooled, 0.0)
        return np.asarray(np.sqrt(pooled_t**2 * self.pooled + own_t**2 * excess))

    def from_rows(self, tail: float, pairs: int = 1) -> Floats:
        return critical(self.row_degrees, tail / pairs) * np.sqrt(self.rows)

    def from_own_seeds(self, tail: float) -> Floats:
        return criticals(self.own_degrees, tail) * np.sqrt(self.own)

    def after(self, rounds: int, total: int) -> Self:
        """What is likely after `total` rounds, if this is the noise after `rounds`."""
        degrees, share = self.pooled_degrees + self.cells * (total - rounds), rounds / total
        return replace(
            self,
            pooled=share * np.maximum(self.pooled, self.floor),
            pooled_degrees=degrees,
            own=share * self.own,
            own_degrees=self.own_degrees * degrees / self.pooled_degrees,
            floor=share * self.floor,
        )


class Noise:
    """`scores` is cells × rounds, NaN for a lost trial, and `replicates` adds an axis of resamples.
    `design` is cells × terms, and spans what the axes can explain."""

    def __init__(self, scores: Floats, design: Floats, replicates: Floats | None = None) -> None:
        self._counts, self._basis = (~np.isnan(scores)).sum(axis=1), linalg.orth(design)
        lack_degrees = 1 - (self._basis**2).sum(axis=1)
        self._degrees = lack_degrees + self._counts - 1
        self._free = round(float(lack_degrees.sum()))
        self.repeats = int((self._counts - 1).sum())  # the degrees of freedom within cells
        self.degrees = self._free + self.repeats

        lack, within = self._sums_of_squares(scores[..., None])
        share = 1.0
        if self.repeats >= len(scores) / 2:
            most = MOST_LACK_OF_FIT * self._free * within.sum() / self.repeats
            share = min(1.0, most / max(lack.sum(), ROUNDING**2))
        self._squares = share * lack + within
        self.sd = math.sqrt(self._squares.sum() / max(self.degrees, 1))  # of one trial

        # How each trial's score moves from resample to resample. Without replicates, it stays.
        moves = scores[..., None] * 0
        if replicates is not None:
            moves = replicates - replicates.mean(axis=2, keepdims=True)
        self._cell_moves = np.nanmean(moves, axis=1)  # cells × resamples
        row_lack, row_within = self._sums_of_squares(moves)
        self._row_squares = share * row_lack + row_within

        per_mean = np.mean(1 / self._counts) / max(self.repeats, 1)
        of_rows = (row_lack / self._counts).sum() / max(self._free, 1) - per_mean * row_within.sum()
        # The variance of a cell's mean around its true value, which needs repeats.
        self.cell_variance = float(per_mean * within.sum() + max(of_rows, 0.0))

    def of_gaps(self, weights: Floats) -> GapNoise:
        """For the means that `weights`, means × cells, takes of the cells."""

        def of_pairs(by_cell: Floats, power: int = 2) -> Floats:
            return np.asarray(cdist(weights, weights, "minkowski", p=power, w=by_cell) ** power)

        def pooled_and_own(squares: Floats) -> tuple[Floats, Floats]:
            pooled = squares.sum() / self.degrees
            own = np.where(self._degrees > 1e-6, squares / np.maximum(self._degrees, 1e-6), pooled)
            return pooled * of_pairs(1 / self._counts), of_pairs(own / self._counts)

        pooled, own = pooled_and_own(self._squares)
        # Satterthwaite's degrees of freedom, on variances steadied by the pooled one.
        parts = (self._squares + 2 * self.sd**2) / (self._degrees + 2) / self._counts
        spread = of_pairs(parts**2 / np.maximum(self._degrees, 0.5), power=4)
        own_degrees = np.maximum(of_pairs(parts) ** 2 / np.maximum(spread, ROUNDING**4), 1.0)

        moves, resamples = weights @ self._cell_moves, self._cell_moves.shape[1]
        floor, own_floor = pooled_and_own(self._row_squares)
        counted = np.maximum(floor, own_floor)
        rows = np.maximum(cdist(moves, moves, "sqeuclidean") / resamples - counted, 0.0)
        row_degrees, cells = max(resamples - 1, 1), len(self._counts)
        return GapNoise(pooled, self.degrees, own, own_degrees, rows, row_degrees, floor, cells)

    def _sums_of_squares(self, draws: Floats) -> tuple[Floats, Floats]:
        """Each cell's lack of fit and spread within, as means over the last axis of `draws`."""
        means = np.nanmean(draws, axis=1)
        lack = (means - self._basis @ (self._basis.T @ means)) ** 2
        within = np.nansum((draws - means[:, None]) ** 2, axis=1)
        return self._counts * lack.mean(axis=1), within.mean(axis=1)
