"""What a confirm trial measures once it has been trained. Only here is the test split scored."""

import inspect
import itertools
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import nn

from data.dataset import EncodedField
from models.inputs import Batch
from reports import metrics
from study.training.batches import SCORING_ROWS, Rows, in_parts, logits_of
from study.training.evaluation import evaluate

# The same for every trial, so that their bootstrap replicates and their shuffles are paired.
SHARED_SEED = 0
SHUFFLED_ROWS = 100_000
# Attention between more fields than this can't be read, and would swell every record.
MAX_ATTENTION_FIELDS = 40


def assess(
    model: nn.Module, fields: Sequence[EncodedField], validation: Rows, test: Rows
) -> dict[str, Any]:
    started = time.perf_counter()
    logits = logits_of(model, test.in_order())
    seconds = time.perf_counter() - started
    sample = validation.order(SHARED_SEED, 0)[:SHUFFLED_ROWS]
    batch, labels = validation.take(sample)
    return {
        "test": evaluate(test.split.labels, logits, test.split.groups, seed=SHARED_SEED),
        "scored_rows_per_second": len(test) / seconds,
        "shuffle_loss": shuffle_loss(model, fields, batch, labels.cpu().numpy()),
        "attention": _attention(model, validation.take(sample[:SCORING_ROWS])[0], len(fields)),
    }


def shuffle_loss(
    model: nn.Module, fields: Sequence[EncodedField], batch: Batch, labels: np.ndarray
) -> dict[str, float]:
    """For each field, the AUC that is lost when its values are shuffled among the rows."""
    if labels.min() == labels.max():
        return {}
    whole = metrics.auc(labels, logits_of(model, in_parts(batch)))
    others = torch.from_numpy(np.random.default_rng(SHARED_SEED).permutation(len(labels)))
    others = others.to(batch.ids.device)
    slot_ends = itertools.accumulate(field.slots for field in fields)
    value_ends = itertools.accumulate(int(field.scaled) for field in fields)
    losses = {}
    for field, slot_end, value_end in zip(fields, slot_ends, value_ends, strict=True):
        slots = slice(slot_end - field.slots, slot_end)
        value = slice(value_end - field.scaled, value_end)
        shuffled = Batch(batch.ids.clone(), batch.values.clone())
        shuffled.ids[:, slots] = batch.ids[others, slots]
        shuffled.values[:, value] = batch.values[others, value]
        losses[field.name] = whole - metrics.auc(labels, logits_of(model, in_parts(shuffled)))
    return losses


@torch.no_grad()
def _attention(model: nn.Module, batch: Batch, fields: int) -> list[Any] | None:
    attend = getattr(model, "attention", None)
    # A user's model may well have a layer of this name.
    if not inspect.ismethod(attend) or fields > MAX_ATTENTION_FIELDS:
        return None
    weights = attend(batch)
    return None if weights is None else weights.double().round(decimals=4).tolist()
