"""Judges each axis of a grid, averaged over the other axis.

`scores` is rows × columns × rounds. Higher is better, and NaN marks a trial without a score.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import optimize

from reports.analysis.grid.departures import Position, additive, departures, ruined_trials
from reports.analysis.grid.noise import GapNoise, Noise
from reports.analysis.intervals import Floats, critical, look_level

Verdict = Literal["differs", "equivalent", "inconclusive"]

FORECAST_ROUNDS = (2, 3, 4, 5, 6, 8, 10, 12, 15, 20, 25, 30, 40, 50, 75, 100, 150, 200)
LEAST_P_VALUE = 1e-12
FEWEST_DEGREES = 2  # with one, an interval is 16 standard errors wide and says nothing
ERRORS_IN_MARGIN = 4  # alike values are usually shown to be so once this many fit into the margin
MANY_SEEDS = 20


class Needs(NamedTuple):
    """What it would take to resolve the margin."""

    seeds: int  # for each cell
    times_the_rows: float  # of the validation split; 1 if seeds alone would do


@dataclass(frozen=True)
class Effect:
    """The gap between the best and the worst of some means, such as those of an axis's values."""

    means: Floats
    noise: GapNoise
    margin: float
    rounds: int
    # Whether a gap must also hold on its own cells' noise. A few seeds often understate one noisy
    # cell, whose luck would then pass for a difference.
    is_guarded: bool

    @property
    def size(self) -> float:
        return float(np.ptp(self.means))

    @property
    def low(self) -> float:
        return float(self._least_behind.max())

    @property
    def high(self) -> float:
        return float(self._most_behind.max())

    @property
    def verdict(self) -> Verdict:
        if self.high < self.margin:
            return "equivalent"
        return "differs" if self.low > 0 and self.size > self.margin else "inconclusive"

    @property
    def is_as_good(self) -> NDArray[np.bool_]:
        """The best mean, and those shown to be within the margin of every other."""
        return np.asarray((self._most_behind < self.margin) | (self.means == self.means.max()))

    @property
    def is_beaten(self) -> NDArray[np.bool_]:
        """The means that make the verdict `differs`."""
        is_sure = (self._least_behind > 0) | (self.means == self.means.min())
        is_far = self.means.max() - self.means > self.margin
        return np.asarray(is_sure & is_far & (self.verdict == "differs"))

    @property
    def half_widths(self) -> Floats:
        """Of each mean's 95% interval, without what moves all means alike."""
        noise, halves = self.noise, 2 * (len(self.means) - 1)  # a gap has two means' variance
        seeds = critical(noise.pooled_degrees) ** 2 * noise.pooled
        rows = critical(noise.row_degrees) ** 2 * noise.rows
        return np.asarray(np.sqrt((seeds + rows).sum(axis=1) / halves))

    @property
    def p_value(self) -> float:
        """For "all are alike": the level at which the interval would just reach zero."""

        def lead(log_level: float) -> float:
            slack = self._slack(math.exp(log_level))
            return float(np.max(self._gaps - slack, initial=-1.0, where=self._gaps > 0))

        if lead(0.0) <= 0:
            return 1.0
        if lead(math.log(LEAST_P_VALUE)) >= 0:
            return LEAST_P_VALUE
        return math.exp(optimize.brentq(lead, math.log(LEAST_P_VALUE), 0.0, xtol=1e-6))

    @property
    def seeds_may_decide(self) -> bool:
        """More seeds would leave only the rows' noise, and would also move the gaps."""
        level, gaps = look_level(self.rounds + 1), np.abs(self._gaps)
        movement = self.noise.from_seeds(level)
        nearest = np.maximum(gaps - movement, 0.0) + self.noise.from_rows(level)
        sure_beyond = np.maximum(self.noise.from_rows(level / 4, self._pairs), self.margin)
        return bool(nearest.max() < self.margin or (gaps + movement > sure_beyond).any())

    @property
    def rounds_needed(self) -> int | None:
        """The rounds in all that would give a verdict, if the means stayed as they are."""
        totals = (each for each in FORECAST_ROUNDS if each > self.rounds)
        return next((each for each in totals if self._after(each).verdict != "inconclusive"), None)

    def is_worth_a_round(self, most: int) -> bool:
        """Whether an open verdict is within reach of `most` rounds: they would show the gaps as
        they stand, or would narrow the interval to less than the margin."""
        if self.rounds >= most or not self.seeds_may_decide:
            return False
        last = self._after(most)
        if self.noise.pooled_degrees < FEWEST_DEGREES or last.verdict != "inconclusive":
            return True
        noise = last.noise
        if self.rounds == 1:  # what looks like the seeds' noise may yet be an interaction
            noise = replace(noise, pooled=noise.floor, own=noise.floor)
        return bool(noise.half_widths(look_level(most)).max() < self.margin)

    @property
    def needs(self) -> Needs:
        """Where seeds alone would be too many, seeds and rows each get half of the variance."""
        one, allowed = self.noise.after(self.rounds, 1), (self.margin / ERRORS_IN_MARGIN) ** 2
        seeds, floor, rows = (
            float(each.sum()) / (2 * self._pairs) for each in (one.pooled, one.floor, one.rows)
        )
        if rows + seeds / MANY_SEEDS < allowed:
            return Needs(max(self.rounds, math.ceil(seeds / (allowed - rows))), 1.0)
        count = max(self.rounds, math.ceil(2 * (seeds - floor) / allowed))
        return Needs(count, max(1.0, 2 * (rows + floor / count) / allowed))

    def _after(self, total: int) -> Self:
        return replace(self, noise=self.noise.after(self.rounds, total), rounds=total)

    @property
    def _gaps(self) -> Floats:
        return self.means[:, None] - self.means

    @property
    def _pairs(self) -> int:
        return math.comb(len(self.means), 2)

    def _slack(self, level: float) -> Floats:
        """How far chance may take each gap from zero: two-sided, and corrected for all pairs."""
        slack = self.noise.half_widths(level / 2, self._pairs)
        if self.is_guarded:
            return np.maximum(slack, self.noise.from_own_seeds(level / 2 / (len(self.means) - 1)))
        return slack

    @cached_property
    def _least_behind(self) -> Floats:
        """Half of the look's level costs little power, and allows for uneven noise."""
        return np.asarray((self._gaps - self._slack(look_level(self.rounds) / 2)).max(axis=0))

    @cached_property
    def _most_behind(self) -> Floats:
        """This needs no correction: the highest bound can only be too low if it is too low for the
        one pair that is truly furthest apart."""
        slack = self.noise.half_widths(look_level(self.rounds))
        return np.asarray((self._gaps + slack).max(axis=0))


