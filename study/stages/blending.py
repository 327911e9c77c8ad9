"""The step after the last stage: the finalists and their seeds are blended into one model.

It trains nothing, so it runs on the driver, from the weights that the confirm trials left.
"""

import math
from collections import Counter
from dataclasses import dataclass, replace
from itertools import groupby
from statistics import fmean
from typing import Any, get_args

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import LinearConstraint, minimize
from torch import nn

from data.dataset import Dataset, Split
from reports.analysis import metrics
from reports.analysis.bootstrap import resampling_units
from reports.records import (
    BlendMember,
    BlendRecord,
    Correction,
    Objective,
    UnlimitedBlend,
    Validation,
    merit,
)
from study.stages.blend_budget import SeedCounts, affordable_seeds, total_ms
from study.stages.confirm import ConfirmStage
from study.stages.plan import Plan
from study.store.model_folder import Mixture, TrainedModel
from study.training.assessment import assess
from study.training.batches import Rows, logits_of
from study.training.building import assemble
from study.training.calibration import Floats, Logits, calibrate, corrected, unit_weights
from study.training.latency import scoring_ms
from study.training.validation import is_defined, validation_point

WEIGHT_SPREAD = 0.25  # the prior's standard deviation, around equal weights
SMALLEST_WEIGHT = 0.03  # a finalist with less is not worth its scoring time
# Two models whose logits differ by this share of their spread gain under 0.0001 from being blended.
SMALLEST_DIFFERENCE = 0.05
FOLDS = 5
ROWS_TO_CHOOSE_BY = 100_000  # the members that fit into a limit on latency
ROUNDING = 1e-6  # a smaller gain is no gain
_CPU = torch.device("cpu")


@dataclass(frozen=True)
class Blending:
    weights: list[float]  # one per finalist; they add up to 1
    correction: Correction | None
    validation: Validation  # less the overfit
    gain: float
    overfit: float


