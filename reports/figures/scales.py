"""Ranges for axes and colours. Left alone, plotly would stretch any noise to fill them."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from reports import wording
from reports.figures.chart import MUTED, Spec, axis
from reports.inputs import Objective
from reports.ranking import direction

LEAST_SPAN = 0.005
SHADES = ("#f6f9fc", "#c4dcf0", "#5ba3d9")  # light enough for dark text, in print too
FAR_OUT = 3  # interquartile ranges: Tukey's outer fence


def figure_axis(title: str, shown: list[float]) -> Spec:
    """For AUC or Logloss, with as many decimals on every tick."""
    return axis(title, range=shown, nticks=7, tickformat=".3f")


def span(values: Iterable[float], least: float = LEAST_SPAN, padding: float = 0.0) -> list[float]:
    """A range around `values` that is at least `least` wide."""
    low, *_, high = sorted(2 * list(values))
    half = max(least, (high - low) * (1 + 2 * padding)) / 2
    return [(low + high) / 2 - half, (low + high) / 2 + half]


def logarithmic(values: Sequence[float]) -> Spec:
    """Ticks at 1, 2 and 5, or at powers of ten alone: plotly's own run into each other."""
    low, high = np.log10([min(values), max(values)])
    if high - low < 1:
        return {"type": "log", "minorloglabels": "complete", "nticks": 5}
    steps = (1, 2, 5) if high - low < 2.5 else (1,)
    powers = range(math.floor(low), math.ceil(high) + 1)
    ticks = [step * 10.0**power for power in powers for step in steps]
    return {"type": "log", "tickvals": ticks, "ticktext": [f"{tick:g}" for tick in ticks]}


def shades(metric: Objective = "auc") -> list[tuple[float, str]]:
    """Deeper blue is better, whichever way the metric runs."""
    return list(zip((0.0, 0.5, 1.0), SHADES[:: direction(metric)], strict=True))


def colour_bar() -> Spec:
    return {
        "orientation": "h",
        "thickness": 8,
        "outlinewidth": 0,
        "nticks": 5,
        "xpad": 16,
        "y": 0,
        "yanchor": "top",
        "tickangle": 0,
        "tickfont": {"size": 11, "color": MUTED},
        "tickformat": ".3f",
    }


def validation_axis(values: Sequence[float], metric: Objective) -> Spec:
    """A few ruined trials would flatten the rest, so they are left off the scale, and counted."""
    merits = direction(metric) * np.array(values)
    lower, upper = np.quantile(merits, [0.25, 0.75])
    kept = merits[merits >= lower - max(FAR_OUT * (upper - lower), 4 * LEAST_SPAN)]
    low, high = span((direction(metric) * kept).tolist(), padding=0.06)
    beyond = sum(not low <= value <= high for value in values)
    note = f" ({beyond} worse off the scale)" if beyond else ""
    return figure_axis(f"validation {wording.METRICS[metric]}{note}", [low, high])
