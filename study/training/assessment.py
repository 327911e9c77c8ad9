"""What is measured once a finalist has been trained. Only here is the test split scored."""

import inspect
import time
from typing import Any

import torch
from torch import nn

from reports.analysis.bootstrap import evaluate
from reports.records import Correction, Objective
from study.training.batches import SCORING_ROWS, Rows, logits_of
from study.training.calibration import corrected

SHARED_SEED = 0  # the same for every trial, so that their bootstrap replicates are paired
# Attention between more fields than this can't be read, and would swell every record.
MAX_ATTENTION_FIELDS = 40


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
        seed=SHARED_SEED,
        resample_group_auc=objective == "gauc",
    )
    speed = len(test) / seconds
    return {"correction": correction, "test": evaluation, "scored_rows_per_second": speed}


@torch.no_grad()
def mean_attention(model: nn.Module, validation: Rows, fields: int) -> list[Any] | None:
    attend = getattr(model, "attention", None)
    # A user's model may well have a layer of this name.
    if not inspect.ismethod(attend) or fields > MAX_ATTENTION_FIELDS:
        return None
    weights = attend(validation.take(validation.order(SHARED_SEED, 0)[:SCORING_ROWS])[0])
    return None if weights is None else weights.double().round(decimals=4).tolist()
