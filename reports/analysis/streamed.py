"""AUC, Logloss and calibration with intervals, for more rows than fit into memory.

The rows are read three times: to place the scores' bins, to fill them, and to sum each row's
influence on each figure. The squares of those influences add up to the figure's variance, which for
AUC is DeLong's. A user's influences are summed before squaring, since a user's rows are alike.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from reports.analysis import intervals, metrics
from reports.analysis.bootstrap import FEWEST_GROUPS
from reports.analysis.metrics import Floats, Indices, row_losses

# `model` and `baseline` are logits, or scores on any scale for a baseline that only ranks.
ROW = np.dtype(
    [("positive", "?"), ("user", "u4"), ("weight", "f8"), ("model", "f8"), ("baseline", "f8")]
)
Rows = NDArray[Any]  # of the type ROW, with weights above 0
Reader = Callable[[], Iterable[Rows]]  # each call reads all rows again

EXACT_ROWS = 1 << 16  # up to this many rows, each score has a bin of its own
BUNDLES = 8191  # users are hashed into this many, which leaves the variance as it is
FEWEST_PER_CLASS = 10  # with fewer, the figures get no interval


@dataclass(frozen=True)
class StreamedEstimate:
    """A figure and the ends of its 95% interval, if the rows are enough for one."""

    value: float
    low: float | None = None
    high: float | None = None

    def excludes(self, value: float) -> bool:
        return self.low is not None and self.high is not None and not self.low <= value <= self.high


@dataclass(frozen=True)
class StreamedBin:
    rows: int
    predicted: float
    observed: StreamedEstimate


@dataclass(frozen=True)
class Measured:
    """The figures of some rows. One that the rows don't define is left out."""

    rows: int
    positives: int
    rate: float | None  # the weighted share of positives
    by_user: bool  # whether the intervals allow for the likeness of a user's rows
    degrees: int  # of freedom of the intervals
    # "model", "baseline" and "difference" -> "auc", "logloss" and "rate_ratio" -> the figure
    figures: dict[str, dict[str, StreamedEstimate]]
    calibration: dict[str, list[StreamedBin]]  # for "model" and "baseline"


def measure(read: Reader, rows: int, gives_logits: dict[str, bool]) -> Measured:
    """`gives_logits` names the columns to measure, and says which are more than a ranking."""
    if not rows:
        return Measured(0, 0, None, False, 0, {}, {})
    stride = math.ceil(rows / EXACT_ROWS)
    sample, start = [], 0
    for block in read():
        sample.append(block[-start % stride :: stride].copy())
        start += len(block)
    scorers = {
        name: _Scorer(name, np.concatenate([part[name] for part in sample]), is_logit)
        for name, is_logit in gives_logits.items()
    }

    positives, users, weights = 0, np.zeros(BUNDLES, bool), np.zeros((2, 2))
    for block in read():
        positives += int(block["positive"].sum())
        users[block["user"] % BUNDLES] = True
        weights += [np.bincount(block["positive"], block["weight"] ** n, 2) for n in (1, 2)]
        for scorer in scorers.values():
            scorer.add(block)
    by_user = bool(users.sum() >= FEWEST_GROUPS)
    units = int(users.sum()) if by_user else rows

    values = {name: scorer.figures() for name, scorer in scorers.items()}
    variances: dict[tuple[str, str | int], _Variance] = {}
    for block in read():
        influences = {
            name: scorer.influences(block, values[name]) for name, scorer in scorers.items()
        }
        bundle = block["user"] % BUNDLES if by_user else None
        for name, own in _with_difference(influences).items():
            for figure, influence in own.items():
                variances.setdefault((name, figure), _Variance()).add(influence, bundle)

    # The rarer class carries most of the variance, so its size bounds the degrees of freedom.
    # That is Kish's effective size, since a few heavy rows can stand for a whole class.
    sizes = weights[0] ** 2 / np.where(weights[1] > 0, weights[1], 1)
    count = min(round(sizes.min()), units)
    reach = intervals.critical(count - 1) if count >= FEWEST_PER_CLASS else None
    errors = {
        key: math.sqrt(each.total * units / max(1, units - 1)) for key, each in variances.items()
    }
    return Measured(
        rows=rows,
        positives=positives,
        rate=scorers["model"].rate,
        by_user=by_user,
        degrees=max(0, count - 1),
        figures={
            name: {
                figure: _estimate(name, figure, value, reach and reach * errors[name, figure])
                for figure, value in own.items()
            }
            for name, own in _with_difference(values).items()
        },
        calibration={
            name: [
                StreamedBin(size, predicted, _observed_rate(observed, errors[name, number], size))
                for number, (size, predicted, observed) in enumerate(scorer.calibration())
            ]
            for name, scorer in scorers.items()
            if scorer.is_logit
        },
    )