@dataclass(frozen=True)
class Analysis:
    means: Floats  # rows × columns, without the ruined trials
    ruined: dict[tuple[int, ...], float]  # row, column and round -> how far it fell short
    # Of the values that have a score, by axis. None where nothing measures the noise.
    effects: list[Effect | None]
    noise: float | None  # the standard deviation of a trial
    outlying: dict[Position, float]  # how far a cell lies above what its row and column predict
    interacts: bool
    # Of the cells that have a score. Only where they depart from the axes, which else say it all.
    of_cells: Effect | None

    @property
    def present(self) -> NDArray[np.bool_]:
        return ~np.isnan(self.means)

    def levels(self, axis: int) -> list[int]:
        """The indices of the axis's values that have a score."""
        return sorted(set(np.nonzero(self.present)[axis].tolist()))


def analyse(
    scores: Floats, margin: float, replicates: Floats | None = None, shared_seeds: bool = False
) -> Analysis:
    """`replicates` has the scores on resamples of the validation rows, along a further axis.
    `shared_seeds` is for stored grids in which a round gave every cell the same seed."""
    ruined, scores, rounds = ruined_trials(scores, margin), scores.copy(), scores.shape[-1]
    for row, column, round_ in ruined:
        scores[row, column, round_] = np.nan
        # The cell's other trials would overrate it, so it goes too if its values have other cells.
        present = np.isfinite(scores).sum(axis=-1) > 0
        if min(present[row].sum(), present[:, column].sum()) > 1:
            scores[row, column] = np.nan
    present = np.isfinite(scores).sum(axis=-1) > 0
    kept, design = scores[present], additive(present)  # cells × rounds, cells × terms
    means = np.full(present.shape, np.nan)
    means[present] = np.nanmean(kept, axis=1)
    # Without cells that link all rows and columns, the axes can't be told apart.
    if len(kept) < 2 or np.linalg.matrix_rank(design) <= design.shape[1] - present.ndim:
        return Analysis(means, ruined, [None] * present.ndim, None, {}, False, None)

    if replicates is not None:
        replicates = np.where(np.isnan(kept)[..., None], np.nan, replicates[present])
    noise = Noise(kept, design, replicates)

    def effect(weights: Floats) -> Effect | None:
        own, mixing = noise, weights
        if shared_seeds:  # cells with one seed share noise, so a mean counts once in each round
            mixing = np.eye(len(weights))
            own = Noise(weights @ np.where(np.isnan(kept), means[present, None], kept), mixing)
        if len(weights) < 2 or own.degrees < 1:
            return None
        # The guard could reopen a finished grid of format 1 or 2, which has no replicates.
        is_guarded = replicates is not None
        return Effect(weights @ means[present], own.of_gaps(mixing), margin, rounds, is_guarded)

    effects = [effect(level_weights(present, axis)) for axis in range(present.ndim)]
    outlying, interacts = departures(means, noise, margin)
    of_cells = effect(np.eye(len(kept))) if outlying or interacts else None
    sd = noise.sd if noise.degrees else None
    return Analysis(means, ruined, effects, sd, outlying, interacts, of_cells)


def level_weights(present: NDArray[np.bool_], axis: int) -> Floats:
    """Values × present cells: the weights that average each value over the other axis.

    A missing cell takes the value that its row and column predict, so that a hole doesn't leak one
    axis's effect into the other. Values without any cell are left out.
    """
    present = present[present.any(axis=1)][:, present.any(axis=0)]
    every_cell = additive(np.ones_like(present)).reshape(*present.shape, -1)
    weights: Floats = every_cell.mean(axis=1 - axis) @ np.linalg.pinv(additive(present), 1e-9)
    return weights
