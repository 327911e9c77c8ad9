"""Ranges that one outlier can't stretch, and the marks for what then lies beyond them."""

import itertools
import math
import statistics
from collections.abc import Iterable, Sequence
from typing import Literal

import numpy as np

from reports.analysis.intervals import Interval
from reports.figures.chart import Mark, Spec, axis, bars, points
from reports.figures.colours import BLUE, MUTED, VERMILION
from reports.records import Objective, direction
from reports.wording import phrases

Along = Literal["x", "y"]

LEAST_SPAN = 0.005
FAR_OUT = 3  # interquartile ranges, which is Tukey's outer fence; or median half widths
NEVER_FAR = 0.02  # in AUC or Logloss
INSET = 0.015  # of the range: a mark on the very edge could not be hovered or clicked
MOST_LOG_TICKS = 5
OFF_SCALE = "off the scale"
ARROWS = {"x": ("triangle-left", "triangle-right"), "y": ("triangle-down", "triangle-up")}


def usual(values: Sequence[float], better: int) -> list[float]:
    """All but the few values that are far worse than the rest. `better` is a `direction`."""
    if len(values) < 3:
        return list(values)
    merits = better * np.array(values)
    # Among a few values, an interpolated quartile would lean towards the outlier.
    lower, upper = np.quantile(merits, [0.25, 0.75], method="higher")
    kept: list[float] = merits[merits >= lower - max(FAR_OUT * (upper - lower), NEVER_FAR)].tolist()
    return [better * merit for merit in kept]


def span(values: Iterable[float], least: float = LEAST_SPAN, padding: float = 0.0) -> list[float]:
    """A range around `values`, at least `least` wide so that noise does not fill the chart."""
    low, *_, high = sorted(2 * list(values))
    half = max(least, (high - low) * (1 + 2 * padding)) / 2
    return [(low + high) / 2 - half, (low + high) / 2 + half]


def usual_span(values: Sequence[float], better: int) -> list[float]:
    return span(usual(values, better), padding=0.06)


def span_with_bars(values: Sequence[float], intervals: Iterable[Interval | None]) -> list[float]:
    """A range around `values` and the intervals among them, but for those far wider than most."""
    low, high = min(values), max(values)
    among = [i for i in intervals if i and not i.is_too_wide and low <= i.estimate <= high]
    typical = statistics.median_low([each.half_width for each in among] or [0.0])
    kept = [each for each in among if each.half_width <= max(FAR_OUT * typical, LEAST_SPAN)]
    return span([*values, *(end for each in kept for end in (each.low, each.high))], padding=0.05)


def figure_axis(title: str, shown: list[float], ticks: int = 7) -> Spec:
    """An axis for AUC or Logloss, with three decimals on every tick."""
    return axis(title, range=shown, nticks=ticks, tickformat=".3f")


def validation_axis(values: Sequence[float], metric: Objective) -> Spec:
    shown = usual_span(values, direction(metric))
    return figure_axis(f"validation {phrases.METRICS[metric]}", shown)


def logarithmic(values: Sequence[float]) -> Spec:
    """As many round ticks as fit, since plotly's own run into each other. Values that lie too
    close for three of them get a linear axis."""
    low, high = np.log10([min(values), max(values)])
    powers = range(math.floor(low), math.ceil(high) + 1)
    finer = (((1, 2, 3, 5, 7), 1), ((1, 2, 5), 1), ((1, 3), 1))
    for steps, stride in itertools.chain(finer, zip(itertools.repeat((1,)), itertools.count(1))):
        ticks = [float(f"{step}e{power}") for power in powers for step in steps]
        ticks = [tick for tick in ticks if min(values) <= tick <= max(values)][::stride]
        if len(ticks) <= MOST_LOG_TICKS:
            break
    if len(ticks) < 3:
        return {"nticks": 6, "tickformat": "~e" if high < -3 else "~g"}
    return {"type": "log", "tickvals": ticks, "ticktext": [f"{tick:g}" for tick in ticks]}


def off_scale(marks: Iterable[Mark], shown: list[float], along: Along = "y") -> list[Spec]:
    """A trace with a triangle at the edge for each mark beyond `shown`; none if all are within.

    Its `meta` keeps their true values.
    """
    low, high = map(float, shown)  # NumPy's numbers give booleans that are no index
    edges = (low + INSET * (high - low), high - INSET * (high - low))
    beyond = [mark for mark in marks if not low <= getattr(mark, along) <= high]
    values = [float(getattr(mark, along)) for mark in beyond]
    symbols = [ARROWS[along][value > high] for value in values]
    trace = points(beyond, name=OFF_SCALE, meta=values, cliponaxis=False)
    trace["marker"] = {"symbol": symbols, "color": VERMILION, "size": 9}
    return [trace | {along: [edges[value > high] for value in values]}] if beyond else []


def error_bars(intervals: Iterable[Interval | None], colour: str) -> Spec:
    # An end may be infinite, and a bar longer than 1 says no more.
    ends = [(i.estimate - i.low, i.high - i.estimate) if i else (0, 0) for i in intervals]
    below, above = np.minimum(ends, 1.0).T.tolist()
    return bars(below, above, colour)


def with_intervals(
    marks: Sequence[Mark],
    intervals: Sequence[Interval | None],
    shown: list[float],
    along: Along,
    bar_colour: str = BLUE,
    **look: object,
) -> list[Spec]:
    """Dots with their intervals. A bar that runs off the scale ends in an arrow."""
    low, high = map(float, shown)
    dots = points(marks, **{"marker": {"color": BLUE, "size": 9}} | look)
    dots[f"error_{along}"] = error_bars(intervals, bar_colour)
    cut = [
        mark._replace(**{along: end})  # type: ignore[arg-type]
        for mark, interval in zip(marks, intervals, strict=True)
        if interval and low <= interval.estimate <= high
        for end in (max(interval.low, low - 1), min(interval.high, high + 1))
    ]
    arrows, strays = off_scale(cut, shown, along), off_scale(marks, shown, along)
    for trace in arrows:
        trace["marker"]["color"] = bar_colour
        trace |= {"name": "goes on", "showlegend": False}
    for trace in strays:
        inwards = ("middle right", "middle left") if along == "x" else ("top", "bottom")
        trace["textposition"] = [
            inwards[value > high] + " center" * (along == "y") for value in trace["meta"]
        ]
        trace["text"] = [phrases.score(value) for value in trace["meta"]]
        trace |= {"mode": "markers+text", "textfont": {"size": 11, "color": MUTED}}
    return [dots, *arrows, *strays]
