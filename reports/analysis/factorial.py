"""Judges each axis of a grid, averaged over the other axis.

`scores` is rows × columns × rounds. Higher is better, and NaN marks a trial without a score. With
`independent` seeds every trial has its own. Otherwise all cells share each round's seed.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, special

from reports.analysis import blocks
from reports.analysis.intervals import ALPHA, ROUNDING, Floats, look_level, t_quantile

Position = tuple[int, int]  # row, column

RUINED_MARGINS, RUINED_SDS = 3, 8  # a ruined trial falls short by more than both
RUINED_LEVEL = 0.001
EXCESS_WEIGHT = 1.25  # set by simulation, since a few trials often understate a noisy row
MOST_LACK_OF_FIT = 3  # an interaction counts as noise up to this many within-cell variances


@dataclass(frozen=True)
class Effect:
    """The gap between the best and the worst value of one axis."""

    verdict: blocks.Verdict
    means: Floats  # of each value; NaN if it has no score
    half_widths: Floats  # of each mean's 95% interval, from the noise pooled over the grid
    low: float
    high: float
    as_good: list[int]  # the best value, and those shown to be within the margin of every other

    @property
    def size(self) -> float:
        return float(np.nanmax(self.means) - np.nanmin(self.means))


@dataclass(frozen=True)
class Analysis:
    effects: list[Effect | None]  # rows, then columns; None where nothing measures the noise
    ruined: dict[tuple[int, ...], float]  # row, column and round -> how far it fell short
    means: Floats  # rows × columns, without the ruined trials
    outlying: dict[Position, float]  # how far a cell lies above what its row and column predict
    interacts: bool


@dataclass(frozen=True)
class _Noise:
    """The variance of the difference between each pair of values, estimated in two ways."""

    pooled: Floats | float  # from all cells
    pooled_degrees: int
    own: Floats  # from the pair's own cells
    own_degrees: Floats | int

    def half_widths(self, level: float, corrected_for: int = 1) -> Floats:
        """One-sided. Where a pair's own variance exceeds the pooled one, the excess counts too,
        with the larger t quantile that its few degrees of freedom call for."""
        pooled_t = t_quantile(1 - level / corrected_for, self.pooled_degrees)
        own_t = np.maximum(special.stdtrit(self.own_degrees, 1 - level), pooled_t)
        excess = EXCESS_WEIGHT * np.maximum(self.own - self.pooled, 0.0)
        widths: Floats = np.sqrt(pooled_t**2 * self.pooled + own_t**2 * excess)
        np.fill_diagonal(widths, 0.0)
        return widths


def analyse(scores: Floats, margin: float, independent: bool, last: bool = True) -> Analysis:
    """`last` says that no further round can follow."""
    ruined = ruined_trials(scores, margin, independent)
    scores = scores.copy()
    for row, column, round_ in ruined:
        scores[row, column, round_] = np.nan
        # The cell's other trials would overrate it, so it goes too if its values have other cells.
        present = np.isfinite(scores).sum(axis=2) > 0
        if min(present[row].sum(), present[:, column].sum()) > 1:
            scores[row, column] = np.nan
    present = np.isfinite(scores).sum(axis=2) > 0
    kept, design = scores[present], _additive(present)  # cells × rounds, cells × terms
    means = np.full(present.shape, np.nan)
    means[present] = np.nanmean(kept, axis=1)
    levels = present.any(axis=1).sum() + present.any(axis=0).sum()
    # Without cells that link all rows and columns, the two axes can't be told apart.
    if len(kept) < 2 or np.linalg.matrix_rank(design) < levels - 1:
        return Analysis([None, None], ruined, means, {}, False)

    # One trial can't show whether its cell is bad or unlucky. Another round will.
    doubtful = bool(ruined) and scores.shape[2] == 1 and not last
    effects = [_effect(kept, present, axis, margin, independent, doubtful) for axis in (0, 1)]
    outlying, interacts = _departures(_filled(kept), present, margin)
    return Analysis(effects, ruined, means, outlying, interacts)


def ruined_trials(scores: Floats, margin: float, independent: bool) -> dict[tuple[int, ...], float]:
    """Trials far below the rest of their cell or, after one round, of their row and column."""
    present = ~np.isnan(scores)
    if present.sum() < 3:
        return {}
    rows, columns, rounds = np.nonzero(present)
    if scores.shape[2] == 1:
        design = _indicators(rows, columns)
    else:
        design = _indicators(rows * scores.shape[1] + columns, *([] if independent else [rounds]))
    found = _outliers(design, scores[present], RUINED_MARGINS * margin, ruined=True)
    return {(int(rows[k]), int(columns[k]), int(rounds[k])): -gap for k, gap in found.items()}


def level_weights(present: NDArray[np.bool_], axis: int) -> Floats:
    """Values × present cells: the weights that average each value over the other axis.

    A missing cell takes the value that its row and column predict, so that a hole doesn't leak one
    axis's effect into the other. Values without any cell are left out.
    """
    present = present[present.any(axis=1)][:, present.any(axis=0)]
    every_cell = _additive(np.ones_like(present)).reshape(*present.shape, -1)
    weights: Floats = every_cell.mean(axis=1 - axis) @ np.linalg.pinv(_additive(present), 1e-9)
    return weights


def _effect(
    kept: Floats,
    present: NDArray[np.bool_],
    axis: int,
    margin: float,
    independent: bool,
    doubtful: bool,
) -> Effect | None:
    weights, rounds = level_weights(present, axis), kept.shape[1]
    count = len(weights)
    if count < 2:
        return None
    if independent:
        means = weights @ np.nanmean(kept, axis=1)
        noise = _independent_noise(kept, _additive(present), weights)
        # `differs` takes half of its level: it costs little power, and allows for uneven noise.
        lower_level, upper_level = look_level(rounds) / 2, look_level(rounds)
    elif rounds > 1:
        # What the cells of a row share on a seed stays in the row's mean, and so in its spread.
        by_seed = weights @ _filled(kept)
        means, own = by_seed.mean(axis=1), blocks.pair_variances(by_seed) / rounds
        pooled = 2 * blocks.noise(by_seed) ** 2 / rounds
        noise = _Noise(pooled, (count - 1) * (rounds - 1), own, rounds - 1)
        lower_level, upper_level = ALPHA, ALPHA / 2
    else:
        return None
    if noise.pooled_degrees < 1:
        return None

    gaps = means[:, None] - means
    # The lower bound is corrected for all pairs. The upper one needs no correction, as it can
    # only be too low if it is too low for the one pair that is truly furthest apart.
    low = float((gaps - noise.half_widths(lower_level / 2, math.comb(count, 2))).max())
    if rounds > 1 and (not independent or len(kept) == count):
        # Each value's noise is known from a few seeds only, so guard against one noisy value.
        low *= blocks.p_all_alike(weights @ _filled(kept)) < lower_level
    behind = (gaps + noise.half_widths(upper_level)).max(axis=0)
    verdict: blocks.Verdict = "inconclusive"
    if behind.max() < margin and not doubtful:
        verdict = "equivalent"
    elif low > 0 and gaps.max() > margin:
        verdict = "differs"

    values = np.flatnonzero(present.any(axis=1 - axis))
    # A pair's variance is twice a value's. Each value's variance against itself is left out.
    variances = np.broadcast_to(noise.pooled, gaps.shape)[~np.eye(count, dtype=bool)]
    errors = np.sqrt(variances.reshape(count, -1).mean(axis=1) / 2)
    every_mean, half_widths = np.full((2, present.shape[axis]), np.nan)
    every_mean[values] = means
    half_widths[values] = t_quantile(1 - ALPHA / 2, noise.pooled_degrees) * errors
    as_good = values[(behind < margin) | (means == means.max())].tolist()
    return Effect(verdict, every_mean, half_widths, low, float(behind.max()), as_good)


def _independent_noise(kept: Floats, design: Floats, weights: Floats) -> _Noise:
    """Noise is whatever rows and columns don't explain, so one round is enough to measure it. An
    interaction can only add to it."""
    counts, means = (~np.isnan(kept)).sum(axis=1), np.nanmean(kept, axis=1)
    basis = linalg.orth(design)
    lack = counts * (means - basis @ (basis.T @ means)) ** 2
    lack_degrees = 1 - (basis**2).sum(axis=1)
    within, within_degrees = np.nansum((kept - means[:, None]) ** 2, axis=1), counts - 1
    if within_degrees.sum() >= len(kept) / 2:
        most = MOST_LACK_OF_FIT * lack_degrees.sum() * within.sum() / within_degrees.sum()
        lack *= min(1.0, max(most, 0.0) / max(lack.sum(), ROUNDING**2))
    squares, degrees = lack + within, lack_degrees + within_degrees
    total = round(float(degrees.sum()))
    pooled = squares.sum() / max(total, 1)
    own = np.where(degrees > 1e-6, squares / np.maximum(degrees, 1e-6), pooled)
    shares = (weights[:, None] - weights) ** 2 / counts  # values × values × cells
    # Satterthwaite's degrees of freedom, on variances steadied by the pooled one.
    parts = shares * (squares + 2 * pooled) / (degrees + 2)
    spread = (parts**2 / np.maximum(degrees, 0.5)).sum(axis=2)
    own_degrees = np.maximum(parts.sum(axis=2) ** 2 / np.maximum(spread, ROUNDING**4), 1.0)
    return _Noise(shares.sum(axis=2) * pooled, total, shares @ own, own_degrees)


def _departures(
    filled: Floats, present: NDArray[np.bool_], margin: float
) -> tuple[dict[Position, float], bool]:
    """The outlying cells, and whether the others show an interaction larger than the margin."""
    design, means, rounds = _additive(present), filled.mean(axis=1), filled.shape[1]
    basis = linalg.orth(design)
    free = len(means) - basis.shape[1]
    if not free:
        return {}, False
    # Removing rows and columns from each round also removes any noise that they share.
    residuals = filled - basis @ (basis.T @ filled)
    within = float(residuals.var(axis=1).sum()), free * (rounds - 1)
    found = _outliers(design, means, margin, within=within)

    places, others = np.argwhere(present), np.delete(np.arange(len(means)), list(found))
    basis = linalg.orth(design[others])
    trend = np.prod(places[others] - places[others].mean(axis=0), axis=1)  # linear × linear
    lack, trend = (v - basis @ (basis.T @ v) for v in (means[others], trend))
    total, free = float(lack @ lack), len(others) - basis.shape[1]
    smooth = trend * (lack @ trend) / max(float(trend @ trend), 1e-9)
    explained, shown = float(smooth @ smooth), np.zeros(present.shape)
    if _f_test(explained, 1, total - explained + within[0], free - 1 + within[1]) < ALPHA / 2:
        shown[tuple(places[others].T)] = smooth
    if _f_test(total - explained, free - 1, *within) < ALPHA / 2:
        shown[tuple(places[others].T)] = lack
    size = np.ptp(shown[:, None] - shown, axis=2).max()  # the most that any gap changes
    outlying = {(int(places[k, 0]), int(places[k, 1])): gap for k, gap in found.items()}
    return outlying, bool(size > margin)


def _outliers(
    design: Floats,
    values: Floats,
    least: float,
    ruined: bool = False,
    within: tuple[float, int] = (0.0, 0),
) -> dict[int, float]:
    """The values that lie more than `least` off a linear model, and how far.

    As in Rosner's test, the most extreme are removed one by one, and all up to the last
    significant one count, so that two outliers can't hide each other. `ruined` looks only below
    the model, and asks for more evidence. `within` is a further sum of squares of noise, with its
    degrees of freedom.
    """
    basis, removed, count = linalg.orth(design), [], 0
    for _ in range(min(10, max(1, len(values) // 8))):
        residuals = values - basis @ (basis.T @ values)
        room = 1 - (basis**2).sum(axis=1)
        scaled = np.where(room > 1e-6, residuals / np.sqrt(np.maximum(room, 1e-6)), 0.0)
        k = int(np.argmax(-scaled if ruined else np.abs(scaled)))
        degrees = len(values) - basis.shape[1] - 1 + within[1]
        if degrees < 1 or not scaled[k] or abs(residuals[k]) <= least * room[k]:
            break
        removed.append(k)
        noise = max(residuals @ residuals - scaled[k] ** 2 + within[0], 0.0) / degrees
        level = (RUINED_LEVEL if ruined else ALPHA / 2) / len(values) / len(removed) ** 2
        critical = t_quantile(1 - level, degrees)
        if scaled[k] ** 2 > max(critical, RUINED_SDS * ruined) ** 2 * noise:
            count = len(removed)
        direction = (np.arange(len(values)) == k) - basis @ basis[k]
        basis = np.column_stack([basis, direction / np.sqrt(room[k])])
    if not count:
        return {}
    found = removed[:count]
    fit = np.linalg.lstsq(np.delete(design, found, axis=0), np.delete(values, found), rcond=1e-9)
    gaps = values - design @ fit[0]
    return {k: float(gaps[k]) for k in found if (-gaps[k] if ruined else abs(gaps[k])) > least}


def _f_test(effect: float, effect_degrees: int, error: float, error_degrees: int) -> float:
    if min(effect_degrees, error_degrees) < 1:
        return 1.0
    ratio = effect / effect_degrees / max(error / error_degrees, ROUNDING**2)
    return float(special.fdtrc(effect_degrees, error_degrees, ratio))


def _filled(kept: Floats) -> Floats:
    """A missing trial takes its cell's mean, moved by what its round did to the other cells."""
    means = np.nanmean(kept, axis=1, keepdims=True)
    shifts = np.nansum(kept - means, axis=0) / np.maximum((~np.isnan(kept)).sum(axis=0), 1)
    return np.where(np.isnan(kept), means + shifts, kept)


def _additive(present: NDArray[np.bool_]) -> Floats:
    """The design matrix of a row effect plus a column effect, for the cells that are present."""
    return _indicators(*np.nonzero(present))


def _indicators(*factors: NDArray[np.intp]) -> Floats:
    return np.hstack([each[:, None] == np.unique(each) for each in factors]).astype(np.float64)
