"""The parts that all figures share: their look, their traces and their axes.

Charts are plain dictionaries, because plotly's classes check each value, which takes seconds on a
large study. `reports.figures.figures` builds those classes on demand.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from reports import wording
from reports.figures.colours import BLUE, INK, MUTED, PAPER, RULE, SHADES
from reports.inputs import Objective
from reports.ranking import direction
from reports.statistics.seeds import Interval

Spec = dict[str, Any]

FONT = "-apple-system, Segoe UI, Roboto, Helvetica, Arial, sans-serif"
LONGEST_TICK = 22

_AXIS = {
    "automargin": True,
    "gridcolor": RULE,
    "zeroline": False,
    "ticks": "",
    "ticklabelstandoff": 4,
    "tickfont": {"color": MUTED},
    "title": {"font": {"size": 12, "color": MUTED}, "standoff": 8},
}
_LOOK = {
    "font": {"family": FONT, "size": 12, "color": INK},
    "paper_bgcolor": PAPER,
    "plot_bgcolor": PAPER,
    "hovermode": "closest",
    "hoverlabel": {"bgcolor": INK, "bordercolor": INK, "font": {"color": PAPER}, "align": "left"},
    "legend": {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom"},
    "xaxis": _AXIS,
    "yaxis": _AXIS,
}
# plotly reads tags in any text, %{...} in titles, and $...$ as mathematics in a notebook.
_ENTITIES = str.maketrans({char: f"&#{ord(char)};" for char in "&<>%$"})
LEAST_SPAN = 0.005
FULL_HEIGHT = {"yref": "paper", "y0": 0, "y1": 1}  # of a shape
FAR_OUT = 3  # interquartile ranges: Tukey's outer fence


@dataclass(frozen=True)
class Chart:
    name: str
    title: str  # plain text; empty where the exhibit's title is enough
    traces: list[Spec]
    layout: Spec
    height: int = 320
    least_width: int = 0  # on a narrower screen it scrolls sideways
    most_width: int | None = None

    @property
    def spec(self) -> Spec:
        frame = {
            "template": {"layout": _LOOK},
            "height": self.height,
            "margin": {"l": 8, "r": 12, "t": 12, "b": 8},
            "showlegend": False,
        }
        return {"data": self.traces, "layout": frame | self.layout}


@dataclass(frozen=True)
class Exhibit:
    """Charts that share a title and a caption."""

    title: str
    reading: str  # one sentence on how to read them
    charts: list[Chart]
    columns: int = 1  # on a wide screen
    folded: bool = False  # whether all charts but the first are collapsed


def plain(text: str) -> str:
    """Escapes text, so that plotly shows it literally."""
    return text.translate(_ENTITIES)


def lines(*texts: str) -> str:
    return "<br>".join(plain(text) for text in texts if text)


def tick(text: str) -> str:
    """Shortens a long label in the middle, because similar names tend to differ at their ends."""
    half = LONGEST_TICK // 2
    return plain(text if len(text) <= LONGEST_TICK else f"{text[:half]}…{text[1 - half :]}")


def axis(title: str, **options: Any) -> Spec:
    return {"title": {"text": plain(title)}, **options}


def named_axis(names: Sequence[Any], title: str = "", *, downwards: bool = False) -> Spec:
    """Puts names at 0, 1, 2... A category axis would read some as dates and merge equal ones."""
    edges = [-0.5, len(names) - 0.5]
    return axis(
        title,
        tickvals=list(range(len(names))),
        ticktext=[tick(wording.short(name)) for name in names],
        range=edges[::-1] if downwards else edges,
        showgrid=False,
        fixedrange=True,
    )


def points(marks: Iterable[tuple[float | None, float | None, str]], **options: Any) -> Spec:
    """A scatter trace of (x, y, hover). The hover texts must already be escaped, by `lines`."""
    listed = list(marks)
    where = {key: [mark[i] for mark in listed] for i, key in enumerate(("x", "y", "hovertext"))}
    return {"type": "scatter", "mode": "markers", "hoverinfo": "text", **where, **options}


def strands(paths: Iterable[Iterable[tuple[float, float, str]]], **options: Any) -> Spec:
    """Many lines of (x, y, hover) as one trace, since a trace each draws far too slowly."""
    joined = [point for path in paths for point in (*path, (None, None, ""))]
    return points(joined, mode="lines", **options)


def lying_bars(lengths: Sequence[float | None], **options: Any) -> Spec:
    """Horizontal bars, one in each row of `by_row`."""
    look = {"type": "bar", "orientation": "h", "width": 0.6, "marker": {"color": BLUE}}
    return look | {"x": lengths, "y": list(range(len(lengths))), **options}


def by_row(names: Sequence[str], across: Spec, **options: Any) -> Spec:
    """The layout of a chart that has a row for each name, from the top down."""
    return {"xaxis": across, "yaxis": named_axis(names, downwards=True), **options}


def error_bars(intervals: Iterable[Interval | None], colour: str = BLUE) -> Spec:
    """An interval that says nothing gets no bar, as it would flatten all the others."""
    shown = [each if each and not each.is_too_wide else None for each in intervals]
    below = [None if each is None else each.estimate - each.low for each in shown]
    above = [None if each is None else each.high - each.estimate for each in shown]
    return bars(below, above, colour)


def bars(below: Sequence[float | None], above: Sequence[float | None], colour: str = BLUE) -> Spec:
    return {"array": above, "arrayminus": below, "color": colour, "thickness": 1.5, "width": 0}


def span_with_bars(values: Iterable[float], intervals: Iterable[Interval | None]) -> list[float]:
    """A range around `values` and the bars that `error_bars` draws."""
    ends = [end for i in intervals if i and not i.is_too_wide for end in (i.low, i.high)]
    return span([*values, *ends], padding=0.05)


def upright(x: float, text: str = "") -> Spec:
    """A dotted vertical line."""
    label: Spec = {"text": text, "textposition": "start", "font": {"size": 11, "color": MUTED}}
    label |= {"textangle": 0, "xanchor": "left", "yanchor": "bottom"}
    line = {"color": MUTED, "width": 1, "dash": "dot"}
    return {"type": "line", "x0": x, "x1": x, "line": line, "label": label, **FULL_HEIGHT}


def height_for(rows: int) -> int:
    return 70 + 28 * max(rows, 2)


def figure_axis(title: str, shown: list[float]) -> Spec:
    """An axis for AUC or Logloss, with three decimals on every tick."""
    return axis(title, range=shown, nticks=7, tickformat=".3f")


def span(values: Iterable[float], least: float = LEAST_SPAN, padding: float = 0.0) -> list[float]:
    """A range around `values`, at least `least` wide so that noise does not fill the chart."""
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
    """An axis that leaves out, and counts, the few very bad trials that would flatten the rest."""
    merits = direction(metric) * np.array(values)
    lower, upper = np.quantile(merits, [0.25, 0.75])
    kept = merits[merits >= lower - max(FAR_OUT * (upper - lower), 4 * LEAST_SPAN)]
    low, high = span((direction(metric) * kept).tolist(), padding=0.06)
    beyond = sum(not low <= value <= high for value in values)
    note = f" ({beyond} worse off the scale)" if beyond else ""
    return figure_axis(f"validation {wording.METRICS[metric]}{note}", [low, high])
