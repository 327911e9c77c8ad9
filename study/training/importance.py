"""How much each field matters to a trained model: the AUC that is lost when it is shuffled."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import nn

from data.dataset import EncodedField
from models.inputs import Batch
from reports.analysis import metrics
from study.training.batches import Rows, in_parts, logits_of

SEED = 0  # the same for every trial, so that their shuffles are paired
# A training step costs about three scorings of its rows. So all shuffles together may score three
# times the training rows, and cost about one epoch. A small table gets these least amounts anyway.
SCORINGS_PER_EPOCH = 3
FEWEST_ROWS, MOST_ROWS = 2000, 100_000
FEWEST_SHUFFLES = 48
PARTS = 4


def shuffle_loss(
    model: nn.Module, fields: Sequence[EncodedField], validation: Rows, training_rows: int
) -> dict[str, float]:
    """Where there are too many fields to shuffle each, only the most important get a figure."""
    affordable = SCORINGS_PER_EPOCH * training_rows
    shuffles = min(len(fields), max(FEWEST_SHUFFLES, affordable // FEWEST_ROWS))
    sample = validation.order(SEED, 0)[: min(max(affordable // shuffles, FEWEST_ROWS), MOST_ROWS)]
    batch, rows = validation.take(sample)[0], sample.cpu().numpy()
    labels, weights = validation.split.labels[rows], validation.split.figure_weights

    def auc(batch: Batch) -> float:
        logits = logits_of(model, in_parts(batch))
        return metrics.auc(labels, logits, None if weights is None else weights[rows])

    if np.isnan(whole := auc(batch)):
        return {}
    others = torch.from_numpy(np.random.default_rng(SEED).permutation(len(rows)))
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
    """With fewer shuffles than fields, neighbouring fields are shuffled together. The group that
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
