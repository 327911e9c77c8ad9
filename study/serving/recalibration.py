"""Corrects a refitted model, so that it predicts the rate of the newest rows.

Only the intercept is fitted again. The slope undoes a model's overconfidence on unseen rows, and a
refit has none to fit it on, so the study's slope stays.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import optimize, special

from data.dataset import EncodedField, Split
from reports.analysis.metrics import Floats
from reports.records import Correction
from study.store.model_folder import Mixture, TrainedModel
from study.training.batches import Rows, logits_of
from study.training.building import assemble

NEWEST_SHARE = 0.1
FEWEST_PER_CLASS = 200  # which gives the rate to about 7%
MOST_SCORED_ROWS = 200_000
FEWEST_NEW_IDS = 20  # fewer, such as a month or a campaign, may well last into the next period


@dataclass(frozen=True)
class NewestRows:
    rate: float  # in the full log
    sample: Split  # of them, to score


def newest_rows(rows: Split, fields: Sequence[EncodedField]) -> NewestRows:
    """Copies count once. If the rows have no order, all are the newest."""
    weights = np.ones(len(rows)) if rows.figure_weights is None else rows.figure_weights
    counted = weights > 0 if rows.copies is None else (weights > 0) & ~rows.copies
    is_new = np.ones(len(rows), bool)
    if rows.moments is not None:
        # Whole moments count, since a day's or a file's rows may be sorted by their labels.
        moments, labels = rows.moments[counted], rows.labels[counted]
        enough = (np.sort(moments[labels == label])[-FEWEST_PER_CLASS:][:1] for label in (0, 1))
        share = np.quantile(moments, [1 - NEWEST_SHARE], method="higher")
        is_new = rows.moments >= np.concatenate([share, *enough]).min()
    chosen = np.flatnonzero(counted & is_new)
    rate = float(np.average(rows.labels[chosen], weights=weights[chosen]))
    has_history = len(chosen) <= counted.sum() / 2
    if len(chosen) > MOST_SCORED_ROWS:
        chosen = np.sort(np.random.default_rng(0).choice(chosen, MOST_SCORED_ROWS, replace=False))
    ids, values, labels = rows.ids[chosen], rows.values[chosen], rows.labels[chosen]
    if has_history:
        _hide_new_ids(ids, rows.ids, ~is_new, fields)
    return NewestRows(rate, Split(ids, values, labels, None, weights[chosen].astype(np.float32)))


def of_rows(rows: Split) -> NewestRows:
    """Takes all of these rows for the newest."""
    return newest_rows(replace(rows, moments=None), ())


def _hide_new_ids(
    ids: NDArray[Any],
    all_ids: NDArray[Any],
    is_older: NDArray[np.bool_],
    fields: Sequence[EncodedField],
) -> None:
    """Where new ids keep coming, the next period's will be unknown, so these are scored as such."""
    end = 0
    for field in fields:
        slots, end = slice(end, end + field.slots), end + field.slots
        is_new = np.arange(field.size + 1) < field.size  # the last id fills unused slots
        is_new[all_ids[is_older, slots]] = False
        if not (field.order or field.statistics) and is_new[1:].sum() >= FEWEST_NEW_IDS:
            ids[:, slots][is_new[ids[:, slots]]] = 0


def matched(mixture: Mixture, fields: Sequence[EncodedField], newest: NewestRows) -> Mixture:
    """Each member gets the rate too, since it may be used alone."""
    members, blended = list[TrainedModel](), np.zeros(len(newest.sample))
    for member, weight in zip(mixture.members, mixture.weights, strict=True):
        batches = Rows(newest.sample, torch.device("cpu")).in_order()
        logits = logits_of(assemble(Mixture.of(member), fields), batches).astype(np.float64)
        shift = _shift(logits, newest)
        correction = _shifted(member.facts.correction, shift)
        facts = member.facts.model_copy(update={"correction": correction})
        members.append(replace(member, facts=facts))
        blended += weight * (logits + shift)
    if len(members) == 1:
        return Mixture.of(members[0])
    slope = (mixture.correction or Correction()).slope
    last = Correction(slope=slope, intercept=_shift(slope * blended, newest))
    return Mixture(members, mixture.weights, last)


def _shift(logits: Floats, newest: NewestRows) -> float:
    def excess(shift: float) -> float:
        predicted = np.average(special.expit(logits + shift), weights=newest.sample.weights)
        return float(predicted - newest.rate)

    odds = special.logit(newest.rate)
    return float(optimize.brentq(excess, odds - logits.max() - 1, odds - logits.min() + 1))


def _shifted(correction: Correction | None, shift: float) -> Correction:
    old = correction or Correction()
    return Correction(slope=old.slope, intercept=old.intercept + shift)
