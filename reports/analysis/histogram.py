"""The figures of one column of scores from its histogram, and each row's influence on them."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from reports.analysis import metrics
from reports.analysis.metrics import Floats, Indices, row_losses

# A figure's key -> the share of the rows, by weight, in which it counts the positives.
TOP_SHARES = {f"recall_in_top_{percent}_percent": percent / 100 for percent in (1, 5, 10)}
_NEAR_THE_CUT = 0.25  # of a top share, on either side


class Histogram:
    """A histogram of one column of scores, with a bin at each sampled score and between them."""

    def __init__(self, name: str, sample: Floats, is_logit: bool) -> None:
        self._name, self._edges, self.is_logit = name, np.unique(sample), is_logit
        # By bin: the rows, and the weighted sums of negatives, positives, predictions and losses.
        self._sums = np.zeros((5, 2 * len(self._edges) + 1))

    def _bins(self, block: NDArray[Any]) -> Indices:
        scores = block[self._name]
        below = np.searchsorted(self._edges, scores)
        return np.asarray(2 * below + (self._edges.take(below, mode="clip") == scores))

    def add(self, block: NDArray[Any]) -> None:
        bins, positive, scores = self._bins(block), block["positive"], block[self._name]
        summed = [~positive, positive]
        summed += [special.expit(scores), row_losses(positive, scores)] if self.is_logit else []
        weights = [None, *(block["weight"] * each for each in summed)]
        for sums, weight in zip(self._sums, weights, strict=False):
            sums += np.bincount(bins, weight, len(sums))

    @property
    def rate(self) -> float:
        _, negatives, positives, _, _ = self._sums.sum(1)
        return float(positives / (negatives + positives))

    @property
    def _as_rows(self) -> tuple[NDArray[np.bool_], Indices, Floats]:
        """The labels, scores and weights of two rows for each bin, which stand for all in it."""
        bins = self._sums.shape[1]
        return np.repeat([False, True], bins), np.tile(np.arange(bins), 2), self._sums[1:3].ravel()

    @cached_property
    def _placements(self) -> Floats:
        """Classes × bins. This and all that follows is for a histogram that has all its rows."""
        return metrics.placements(*self._as_rows).reshape(2, -1)

    @cached_property
    def _of_the_top(self) -> dict[str, tuple[float, Floats]]:
        """Each figure of the highest scores, and classes × bins of a row's influence on it."""
        _, negatives, positives, _, _ = self._sums
        weight, label, total = negatives + positives, np.array([[0], [1]]), positives.sum()
        reached, caught = (np.cumsum(each[::-1])[::-1] for each in (weight, positives))
        precision, per_row = _ratio(caught, reached), _ratio(positives, reached)
        average = float(positives @ precision / total)
        # A row is among those reached at its own score, and at every lower one.
        of_lower = np.cumsum(per_row * (label - precision), axis=1)
        found = {"average_precision": (average, (label * (precision - average) + of_lower) / total)}

        def in_top(share: float) -> Floats:
            """The part of each bin that lies there. So a tie counts at its expectation."""
            return _ratio(share * reached[0] - (reached - weight), weight).clip(0, 1)

        for key, share in TOP_SHARES.items():
            inside = in_top(share)
            recall = float(inside @ positives / total)
            # A row in the top pushes out one at the cut, which is positive as often as those near.
            near = in_top(share * (1 + _NEAR_THE_CUT)) - in_top(share * (1 - _NEAR_THE_CUT))
            pushed_out = near @ positives / (near @ weight) * (inside - share)
            found[key] = recall, (label * (inside - recall) - pushed_out) / total
        return found

    def figures(self) -> dict[str, float]:
        _, negatives, positives, predicted, loss = self._sums.sum(1).tolist()
        found = {}
        if negatives and positives:
            found["auc"] = metrics.auc(*self._as_rows)
            found |= {key: value for key, (value, _) in self._of_the_top.items()}
        if self.is_logit:
            found["logloss"] = loss / (negatives + positives)
        if self.is_logit and positives:
            found["rate_ratio"] = predicted / positives
        return found

    @cached_property
    def _calibration_bins(self) -> tuple[Indices, Floats]:
        """Joins the bins into those of a calibration chart. Gives where each went, and the sums."""
        bins, weight = np.arange(self._sums.shape[1]), self._sums[1] + self._sums[2]
        joined = np.searchsorted(metrics.calibration_edges(bins, weight), bins)
        return joined, np.array([np.bincount(joined, sums) for sums in self._sums])

    def calibration(self) -> list[tuple[int, float, float]]:
        """The rows, the mean prediction and the observed rate of each calibration bin."""
        return [
            (int(rows), predicted / (down + up), up / (down + up))
            for rows, down, up, predicted, _ in self._calibration_bins[1].T.tolist()
        ]

    def influences(self, block: NDArray[Any], figures: dict[str, float]) -> dict[str | int, Floats]:
        """How far each row moves each figure, and the observed rate of each calibration bin."""
        bins, positive, scores = self._bins(block), block["positive"], block[self._name]
        side, classes = positive.astype(np.intp), self._sums[1:3].sum(1)
        found: dict[str | int, Floats] = {}
        if "auc" in figures:
            found["auc"] = (self._placements[side, bins] - figures["auc"]) / classes[side]
            found |= {key: each[side, bins] for key, (_, each) in self._of_the_top.items()}
        if "rate_ratio" in figures:
            excess = special.expit(scores) - figures["rate_ratio"] * positive
            found["rate_ratio"] = excess / classes[1]
        if self.is_logit:
            found["logloss"] = (row_losses(positive, scores) - figures["logloss"]) / classes.sum()
            joined, (_, down, up, _, _) = self._calibration_bins
            own = joined[bins]
            surprise = (positive - (up / (down + up))[own]) / (down + up)[own]
            found |= {number: surprise * (own == number) for number in range(len(up))}
        return {figure: block["weight"] * each for figure, each in found.items()}


def _ratio(above: Floats, below: Floats) -> Floats:
    return np.asarray(np.divide(above, below, out=np.zeros(len(below)), where=below > 0))