def _with_difference(scorers: dict[str, dict[Any, Any]]) -> dict[str, dict[Any, Any]]:
    if "baseline" not in scorers:
        return scorers
    model, baseline = scorers["model"], scorers["baseline"]
    shared = [figure for figure in ("auc", "logloss") if figure in baseline]
    return scorers | {"difference": {each: model[each] - baseline[each] for each in shared}}


def _estimate(scorer: str, figure: str, value: float, half_width: float | None) -> StreamedEstimate:
    """Takes the interval of a bounded figure on a scale that has no bounds."""
    if half_width is None:
        return StreamedEstimate(value)
    if scorer == "difference":
        return StreamedEstimate(value, value - half_width, value + half_width)
    if figure == "auc" and 0 < value < 1:
        return StreamedEstimate(value, *intervals.ends_within_0_and_1(value, half_width))
    if figure != "auc" and value > 0:
        return StreamedEstimate(value, *intervals.ends_above_0(value, half_width))
    return StreamedEstimate(value)


def _observed_rate(rate: float, error: float, rows: int) -> StreamedEstimate:
    """With the interval of as many independent rows as would give this standard error."""
    size = min(rows, rate * (1 - rate) / error**2) if error and 0 < rate < 1 else rows
    return StreamedEstimate(rate, *intervals.ends_of_rate(rate, size))


class _Variance:
    def __init__(self) -> None:
        self._squares, self._bundles = 0.0, np.zeros(BUNDLES)

    def add(self, influences: Floats, bundle: NDArray[Any] | None) -> None:
        if bundle is None:
            self._squares += float(influences @ influences)
        else:
            self._bundles += np.bincount(bundle, influences, BUNDLES)

    @property
    def total(self) -> float:
        return self._squares + float(self._bundles @ self._bundles)


class _Scorer:
    """A histogram of one column of scores, with a bin at each sampled score and between them."""

    def __init__(self, name: str, sample: Floats, is_logit: bool) -> None:
        self._name, self._edges, self.is_logit = name, np.unique(sample), is_logit
        # By bin: the rows, and the weighted sums of negatives, positives, predictions and losses.
        self._sums = np.zeros((5, 2 * len(self._edges) + 1))

    def _bins(self, block: Rows) -> Indices:
        scores = block[self._name]
        below = np.searchsorted(self._edges, scores)
        return np.asarray(2 * below + (self._edges.take(below, mode="clip") == scores))

    def add(self, block: Rows) -> None:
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

    def figures(self) -> dict[str, float]:
        _, negatives, positives, predicted, loss = self._sums.sum(1).tolist()
        found = {}
        if negatives and positives:
            found["auc"] = metrics.auc(*self._as_rows)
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

    def influences(self, block: Rows, figures: dict[str, float]) -> dict[str | int, Floats]:
        """How far each row moves each figure, and the observed rate of each calibration bin."""
        bins, positive, scores = self._bins(block), block["positive"], block[self._name]
        side, classes = positive.astype(np.intp), self._sums[1:3].sum(1)
        found: dict[str | int, Floats] = {}
        if "auc" in figures:
            found["auc"] = (self._placements[side, bins] - figures["auc"]) / classes[side]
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