def blend(
    finalists: Logits, winner: Logits, split: Split, objective: Objective, calibrated: bool
) -> Blending:
    """`finalists` is rows × finalists, each the mean of its seeds. `winner` is rows × its seeds.

    The weights are fitted again without each fifth of the rows. The overfit is how much better the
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
    units = resampling_units(split.groups, len(split), split.requests)
    fold_of = (np.random.default_rng(0).permutation(units.max() + 1) % FOLDS)[units]
    pairs = []
    for held_out in (fold_of == fold for fold in range(FOLDS)):
        part = _part(split, held_out)
        if _can_be_scored(part, objective) and _can_be_scored(_part(split, ~held_out), objective):
            both = logits[held_out], fitted(~held_out)[1][held_out]
            pairs.append([validation_point(part, each, objective) for each in both])
    as_fitted = merit(Validation(**figures), objective)
    for name in get_args(Objective):
        own = [(getattr(a, name), getattr(b, name)) for a, b in pairs]
        if gaps := [a - b for a, b in own if a is not None]:
            figures[name] -= fmean(gaps)
    fair = Validation(**figures)
    rival = fmean(merit(validation_point(split, seed, objective), objective) for seed in winner.T)
    gain, overfit = merit(fair, objective) - rival, as_fitted - merit(fair, objective)
    return Blending(weights, correction, fair, gain, overfit)


def _weights(finalists: Logits, split: Split) -> list[float]:
    """They minimise Logloss whatever the objective, because AUC would fit more of the noise."""
    counts = unit_weights(split)
    best_first = np.argsort([counts @ metrics.row_losses(split.labels, x) for x in finalists.T])
    kept = [best_first[each] for each in _distinct(finalists[:, best_first])]
    spreads = finalists.std(axis=0)
    while True:
        shares = _fitted_shares(finalists[:, kept], split.labels, counts)
        # A finalist that gives all rows the same logit would only scale the others' down.
        effects = shares * spreads[kept]
        parts = np.minimum(shares, effects / (effects.sum() or 1))
        if len(kept) == 1 or parts.min() >= SMALLEST_WEIGHT:
            break
        del kept[parts.argmin()]
    weights = np.zeros(finalists.shape[1])
    weights[kept] = shares
    return [float(each) for each in weights]


def _least_loss(finalists: Logits, split: Split) -> float:
    counts = unit_weights(split)
    shares = _fitted_shares(finalists, split.labels, counts)
    return float(counts @ metrics.row_losses(split.labels, finalists @ shares))


def _fitted_shares(members: Logits, labels: NDArray[np.uint8], counts: Floats) -> Floats:
    """Shares that add up to 1. There is no scale or intercept, since the blend may get neither."""
    size, total = members.shape[1], counts.sum()

    def loss_and_gradient(shares: Floats) -> tuple[float, Floats]:
        odds, pull = members @ shares, (shares - 1 / size) / WEIGHT_SPREAD**2
        loss = counts @ metrics.row_losses(labels, odds) + pull @ (shares - 1 / size) / 2
        gradient = (counts * (metrics.probabilities(odds) - labels)) @ members + pull
        return loss / total, gradient / total

    shares: Floats = minimize(
        loss_and_gradient,
        np.full(size, 1 / size),
        jac=True,
        method="SLSQP",
        bounds=[(0, 1)] * size,
        constraints=LinearConstraint(np.ones((1, size)), 1, 1),
        options={"ftol": 1e-12},
    ).x
    return shares / float(shares.sum())


def _distinct(models: Logits) -> list[int]:
    """The columns of rows × models that are not all but equal to an earlier one."""
    kept: list[int] = []
    for index, own in enumerate(models.T):
        gaps = (np.sqrt(np.mean((own - models[:, each]) ** 2)) for each in kept)
        if all(gap > SMALLEST_DIFFERENCE * own.std() for gap in gaps):
            kept.append(index)
    return kept


def _part(split: Split, rows: Any) -> Split:
    """The labels, groups, requests and weights of some rows. Their ids are left behind."""

    def taken(array: NDArray[Any] | None) -> Any:
        return None if array is None else array[rows]

    names = "labels", "groups", "requests", "weights"
    arrays = {name: taken(getattr(split, name)) for name in names}
    return replace(split, ids=split.ids[:0], values=split.values[:0], **arrays)


def _can_be_scored(split: Split, objective: Objective) -> bool:
    counted = split.labels if split.weights is None else split.labels[split.weights > 0]
    return len(np.unique(counted)) == 2 and is_defined(objective, split)


def fit_blend(plan: Plan, trained: dict[int, TrainedModel], dataset: Dataset) -> BlendRecord | None:
    """`trained` has the confirm trials whose weights are at hand. A blend needs two of them."""
    settings, winner = plan.spec.settings, plan[ConfirmStage].winner()
    candidates = plan[ConfirmStage].blend_candidates()
    usable = sorted((t for t in candidates if t.trial in trained), key=lambda t: t.configuration)
    seeds = {key: list(own) for key, own in groupby(usable, lambda t: t.configuration)}
    if len(usable) < 2 or winner is None or winner.configuration not in seeds:
        return None

    def validation_logits(trial: int) -> Logits:
        model = assemble(Mixture.of(trained[trial]), dataset.fields)
        return logits_of(model, Rows(dataset.validation, _CPU).in_order())

    logits = {
        key: np.column_stack([validation_logits(each.trial) for each in own])
        for key, own in seeds.items()
    }
    distinct = {key: _distinct(own) for key, own in logits.items()}  # seeds may give equal models
    seeds = {key: [own[each] for each in distinct[key]] for key, own in seeds.items()}
    serving, encoding = settings.serving, usable[-1].encoding_ms or 0.0
    costs = {
        key: [(t.latency_ms or encoding) - encoding for t in own] for key, own in seeds.items()
    }

    def means(counts: SeedCounts, rows: Any = slice(None)) -> Logits:
        columns = (logits[key][rows][:, distinct[key][:count]] for key, count in counts.items())
        return np.column_stack([each.mean(1, np.float64) for each in columns])

    def blend_of(counts: SeedCounts) -> tuple[Blending, list[BlendMember], nn.Module, float]:
        rival, split = logits[winner.configuration], dataset.validation
        found = blend(means(counts), rival, split, settings.objective, settings.calibrate)
        members = [
            BlendMember(trial=t.trial, model=t.model, configuration=key, weight=weight / count)
            for weight, (key, count) in zip(found.weights, counts.items(), strict=True)
            for t in seeds[key][:count]
            if weight
        ]
        members.sort(key=lambda each: (-each.weight, each.trial))
        models = [trained[each.trial] for each in members]
        module = assemble(Mixture(models, [each.weight for each in members]), dataset.fields)
        own = scoring_ms(module, split, serving.candidates)
        return found, members, module, round(encoding + own, 3)

    def loss(counts: SeedCounts) -> float:
        rows = slice(None, None, len(dataset.validation) // ROWS_TO_CHOOSE_BY + 1)
        return _least_loss(means(counts, rows), _part(dataset.validation, rows))

    found, members, uncorrected, latency = blend_of({key: len(own) for key, own in seeds.items()})
    unlimited, budget = None, math.inf
    while serving.latency_ms and latency > serving.latency_ms:
        unlimited = unlimited or UnlimitedBlend(validation=found.validation, latency_ms=latency)
        counts = Counter(each.configuration for each in members)
        # Members crowd each other out of the CPU's cache, so their own times don't quite add up.
        share = (serving.latency_ms - encoding) / (latency - encoding)
        budget = min(budget, share * total_ms(counts, costs))
        if not (chosen := affordable_seeds(counts, costs, budget, loss)):
            return None
        found, members, uncorrected, latency = blend_of(chosen)
    return BlendRecord(
        candidates=[each.trial for each in candidates],
        members=members,
        validation=found.validation,
        gain=found.gain,
        overfit=found.overfit,
        is_saved=found.gain > ROUNDING and len(members) > 1,
        latency_ms=latency,
        limit_ms=serving.latency_ms,
        unlimited=unlimited,
        **assess(uncorrected, found.correction, Rows(dataset.test, _CPU), settings.objective),
    )
