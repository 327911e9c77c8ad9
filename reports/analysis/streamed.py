"""A model's figures and calibration with intervals, for more rows than fit into memory.

The rows are read three times: to place the scores' bins, to fill them, and to sum each row's
influence on each figure. The squares of those influences add up to the figure's variance, which for
AUC is DeLong's. The rows of a user or request are alike, so their influences are summed first.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reports.analysis import intervals
from reports.analysis.bootstrap import FEWEST_GROUPS
from reports.analysis.histogram import Histogram
from reports.analysis.metrics import Floats
from reports.analysis.within import sums_by_bundle

# `model` and `baseline` are logits, or scores on any scale for a baseline that only ranks. Rows
# with the same `unit` are alike.
ROW = np.dtype(
    [
        *[("positive", "?"), ("unit", "u4"), ("user", "u8"), ("request", "u8")],
        *[("weight", "f8"), ("model", "f8"), ("baseline", "f8")],
    ]
)
Rows = NDArray[Any]  # of the type ROW, with weights above 0
Reader = Callable[[], Iterable[Rows]]  # each call reads all rows again

EXACT_ROWS = 1 << 16  # up to this many rows, each score has a bin of its own
BUNDLES = 8191  # units are hashed into this many, which leaves the variance as it is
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
    by_unit: bool  # whether the intervals allow for the likeness of a user's or request's rows
    degrees: int  # of freedom of the intervals
    # "model", "baseline" and "difference" -> "auc", "logloss" and so on -> the figure
    figures: dict[str, dict[str, StreamedEstimate]]
    calibration: dict[str, list[StreamedBin]]  # for "model" and "baseline"


def measure(
    read: Reader,
    rows: int,
    gives_logits: dict[str, bool],
    whole: Mapping[str, Iterable[Rows]] | None = None,
    negative_rate: float = 1.0,
) -> Measured:
    """`gives_logits` names the columns to measure, and says which are more than a ranking.

    Under "user" or "request", `whole` has the rows that have one, in parts that cut none of them.
    """
    if not rows:
        return Measured(0, 0, None, False, 0, {}, {})
    stride = math.ceil(rows / EXACT_ROWS)
    sample, start = [], 0
    for block in read():
        sample.append(block[-start % stride :: stride].copy())
        start += len(block)
    scorers = {
        name: Histogram(name, np.concatenate([part[name] for part in sample]), is_logit)
        for name, is_logit in gives_logits.items()
    }

    positives, seen, weights = 0, np.zeros(BUNDLES, bool), np.zeros((2, 2))
    for block in read():
        positives += int(block["positive"].sum())
        seen[block["unit"] % BUNDLES] = True
        weights += [np.bincount(block["positive"], block["weight"] ** n, 2) for n in (1, 2)]
        for scorer in scorers.values():
            scorer.add(block)
    by_unit = bool(seen.sum() >= FEWEST_GROUPS)
    units = int(seen.sum()) if by_unit else rows

    values = {name: scorer.figures() for name, scorer in scorers.items()}
    variances: dict[tuple[str, str | int], _Variance] = {}
    for block in read():
        influences = {
            name: scorer.influences(block, values[name]) for name, scorer in scorers.items()
        }
        bundle = block["unit"] % BUNDLES if by_unit else None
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
    figures = {
        name: {
            figure: _estimate(name, figure, value, reach and reach * errors[name, figure])
            for figure, value in own.items()
        }
        for name, own in _with_difference(values).items()
    }
    for key, parts in (whole or {}).items():
        sums = sums_by_bundle(parts, key, list(scorers), BUNDLES, negative_rate)
        for name, figure, estimate in _means(sums):
            figures[name][figure] = estimate
    return Measured(
        rows=rows,
        positives=positives,
        rate=scorers["model"].rate,
        by_unit=by_unit,
        degrees=max(0, count - 1),
        figures=figures,
        calibration={
            name: [
                StreamedBin(size, predicted, _observed_rate(observed, errors[name, number], size))
                for number, (size, predicted, observed) in enumerate(scorer.calibration())
            ]
            for name, scorer in scorers.items()
            if scorer.is_logit
        },
    )


def _means(sums: dict[str, dict[str, Floats]]) -> Iterator[tuple[str, str, StreamedEstimate]]:
    """Of the figures of users or requests, for each scorer."""
    totals = {name: {figure: each[1] for figure, each in own.items()} for name, own in sums.items()}
    for name, own in _with_difference(totals).items():
        for figure, total in own.items():
            weight = sums["model"][figure][0]
            mean, count = float(total.sum() / weight.sum()), int(np.count_nonzero(weight))
            error = float(np.linalg.norm(total - mean * weight) / weight.sum())
            half_width = None
            if count >= FEWEST_GROUPS:
                half_width = intervals.critical(count - 1) * error * math.sqrt(count / (count - 1))
            yield name, figure, _estimate(name, figure, mean, half_width)


def _with_difference(scorers: dict[str, dict[Any, Any]]) -> dict[str, dict[Any, Any]]:
    if "baseline" not in scorers:
        return scorers
    model, baseline = scorers["model"], scorers["baseline"]
    shared = [figure for figure in baseline if isinstance(figure, str)]  # no calibration bins
    return scorers | {"difference": {each: model[each] - baseline[each] for each in shared}}


def _estimate(scorer: str, figure: str, value: float, half_width: float | None) -> StreamedEstimate:
    """Takes the interval of a bounded figure on a scale that has no bounds."""
    if half_width is None:
        return StreamedEstimate(value)
    if scorer == "difference":
        return StreamedEstimate(value, value - half_width, value + half_width)
    is_share = figure not in ("logloss", "rate_ratio")
    if is_share and 0 < value < 1:
        return StreamedEstimate(value, *intervals.ends_within_0_and_1(value, half_width))
    if not is_share and value > 0:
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
