"""What is measured once a finalist has been trained. Only here is the test split scored."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import nn

from data.dataset import EncodedField
from models.abilities import abilities_of
from models.inputs import Batch
from reports.analysis import metrics
from reports.analysis.bootstrap import evaluate
from reports.records import Correction, Objective
from study.training.batches import SCORING_ROWS, Rows, in_parts, logits_of
from study.training.calibration import corrected

SHARED_SEED = 0  # the same for every trial, so that their resamples and shuffles are paired
# Attention between more fields than this can't be read, and would swell every record.
MAX_ATTENTION_FIELDS = 40
# A training step costs about three scorings of its rows. So all shuffles together may score three
# times the training rows, and cost about one epoch. A small table gets these least amounts anyway.
SCORINGS_PER_EPOCH = 3
FEWEST_ROWS, MOST_ROWS = 2000, 100_000
FEWEST_SHUFFLES = 48
PARTS = 4


def assess(
    model: nn.Module, correction: Correction | None, test: Rows, objective: Objective
) -> dict[str, Any]:
    """The keys of a record that come from the test split."""
    started, split = time.perf_counter(), test.split
    logits = logits_of(model, test.in_order())
    seconds = time.perf_counter() - started
    evaluation = evaluate(
        split.labels,
        corrected(logits, correction),
        split.groups,
        weights=split.figure_weights,
        requests=split.requests,
        negative_rate=split.negative_rate,
        seed=SHARED_SEED,
        resample_group_auc=objective == "gauc",
    )
    speed = len(test) / seconds
    return {"correction": correction, "test": evaluation, "scored_rows_per_second": speed}


@torch.no_grad()
def mean_attention(model: nn.Module, validation: Rows, fields: int) -> list[Any] | None:
    if fields > MAX_ATTENTION_FIELDS:
        return None
    sample = validation.take(validation.order(SHARED_SEED, 0)[:SCORING_ROWS])[0]
    weights = abilities_of(model).attention(sample)
    return None if weights is None else weights.double().round(decimals=4).tolist()


def shuffle_loss(
    model: nn.Module, fields: Sequence[EncodedField], validation: Rows, training_rows: int
) -> dict[str, float]:
    """How much each field matters: the AUC that is lost when it is shuffled.

    Where there are too many fields to shuffle each, only the most important get a figure.
    """
    affordable = SCORINGS_PER_EPOCH * training_rows
    shuffles = min(len(fields), max(FEWEST_SHUFFLES, affordable // FEWEST_ROWS))
    sample = validation.order(SHARED_SEED, 0)[
        : min(max(affordable // shuffles, FEWEST_ROWS), MOST_ROWS)
    ]
    batch, rows = validation.take(sample)[0], sample.cpu().numpy()
    labels, weights = validation.split.labels[rows], validation.split.figure_weights

    def auc(batch: Batch) -> float:
        logits = logits_of(model, in_parts(batch))
        return metrics.auc(labels, logits, None if weights is None else weights[rows])

    if np.isnan(whole := auc(batch)):
        return {}
    others = torch.from_numpy(np.random.default_rng(SHARED_SEED).permutation(len(rows)))
    others = others.to(batch.ids.device)
    slot_starts = np.cumsum([0, *(field.slots for field in fields)])
    value_starts = np.cumsum([0, *(field.scaled for field in fields)])

    def loss(group: range) -> float:
        shuffled = Batch(batch.ids.clone(), batch.values.clone())
        for tensor, starts in zip(shuffled, (slot_starts, value_starts), strict=True):
            columns = slice(starts[group.start], starts[group.stop])
            tensor[:, columns] = tensor[others, columns]
        return whole - auc(shuffled)

    return {fields[i].name: each for i, each in _single_losses(loss, len(fields), shuffles).items()}


def _single_losses(loss: Callable[[range], float], fields: int, shuffles: int) -> dict[int, float]:
    """With fewer shuffles than fields, adjacent fields are shuffled together. The group that
    loses most is then divided, again and again, until the shuffles are used up."""
    if shuffles >= fields:
        return {index: loss(range(index, index + 1)) for index in range(fields)}
    groups, singles = {range(fields): 0.0}, {}
    while shuffles >= PARTS:
        del groups[group := max(groups, key=groups.__getitem__)]
        size = -(-len(group) // PARTS)
        for part in (group[start : start + size] for start in range(0, len(group), size)):
            shuffles -= 1
            if len(part) == 1:
                singles[part.start] = loss(part)
            else:
                groups[part] = loss(part)
    return dict(sorted(singles.items()))
