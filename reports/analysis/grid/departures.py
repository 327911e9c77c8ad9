"""What an average over an axis would hide: ruined trials, outlying cells and interactions."""

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, special

from reports.analysis.grid.noise import Noise
from reports.analysis.intervals import ALPHA, ROUNDING, Floats, critical

Position = tuple[int, int]  # row, column

RUINED_MARGINS, RUINED_SDS = 3, 8  # a ruined trial falls short by more than both
RUINED_LEVEL = 0.001


def additive(present: NDArray[np.bool_]) -> Floats:
    """The design matrix of a sum of the axes' effects, for the cells that are present."""
    return _indicators(*np.nonzero(present))


def _indicators(*factors: NDArray[np.intp]) -> Floats:
    return np.hstack([each[:, None] == np.unique(each) for each in factors]).astype(np.float64)


def ruined_trials(scores: Floats, margin: float) -> dict[tuple[int, ...], float]:
    """How far trials lie below the rest of their cell or, after one round, of their row and column.

    `scores` is rows × columns × rounds, and a key is a place in it.
    """
    present = ~np.isnan(scores)
    if present.sum() < 3:
        return {}
    *place, _ = np.nonzero(present)
    if scores.shape[-1] > 1:
        place = [np.ravel_multi_index(place, scores.shape[:-1])]
    found = _outliers(_indicators(*place), scores[present], RUINED_MARGINS * margin, ruined=True)
    trials = np.argwhere(present).tolist()
    return {tuple(trials[k]): -gap for k, gap in found.items()}


def departures(
    cell_means: Floats, noise: Noise, margin: float
) -> tuple[dict[Position, float], bool]:
    """The outlying cells, and whether the others show an interaction larger than the margin."""
    present = ~np.isnan(cell_means)
    design, means = additive(present), cell_means[present]
    if len(means) == np.linalg.matrix_rank(design):
        return {}, False
    within = noise.cell_variance * noise.repeats, noise.repeats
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
        if scaled[k] ** 2 > max(critical(degrees, level), RUINED_SDS * ruined) ** 2 * noise:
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
