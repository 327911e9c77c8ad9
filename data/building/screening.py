"""Warnings about fields that would make a study's figures mislead."""

import numpy as np
from numpy.typing import NDArray

_LEAK_AUC = 0.98
_FEWEST_PER_CLASS = 5


def leak_warning(
    name: str,
    size: int,
    ids: list[NDArray[np.integer]],
    labels: list[NDArray[np.uint8]],
) -> str | None:
    """Scores validation rows by their value's positive rate in training. Test rows play no part."""
    rows = [np.bincount(split, minlength=size) for split in ids[:2]]
    positives = [np.bincount(ids[part], labels[part], size) for part in (0, 1)]
    negatives = rows[1] - positives[1]
    if min(positives[1].sum(), negatives.sum()) < _FEWEST_PER_CLASS:
        return None
    rates = (positives[0] + labels[0].mean()) / (rows[0] + 1)
    ranks = np.unique(rates, return_inverse=True)[1]
    up, down = np.bincount(ranks, positives[1]), np.bincount(ranks, negatives)
    auc = (up * (np.cumsum(down) - down / 2)).sum() / (up.sum() * down.sum())
    if auc < _LEAK_AUC:
        return None
    return (
        f"Column {name!r} alone predicts the label (validation AUC {auc:.3f}). If it isn't known "
        "before the click, it is a leak: list it under `data.ignore`."
    )
