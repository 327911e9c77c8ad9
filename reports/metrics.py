"""AUC and Logloss from logits. Tests check them against scikit-learn's, which are not used here
because they need probabilities and are slow for each worker to import."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def auc(labels: ArrayLike, scores: ArrayLike) -> float:
    """The chance that a positive outscores a negative, a tie counting half.

    NaN where that is undefined: with one class only, or with a NaN score.
    """
    positive, values = np.asarray(labels) > 0, np.asarray(scores)
    positives, negatives = np.sort(values[positive]), np.sort(values[~positive])
    if not len(positives) or not len(negatives) or np.isnan(values).any():
        return float("nan")
    below = int(np.searchsorted(negatives, positives, side="left").sum())
    not_above = int(np.searchsorted(negatives, positives, side="right").sum())
    return (below + not_above) / (2 * len(positives) * len(negatives))


def logloss(labels: ArrayLike, logits: ArrayLike) -> float:
    return float(row_losses(labels, logits).mean())


def row_losses(labels: ArrayLike, logits: ArrayLike) -> NDArray[np.float64]:
    """Each row's cross entropy. Logits need no clipping, however sure the model is."""
    values = np.asarray(logits, dtype=np.float64)
    with np.errstate(invalid="ignore"):  # a diverged model's NaN is passed on, not warned of
        losses: NDArray[np.float64] = np.logaddexp(
            0.0, np.where(np.asarray(labels) > 0, -values, values)
        )
    return losses
