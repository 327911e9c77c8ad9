"""Chooses a blend's weights on validation, and measures how much that choice flatters it."""

from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from data.dataset import Split
from reports.inputs import Objective
from study.store.records import Correction, Validation, merit
from study.training.calibration import Logits, calibrate, corrected, fit_logistic, unit_weights
from study.training.evaluation import has_mixed_group, resampling_units, validation_point

WEIGHT_SPREAD = 0.25  # the prior's standard deviation, around equal weights
SMALLEST_WEIGHT = 0.03  # a finalist with less is not worth its scoring time
FOLDS = 5
FIGURES = ("auc", "logloss", "gauc")


@dataclass(frozen=True)
class Blending:
    weights: list[float]  # one per finalist; they add up to 1
    correction: Correction | None
    validation: Validation  # less the flattery
    gain: float
    flattery: float


def blend(
    finalists: Logits, winner: Logits, split: Split, objective: Objective, calibrated: bool
) -> Blending:
    """`finalists` is rows × finalists, each the mean of its seeds. `winner` is rows × its seeds.

    The weights are fitted again without each fifth of the rows. The flattery is how much better the
    weights from all rows do on such a fifth than the weights that never saw it.
    """

    def fitted(rows: Any) -> tuple[list[float], Logits, Correction | None]:
        part = _part(split, rows)
        weights = _weights(finalists[rows], part)
        logits = finalists @ weights
        correction = calibrate(logits[rows], part) if calibrated else None
        return weights, corrected(logits, correction), correction

    weights, logits, correction = fitted(slice(None))
    figures = validation_point(split, logits, objective).model_dump()
    units = resampling_units(split.groups, len(split))
    fold_of = (np.random.default_rng(0).permutation(units.max() + 1) % FOLDS)[units]
    pairs = []
    for held_out in (fold_of == fold for fold in range(FOLDS)):
        part = _part(split, held_out)
        if _can_be_scored(part, objective) and _can_be_scored(_part(split, ~held_out), objective):
            both = logits[held_out], fitted(~held_out)[1][held_out]
            pairs.append([validation_point(part, each, objective) for each in both])
    as_fitted = merit(Validation(**figures), objective)
    for name in FIGURES:
        if pairs and figures[name] is not None:
            figures[name] -= fmean(getattr(a, name) - getattr(b, name) for a, b in pairs)
    fair = Validation(**figures)
    rival = fmean(merit(validation_point(split, seed, objective), objective) for seed in winner.T)
    gain, flattery = merit(fair, objective) - rival, as_fitted - merit(fair, objective)
    return Blending(weights, correction, fair, gain, flattery)


def _weights(finalists: Logits, split: Split) -> list[float]:
    """They minimise Logloss whatever the objective, because AUC would fit more of the noise."""
    found = fit_logistic(finalists, split.labels, unit_weights(split), WEIGHT_SPREAD, 1e-9)[0]
    weights = np.array(found) / sum(found)
    weights[weights < min(SMALLEST_WEIGHT, weights.max())] = 0
    shares: list[float] = (weights / weights.sum()).tolist()
    return shares


def _part(split: Split, rows: Any) -> Split:
    """The labels, groups and weights of some rows. Their ids are left behind."""

    def taken(array: NDArray[Any] | None) -> Any:
        return None if array is None else array[rows]

    arrays = {name: taken(getattr(split, name)) for name in ("labels", "groups", "weights")}
    return replace(split, ids=split.ids[:0], values=split.values[:0], **arrays)


def _can_be_scored(split: Split, objective: Objective) -> bool:
    counted = split.labels if split.weights is None else split.labels[split.weights > 0]
    return len(np.unique(counted)) == 2 and (objective != "gauc" or has_mixed_group(split))
